# Needs only make and Python 3.11 or newer. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV_INSTALLED := .venv/.dev-installed
LOWEST := build/lowest
# The large install leaves byte code to the first import, since most modules never get one.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs site examples promises hooks test firefox lint lowest install

demo: $(INSTALLED)
	$(BIN)/whyworld demo --out whyworld-demo

docs: $(DEV_INSTALLED)
	$(BIN)/python -m whyworld_benchmarks.docs docs

site: $(DEV_INSTALLED)
	$(BIN)/mkdocs build

examples: $(DEV_INSTALLED)
	$(BIN)/pytest tests/docs -m ""

promises: $(DEV_INSTALLED)
	PYTHONPATH=tests $(BIN)/python -m promises.add_models
	PYTHONPATH=tests $(BIN)/python -m promises.surface

hooks: $(DEV_INSTALLED)
	$(BIN)/pre-commit install

# In the order of their names, the slow files come early and the workers finish together.
test: $(DEV_INSTALLED)
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder

# Playwright 1.66 sends a command that Firefox ESR 153 does not know.
firefox: $(DEV_INSTALLED)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target build/firefox playwright==1.60.0
	PYTHONPATH=build/firefox TEST_BROWSER=firefox $(BIN)/pytest $$(grep -rl 'import.*opened' tests --include='*.py')

lint: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

# The oldest release of each library that pyproject.toml allows, in an environment of its own.
lowest: $(DEV_INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[all]'
	$(BIN)/uv pip install --quiet --python $(LOWEST) pytest
	$(LOWEST)/bin/pytest -q -p no:cacheprovider tests/smoke.py tests/data/test_logs.py

install: $(INSTALLED)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "whyworld needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(DEV_INSTALLED): pyproject.toml benchmarks/pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile --editable '.[all,dev]' --editable benchmarks
	touch $@ $(INSTALLED)
