PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint docs install

demo: install
	$(BIN)/darts-tdg demo

test: install
	$(BIN)/pytest -q -n 2 --dist worksteal

test-all:
	DARTS_TDG_ALL_BASES=1 $(MAKE) test

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	$(BIN)/zensical build --strict --clean

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
