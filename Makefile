PYTHON ?= python3
BIN := .venv/bin
# These need no extra.
CORE_TESTS := tests/test_core_install.py tests/test_files.py tests/test_languages.py tests/test_store.py \
	tests/corpus tests/measure/test_fast_encoder.py $(wildcard tests/render/*.py) tests/tokenizer/test_wheel.py

.PHONY: demo test test-lowest lint reports

demo: .venv/installed
	$(BIN)/tokstat compare --lang ukr --tokenizers gemma,mistral,llama3

test: .venv/installed-dev
	$(BIN)/pytest

test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest $(CORE_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reports: .venv/installed
	$(BIN)/python reports/build.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed

.venv-lowest/installed: pyproject.toml .ci/lower_bounds.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) .ci/lower_bounds.py > .venv-lowest/requirements.txt
	.venv-lowest/bin/pip install --quiet --requirement .venv-lowest/requirements.txt --editable . pytest hypothesis
	@touch $@
