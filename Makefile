PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/crankwatch demo $(ARGS)

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/.installed-bench .venv/aeon/.installed
	$(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/vmd.py speed limit
	AEON_PYTHON=.venv/aeon/bin/python $(BIN)/python benchmarks/diagnosis.py cost against_minirocket
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/readers.py readers mappings
	$(BIN)/python benchmarks/dashboard.py

# MiniRocket's package needs an older numba than ours.
.venv/aeon/.installed: | $(BIN)/pip
	$(PYTHON) -m venv .venv/aeon
	.venv/aeon/bin/pip install aeon
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[$*]'
	touch $@ .venv/.installed
