PYTHON ?= python3
NEWEST ?= 3.15
BIN := .venv/bin
# Packages are byte-compiled as they are first imported, which is far less work than all of them at install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint site versions

demo: .venv/.installed
	$(BIN)/sparsebandits demo

test: .venv/.compiled
	$(BIN)/pytest -q -n 2 --dist worksteal

site: .venv/.installed-dev
	$(BIN)/mkdocs build

lint: .venv/.installed-dev site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Not in CI, since each half takes as long as `make test`. NEWEST is a version for uv to find, or an interpreter.
versions: | $(BIN)/uv
	$(BIN)/uv venv -q --clear --python 3.11 .venv/oldest
	$(BIN)/uv pip install -q --python .venv/oldest --resolution lowest-direct -e ".[dev]"
	.venv/oldest/bin/pytest -q -n 2 --dist worksteal
	$(BIN)/uv venv -q --clear --python $(NEWEST) .venv/newest
	$(BIN)/uv pip install -q --python .venv/newest -e ".[dev]"
	.venv/newest/bin/pytest -q -n 2 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q uv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install -q --python .venv -e ".[dev]"
	touch $@ .venv/.installed

# Once, or each test worker would compile the same loops.
.venv/.compiled: .venv/.installed-dev
	$(BIN)/python -c "import sparsebandits as sb, sparsebandits.reports.theses; sb.Agent(features=1, budget=1)"
	touch $@
