PYTHON ?= python3
BIN := .venv/bin
# Installs packages for the Python $(1).
INSTALL ?= $(1) -m pip install --quiet
# One test file per process. Threads that spin while they wait would slow the other process down.
PYTEST := OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder

.PHONY: install demo petastorm servers test test-long test-cluster lint

install: .venv/installed

.venv/installed: pyproject.toml $(wildcard havana/spark/*.py)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "HAVANA needs Python 3.11 or newer: make PYTHON=python3.11")'
	@$(PYTHON) -m havana.spark.java
	$(PYTHON) -m venv .venv
	$(call INSTALL,$(BIN)/python) --editable '.[dev]'
	$(BIN)/havana setup
	touch $@

demo: install
	$(BIN)/havana sample data/demo/checkins
	$(BIN)/havana annotate data/demo/checkins --output data/demo

petastorm: .venv-petastorm/installed

# The last pyarrow that Petastorm supports has no wheel for Python 3.13.
.venv-petastorm/installed: pyproject.toml
	@for python in $(PYTHON) python3.12 python3.11; do \
	  $$python -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null && exec $$python -m venv $(@D); \
	done; echo 'Petastorm needs Python 3.11 or 3.12: make petastorm PYTHON=/path/to/python3.12' >&2; exit 1
	$(call INSTALL,$(@D)/bin/python) --editable '.[petastorm]'
	touch $@

servers: .tools/seaweedfs/bin/weed

.tools/seaweedfs/bin/weed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/seaweedfs --channel conda-forge seaweedfs

test: install
	$(PYTEST) -m 'not long and not slow'

test-long: install
	$(PYTEST) -m 'long and not slow'

test-cluster: install petastorm servers deploy-tools
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

-include deploy/tools.mk
