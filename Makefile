PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml Cargo.toml Cargo.lock $(shell find src -type f)
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadgroup
PORTABLE := $(if $(filter Linux,$(shell uname)),--zig --compatibility manylinux2014)

.PHONY: demo test lint test-lowest wheel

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

# On Linux, zig links against glibc 2.17, so the wheel installs on older systems than this one.
wheel:
	$(PYTHON) -m venv .venv-wheel
	.venv-wheel/bin/pip install --quiet "maturin[zig]>=1.9.4,<2"
	PATH="$(abspath .venv-wheel/bin):$$PATH" maturin build --release --locked --out dist $(PORTABLE)
	.venv-wheel/bin/maturin sdist --out dist

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[plot]"
	touch $@

.venv/dev-installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/demo-installed
