PYTHON ?= python3
BIN := .venv/bin
# A source build of these needs LLVM or Graphviz, so a platform without wheels fails at once.
WHEELS_ONLY := --only-binary llvmlite,pygraphviz

.PHONY: demo test lint bench

demo: .venv/has-demos
	$(BIN)/python -m demos

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One marker file for each extra of pyproject.toml that has been installed.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(WHEELS_ONLY) --editable ".[$*]"
	touch $@
