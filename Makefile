PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

# Without bytecode, every process that a test starts would spend seconds compiling the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast soak lint format lab reference check-package

demo: .venv/.installed
	@$(BIN)/rootcall demo

test: .venv/.dev
	-@scripts/install-servers
	-@scripts/fetch-specs
	$(BIN)/pytest -n 3 --dist loadgroup

test-fast: .venv/.dev
	$(BIN)/pytest -n 2 -m 'not servers and not slow and not soak and not llama and not ollama'

soak: .venv/.dev
	-@scripts/install-servers
	-@scripts/install-servers --stacks
	$(BIN)/pytest -m soak

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

reference: .venv/.dev
	$(BIN)/python -m scripts.reference

check-package:
	PYTHON=$(PYTHON) scripts/check-package

lab: .venv/.dev
	@scripts/install-servers
	$(BIN)/python -m lab up

$(BIN)/python:
	@$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing rootcall in .venv, once." >&2
	@$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.installed
