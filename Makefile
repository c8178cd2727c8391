PYTHON ?= python$(shell cat .python-version)
TEST_PROCESSES ?= 2
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.12

.PHONY: demo test format gpu

demo: .venv/installed
	$(BIN)/retail-uda demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIOME) ci --error-on-warnings
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses $(TEST_PROCESSES) --dist loadfile

format: .venv/installed
	$(BIN)/ruff format .
	$(BIOME) check --write

gpu: .venv/installed
	$(BIN)/python -m benchmarks.gpu

.venv/installed: pyproject.toml .python-version
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[train,dev]'
	touch $@
