PYTHON ?= python3
BIN := .venv/bin
# Files go to the two processes whole, in the order that conftest.py gives them.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo ui test test-quick lint docs bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,cluster,postgres]"
	touch $@

demo: install
	$(BIN)/fusion demo

ui: install
	$(BIN)/fusion ui

test: install
	$(PYTEST)

test-quick: install
	$(PYTEST) -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m docs.generate

# docs/benchmarks.md says what they need. BENCH names some of them.
bench: install
	$(BIN)/python -m benchmarks $(BENCH)
