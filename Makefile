PYTHON ?= python3
BIN := .venv/bin

# A strict editable install is a tree of links in build/, which knows only the files that existed
# when it was made. So the stamp's name depends on the list of files.
FILES := $(shell find models solvers planner -type f -not -path '*/__pycache__/*' | sort | cksum | cut -d' ' -f1)
INSTALLED := build/installed-$(FILES)

.PHONY: demo test lint install clean

demo: $(INSTALLED)
	$(BIN)/xeplan plan examples/gemm.mlir

test: $(INSTALLED) .venv/dev
	$(BIN)/python -m pytest -n auto

lint: $(INSTALLED) .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: $(INSTALLED) .venv/dev

clean:
	rm -rf .venv build *.egg-info

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

EDITABLE := $(BIN)/python -m pip install --quiet --disable-pip-version-check --config-settings editable_mode=strict -e

$(INSTALLED): pyproject.toml .venv/pyvenv.cfg
	$(EDITABLE) .
	rm -f build/installed-*
	touch $@

.venv/dev: pyproject.toml .venv/pyvenv.cfg | $(INSTALLED)
	$(EDITABLE) '.[dev]'
	touch $@
