PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST_ARGS ?= -n 2 --dist worksteal

.PHONY: check test docs lint verify-sdk

## Judge the Numba engine and the emulator.
check: $(VENV)/.core
	$(BIN)/snnref check

## Run the tests, against the real frameworks too. Idle math threads would spin against the workers.
test: $(VENV)/.test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_ARGS)

## Build the manual into site/. A broken link or reference is an error.
docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

## On a machine with the Poplar SDK enabled: run everything that has never run without one.
verify-sdk:
	$(PYTHON) -m pip install -e '.[test]'
	$(PYTHON) -m snnref doctor --require ipumodel --require poptorch
	SNNREF_REQUIRE_SDK=1 $(PYTHON) -m pytest -m sdk tests/sdk
	$(PYTHON) -m pytest --pyargs snnref.suite --snn-backend ipumodel --snn-examples 2

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip

$(VENV)/.core: setup.cfg pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.docs: $(VENV)/.core
	$(BIN)/python -m pip install --quiet -e '.[docs]'
	touch $@

# The frameworks' own requirements would pull in torchvision, and with it a CUDA build of torch.
$(VENV)/.test: setup.cfg pyproject.toml .ci/constraints.txt .ci/frameworks.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c .ci/constraints.txt -e '.[torch,rtl,test,lint]'
	$(BIN)/python -m pip install --quiet --no-deps -r .ci/frameworks.txt
	touch $@ $(VENV)/.core
