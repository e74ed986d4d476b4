PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml Cargo.toml Cargo.lock $(shell find src -type f)
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadgroup

.PHONY: demo test lint test-lowest

demo: .venv/demo-installed
	$(BIN)/python -m recurtrees.demo

# The whole workspace in release mode, so that cargo reuses what the install compiled.
test: lint
	cargo test --release --workspace --tests
	$(BIN)/pytest -q $(PARALLEL)

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cargo fmt --all --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --workspace --all-targets -- -D warnings

# The tests against an installed wheel, with each `>=` of pyproject.toml read as `==`.
test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	grep -oE '[][a-z-]+>=[0-9.]+' pyproject.toml | sed -E 's/(\[.*\])?>=/==/' > .venv-lowest/floors.txt
	PIP_CONSTRAINT=$(abspath .venv-lowest/floors.txt) .venv-lowest/bin/pip install --quiet ".[dev]"
	.venv-lowest/bin/pytest -q $(PARALLEL)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[plot]"
	touch $@

.venv/dev-installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/demo-installed
