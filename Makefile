PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/crankwatch demo $(ARGS)

test: .venv/.installed-dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	$(BIN)/lint-imports --no-cache --no-logo

bench: .venv/.installed-bench .venv/aeon/.installed
	$(BIN)/python -m benchmarks.throughput headline latency others lengths
	$(BIN)/python -m benchmarks.against_commit 60e2c51
	$(BIN)/python -m benchmarks.vmd speed limit
	PEER_PYTHON=.venv/aeon/bin/python $(BIN)/python -m benchmarks.diagnosis cost against_minirocket
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.readers readers
	$(BIN)/python -m benchmarks.gateways
	$(BIN)/python -m benchmarks.dashboard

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
