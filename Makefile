PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo ui test lint docs bench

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
	$(BIN)/pytest --numprocesses 2 --dist loadfile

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
