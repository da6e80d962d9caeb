# Every target sets up what it needs in .venv.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(CURDIR)/.tools/bin:$(PATH)
export SOURCE

.PHONY: run test test-slow ui lint bench crash fuzz cluster docs

run: .venv/core.ok .dagster/dagster.yaml
	@DAGSTER_HOME="$(CURDIR)/.dagster" .venv/bin/optrace demo $(if $(SOURCE),--source "$$SOURCE")

# Many tests start Python, which is much quicker with bytecode.
test: .venv/test.ok
	PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow"

# These start a long-running program, such as a browser, a server or a build, or a fleet of processes.
test-slow: .venv/test.ok
	PYTHONDONTWRITEBYTECODE= .venv/bin/pytest -n 2 --dist worksteal -m slow

ui: .venv/ui.ok .dagster/dagster.yaml
	DAGSTER_HOME="$(CURDIR)/.dagster" .venv/bin/dagster dev --host 127.0.0.1 --port $(or $(PORT),3000)

lint: .venv/test.ok .venv/lint.ok node_modules/.package-lock.json
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	npm run --silent lint

bench: .venv/bench.ok
	.venv/bin/python -m benchmarks $(PARTS)

crash: .venv/test.ok
	OPTRACE_TEST_ALL_CRASHES=1 .venv/bin/pytest -n auto -k "kill or test_upgrade or failed_writes" tests/store

fuzz: .venv/test.ok
	OPTRACE_TEST_FUZZ_SECONDS=$(or $(SECONDS_EACH),600) .venv/bin/pytest -n 6 -rP tests/dialects/test_fuzz*.py

cluster: .venv/cluster.ok
	.venv/bin/python -m scripts.cluster

docs: .venv/core.ok
	.venv/bin/python -m scripts.reference > docs/reference.md

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "optrace needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/%.ok: pyproject.toml constraints.txt | .venv/bin/pip
	@echo "Installing optrace ($*) into .venv"
	@.venv/bin/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent --no-audit --no-fund --ignore-scripts

.dagster/dagster.yaml: dagster.yaml
	@mkdir -p .dagster && cp $< $@
