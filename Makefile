PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
GPU := $(shell nvidia-smi -L 2>/dev/null | grep -q GPU && echo '[cuda]')

.PHONY: run install test test-gpu lint bench

run: $(VENV)/serving
	$(BIN)/fcos serve

install: $(VENV)/everything

# Each worker takes whole files, which share their trained models and servers, and one thread.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m 'not gpu'

test-gpu: install
	$(BIN)/pytest -m gpu

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks.run $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.$(GPU)'
	touch $@

$(VENV)/everything: $(VENV)/serving
	$(INSTALL) '.[train,dev]'
	touch $@
