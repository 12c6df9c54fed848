PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/hornbook compare examples/penguins.csv.gz --target species

test: .venv/dev-installed
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench-installed
	$(BIN)/python -m benchmarks $(CASES)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.PRECIOUS: .venv/%-installed
.venv/%-installed: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dask]" --group $*
	touch $@
