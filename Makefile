PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml Cargo.toml Cargo.lock $(shell find src -type f)

.PHONY: demo test lint

demo: .venv/demo-installed
	$(BIN)/python -m recurtrees.demo

test: lint
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo test --release --workspace --exclude recurtrees-bindings
	$(BIN)/pytest -q

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cargo fmt --all --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --workspace --all-targets -- -D warnings

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[plot]"
	touch $@

.venv/dev-installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/demo-installed
