PYTHON ?= python3
BIN := .venv/bin
# The tests start many processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run check test test-slow test-venues test-train test-local-model lint chaos docs

install: .venv/installed

run: .venv/installed
	$(BIN)/steadyhand demo

# The tests of `make test` that need no Temporal, Postgres or browser.
check: lint
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m 'not (services or slow or venues or train or local_model)'

# One process more than two cores, since many tests wait for a timeout.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m 'not slow and not venues and not train and not local_model'

test-slow: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m 'slow and not venues'

test-venues: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m venues

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

test-train: .venv/installed-dev
	$(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable '.[train]'
	$(BIN)/pytest -m train --capture no

test-local-model: .venv/installed-dev
	$(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable '.[local-model]'
	$(BIN)/pytest -m local_model --capture no

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m tests.release.config_keys
	$(BIN)/python -m tests.release.surface

# Without python3-venv, Debian's Python stops halfway, and what it leaves would pass for an environment next time.
$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit("Steadyhand needs Python 3.11 or newer" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv || { rm -f $@; exit 1; }

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
