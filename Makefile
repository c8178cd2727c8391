PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu

demo: .venv/installed
	$(BIN)/retail-uda demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest

gpu: .venv/installed
	$(BIN)/python -m benchmarks.gpu

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[train,dev]'
	touch $@
