PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs bench

demo: $(VENV)/.has-cbir
	$(BIN)/cbir run

# Many tests wait for a server or a command, so three processes suit two cores.
test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-cbir
	$(BIN)/python docs/generate.py

# ONLY=word runs the benchmarks whose name has that word.
bench: $(VENV)/.has-test $(VENV)/.has-neural $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-cbir: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
