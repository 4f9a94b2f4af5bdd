PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint

demo: .venv/installed
	PATH="$(BIN):$$PATH" sh examples/demo.sh demo

test: .venv/installed
	"$(BIN)/pytest"

lint: .venv/installed
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet --editable ".[dev]"
	touch $@
