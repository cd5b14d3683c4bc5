PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
QUESTION ?= How many days of annual leave do I get?
export QUESTION
unexport PYTHONDONTWRITEBYTECODE # The tests start many processes, which would each compile Kancha again.

.PHONY: demo test lint format install constraints clean

demo: install
	$(BIN)/kancha ask "$$QUESTION" --project examples/handbook

test: $(VENV)/dev.stamp
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/dev.stamp
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

install: $(VENV)/base.stamp

# Pins the newest versions that pyproject.toml allows. Names and versions only, for every platform.
constraints: $(VENV)/dev.stamp
	$(BIN)/uv pip compile --quiet --universal --upgrade --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --group dev --output-file constraints.txt

clean:
	rm -rf $(VENV) .peers dist examples/*/.kancha

$(VENV)/pip.stamp:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Kancha needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

$(VENV)/base.stamp: $(VENV)/pip.stamp pyproject.toml constraints.txt
	@echo "Installing Kancha into $(VENV). This takes about a minute."
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

$(VENV)/dev.stamp: $(VENV)/base.stamp
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --group dev
	@touch $@
