# That of .python-version, if it is installed. The pinned torch and ONNX Runtime have no build for 3.15.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
# Extra arguments, as in: make train ARGS="model=gru_luong data=yelp"
ARGS ?=
SUPPORTED := -c 'import sys; sys.exit(not (3, 12) <= sys.version_info < (3, 15))'

.PHONY: train test lint bench gpu-check

train: .venv/.base
	$(BIN)/python train.py $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python benchmarks/speed.py training shapes prediction trials $(ARGS)
	$(BIN)/python benchmarks/accuracy.py $(ARGS)
	$(if $(SUITE),$(BIN)/python benchmarks/suite.py $(SUITE),@echo "Add SUITE=FOLDER for the suite of data sets.")

gpu-check: .venv/.base
	$(BIN)/python benchmarks/gpu_check.py $(ARGS)

# A .venv with an unsupported Python is replaced.
.venv/.base: pyproject.toml constraints.txt
	@if ! $(BIN)/python $(SUPPORTED) 2> /dev/null; then \
	  $(PYTHON) $(SUPPORTED) || { \
	    echo "Python 3.12, 3.13 or 3.14 is needed, and $(PYTHON) is not one of them."; \
	    echo "Name one, as in: make $(MAKECMDGOALS) PYTHON=python3.14"; exit 1; } >&2; \
	  $(PYTHON) -m venv --clear .venv; \
	fi
	@test -x $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
