PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLD_DUCKDB := $(VENV)/duckdb-1.4
DBT := $(VENV)/dbt
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-all lint conformance bench

run: $(VENV)/installed
	$(BIN)/cratehouse build data/raw --data data
	$(BIN)/cratehouse sql --data data -f docs/tour.sql

# The quick tests, and one real run each of Prefect, git and HTTP. tests/selection.py says which those are.
test: $(VENV)/installed-test
	$(PYTEST) -m "not slow or everyday or real_run"

test-all: $(VENV)/installed-test $(OLD_DUCKDB)/installed $(DBT)/installed
	CRATEHOUSE_OLD_PYTHON=$(abspath $(OLD_DUCKDB))/bin/python CRATEHOUSE_DBT=$(abspath $(DBT)) $(PYTEST)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

# REFERENCE is the folder of unpacked reference data, and ANSWERS that of the answers from the real tools.
conformance: $(VENV)/installed-test
	$(if $(REFERENCE),,$(error Name the reference data: make conformance REFERENCE=DIR [ANSWERS=DIR]))
	CRATEHOUSE_REFERENCE=$(REFERENCE) CRATEHOUSE_ANSWERS=$(or $(ANSWERS),$(REFERENCE)/answers) \
		$(BIN)/pytest -o addopts=--import-mode=importlib tests/conformance

# ONLY names sections of benchmarks/run.py.
bench: $(VENV)/installed-bench
	$(if $(REFERENCE),,$(error Name the reference data: make bench REFERENCE=DIR [ONLY="build queries"]))
	$(BIN)/python benchmarks/run.py $(REFERENCE) $(ONLY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Cratehouse needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# The catalog must open in the oldest DuckDB series that we support.
$(OLD_DUCKDB)/installed: | $(BIN)/python
	$(BIN)/python -m venv $(OLD_DUCKDB)
	$(OLD_DUCKDB)/bin/pip install --quiet 'duckdb>=1.4.2,<1.5'
	touch $@

# dbt needs an older pathspec than mypy does, so it has a folder of its own.
# From 1.12 on, installing it downloads a program from outside the package index.
$(DBT)/installed: | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --no-warn-conflicts --target $(DBT) 'dbt-core>=1.11,<1.12' 'dbt-duckdb>=1.12,<2' 'duckdb>=2.0.1,<3'
	touch $@
