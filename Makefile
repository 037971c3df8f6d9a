# Each target does its own set-up. PYTHON must be 3.11 or later.
PYTHON ?= python3
TORCH := torch==2.13.0
BIN := .venv/bin
STACKS := .venv-stacks/bin
# A torchvision release works with one torch release only.
STACKS_TORCH := torch==2.14.1 torchvision==0.29.1
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadgroup

.PHONY: lab test test-extended test-stacks lint bench screenshots

lab: .venv/.installed
	$(BIN)/jupyter lab notebooks/00_start_here.ipynb --ServerApp.root_dir=notebooks --allow-root $(ARGS)

test: .venv/.installed
	$(PYTEST) -m "not extended" $(ARGS)

test-extended: .venv/.installed
	$(PYTEST) -m extended $(ARGS)

test-stacks: .venv-stacks/.installed
	$(STACKS)/python -m pytest -n 2 --dist loadfile tests/stacks $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: .venv/.installed
	$(BIN)/python -m benchmarks $(ARGS)

screenshots: .venv/.installed
	$(BIN)/python -m scripts.screenshots

# torch goes first and alone, so that nothing else chooses its version.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet $(TORCH) --editable ".[dev]"
	touch $@

.venv-stacks/.installed: pyproject.toml tests/stacks/requirements.txt
	$(PYTHON) -m venv .venv-stacks
	$(STACKS)/python -m pip install --quiet $(STACKS_TORCH)
	$(STACKS)/python -m pip install --quiet $(STACKS_TORCH) pytest pytest-timeout pytest-xdist --editable . \
		--requirement tests/stacks/requirements.txt
	touch $@
