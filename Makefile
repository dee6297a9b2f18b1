PYTHON ?= python3
BIN := .venv/bin
# One worker for each core. A file's tests stay on one worker, so that its fixtures are built once.
PARALLEL := -n auto --dist loadfile
# These tests need no extra.
CORE_TESTS := tests/test_core_install.py tests/test_files.py tests/test_languages.py tests/test_store.py \
	tests/cli/test_options.py tests/corpus tests/measure/test_chunks.py tests/measure/test_segments.py \
	$(wildcard tests/render/*.py) \
	tests/tokenizer/test_catalog.py

.PHONY: demo test test-slow test-lowest lint reports

demo: .venv/installed
	$(BIN)/tokstat compare --lang ukr --tokenizers gemma,mistral,llama3

test: .venv/installed-dev
	$(BIN)/pytest $(PARALLEL) -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest $(PARALLEL) -m slow

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest $(PARALLEL) $(CORE_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reports: .venv/installed-dev
	$(BIN)/python reports/build.py
	$(BIN)/python reports/whole_words.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

# The tests write their Parquet and Arrow files with pyarrow, which tokstat itself does not need.
.venv-lowest/installed: pyproject.toml .ci/lower_bounds.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lower_bounds.py > .venv-lowest/requirements.txt
	.venv-lowest/bin/pip install --quiet --requirement .venv-lowest/requirements.txt --editable . \
		hypothesis pyarrow pytest pytest-xdist
	@touch $@
