PYTHON ?= python3
BIN := .venv/bin
# Extra arguments, as in: make train ARGS="model=gru_luong data=yelp"
ARGS ?=

.PHONY: train test lint bench

train: .venv/.base
	$(BIN)/python train.py $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.dev
	$(BIN)/python benchmarks/speed.py training prediction trials $(ARGS)
	$(BIN)/python benchmarks/accuracy.py $(ARGS)

.venv/.base: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
