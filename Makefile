PYTHON ?= python3
BIN := .venv/bin
TREE := build/import-tree

.PHONY: setup test lint types

setup: .venv/installed

.venv/installed: pyproject.toml
	touch $@

test: lint types
	$(BIN)/pytest -m "not gpu"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the folders laid out as they are imported.
types: setup
	rm -rf $(TREE) && mkdir -p $(TREE) && cp -rs $(CURDIR)/wheatedge $(TREE)/
	for folder in kernels export bench; do ln -s $(CURDIR)/$$folder $(TREE)/wheatedge/; done
	cd $(TREE) && $(CURDIR)/$(BIN)/mypy --config-file $(CURDIR)/pyproject.toml --cache-dir $(CURDIR)/.mypy_cache -p wheatedge
