PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt

.PHONY: run test lint docs

run: .venv/.run
	$(BIN)/python pipeline/run.py demo -o runs/demo

test: .venv/.test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.run
	$(BIN)/python docs/config_reference.py > docs/config.md
	$(BIN)/python docs/command_reference.py > docs/commands.md
	$(BIN)/python docs/python_reference.py > docs/python.md

$(BIN)/uv:
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed. Install it, or name it: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e .
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) -e '.[audio,gcp,dev]'
	touch $@ .venv/.run
