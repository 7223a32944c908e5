PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
CPU_TORCH := $(shell grep '^torch' constraints.txt)+cpu

.PHONY: run test test-long test-training lint screenshots torch

run: .venv/.compiled
	$(BIN)/python main.py $(ARGS)

test: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "not long and not training" $(ARGS)

test-long: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m "long and not training" --timeout 1800 $(ARGS)

test-training: .venv/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal -m training --timeout 3600 $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

screenshots: .venv/.app
	$(BIN)/python -m tests.game.ui.screenshots screenshots

# On Linux, plain torch brings several GB of CUDA, which Qscope never uses.
torch:
ifeq ($(shell uname),Linux)
	@echo "Fetching torch's CPU build, about 200 MB"
	@$(INSTALL) --quiet $(CPU_TORCH) 2>/dev/null || $(INSTALL) $(CPU_TORCH) --index-url https://download.pytorch.org/whl/cpu
endif

.venv/.app: requirements.txt constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(MAKE) --no-print-directory torch
	$(INSTALL) -r requirements.txt ale-py
	$(BIN)/python -m compileall -q agents game qscope
	touch $@

.venv/.compiled: .venv/.app
	$(BIN)/python main.py compile
	touch $@

# The tools are those of pyproject.toml's dev extra. The project itself runs from the checkout, uninstalled.
.venv/.dev: .venv/.app pyproject.toml
	$(INSTALL) $$($(BIN)/python -c "import tomllib; \
		print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies']['dev'])")
	touch $@
