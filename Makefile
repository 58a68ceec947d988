# Each target sets up all that it needs, in a virtual environment of its own.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel-test bench

demo: .venv/has-demos
	$(BIN)/python demos/iris.py

test: .venv/has-test
	$(BIN)/python -m pytest -q -n auto

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.12 lint --error-on-warnings

wheel-test:
	PYTHON=$(PYTHON) .ci/wheel-test

bench: .venv/has-benchmarks
	$(BIN)/python benchmarks/run.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
