ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif
UV := .tools/uv/$(SCRIPTS)/uv
BIN := .venv/$(SCRIPTS)
DATA ?= ../shared/data
PARTS ?= sent coding quality languages speed scale listings erasing feeds turns sizing postgresql http

.PHONY: setup demo test stress lint format bench docs dist

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/$(SCRIPTS)/python -m pip install --quiet uv==0.13.15

setup: $(UV)
	UV_PROJECT_ENVIRONMENT="$(CURDIR)/.venv" $(UV) sync --project .ci/dev --quiet --locked --compile-bytecode --python $(PYTHON)

demo: setup
	$(BIN)/memory-interop demo

test: setup
	$(BIN)/pytest -q -n auto

stress: setup
	MEMORY_INTEROP_TEST_LONG=1 $(BIN)/pytest -q -n auto --dist worksteal --timeout 1800 --group=stress tests/stress

lint: setup
	$(BIN)/ruff check --output-format concise .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo

format: setup
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .

bench: setup
	benchmarks/run.sh $(DATA) $(PARTS)

docs: setup
	.ci/run site

dist: $(UV)
	$(UV) build --quiet --python $(PYTHON)
	cd clients/typescript && npm ci --silent --ignore-scripts && npm pack --silent --pack-destination ../../dist
