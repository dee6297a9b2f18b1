PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint reports

demo: .venv/installed
	$(BIN)/tokstat compare --lang ukr --tokenizers gemma,mistral,llama3

test: .venv/installed-dev
	$(BIN)/pytest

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
