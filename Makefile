PYTHON ?= python3
BIN := .venv/bin

PYTEST := $(BIN)/pytest -q -n auto --dist loadfile
KERNEL_TESTS := $(addprefix tests/,runtime numerics bayes linear tree boosting neighbors svm \
	cluster sequence modelfile)

.PHONY: demo test test-avx2 test-generic test-bounds test-install lint bench

demo: .venv/installed
	$(BIN)/hornbook compare examples/penguins.csv.gz --target species

test: .venv/dev-installed
	$(PYTEST)

# Numba's cache does not tell code with bounds checks from code without, so each has its own.
test-avx2: CODE := NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx,+avx2,+fma,+bmi,+bmi2
test-generic: CODE := NUMBA_CPU_NAME=generic
test-bounds: CODE := NUMBA_BOUNDSCHECK=1
test-avx2 test-generic test-bounds: .venv/dev-installed
	$(CODE) NUMBA_CACHE_DIR=$(CURDIR)/.venv/$@ $(PYTEST) $(KERNEL_TESTS)

test-install:
	.ci/install wheel $(PYTHON)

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
