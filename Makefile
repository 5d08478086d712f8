PYTHON ?= python3
BIN := .venv/bin
CODE := gbnf tests benchmarks

.PHONY: demo test test-slow lint conformance bench-setup

demo: .venv/.installed
	@echo "The first run downloads the default model (about 700 MB) and converts it."
	$(BIN)/gbnf generate --schema contact "Dana Whitfield runs procurement at Northwind Traders in Leeds. \
	She is away until Monday, but reads mail at dana@northwind.example and takes calls on 0113 496 0142."

test: .venv/.tools
	$(BIN)/pytest $(ARGS)

test-slow: .venv/.tools
	$(BIN)/pytest -m slow $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy

conformance: .venv/.tools
	$(BIN)/pip install --quiet "llguidance>=1.9"
	$(BIN)/python -m benchmarks.conformance $(ARGS)

bench-setup: .venv/.tools
	$(BIN)/pip install --quiet --editable ".[bench]"

.venv/.installed: pyproject.toml
	@echo "Setting up .venv. llama.cpp is compiled on first install, which takes up to 10 minutes."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	install/run $(BIN)/pip --editable .
	$(BIN)/python -m compileall -q gbnf
	touch $@

.venv/.tools: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
