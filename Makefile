PYTHON ?= python3
BIN := .venv/bin
PARALLEL ?= -n logical --maxprocesses 4 --dist loadgroup --no-loadscope-reorder
# The tests start Python hundreds of times, and each would compile what it imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: chaos demo install lint lock reference schemas
.PHONY: test test-core test-frameworks test-inputs test-libraries test-openapi test-programs
.PHONY: test-sabotage test-slow
.PHONY: bench bench-agents bench-console bench-control bench-fair bench-features bench-fronts
.PHONY: bench-limits bench-reads bench-reload bench-schemas bench-summaries bench-sync
.PHONY: bench-transfer bench-waits bench-wide

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements.lock -e .
	touch $@

demo: install
	$(BIN)/turnwire demo

test: install
	$(MAKE) -j2 lint test-programs test-core
	$(BIN)/pytest --ignore=tests/conversation -m "not model and not slow" --durations=10 $(PARALLEL)
	# A model takes every core, and would starve the other tests.
	$(BIN)/pytest --ignore=tests/conversation -m "model and not slow" --durations=3

test-slow: install
	$(BIN)/pytest -m "slow and not model" $(PARALLEL)
	$(BIN)/pytest -m "slow and model"

test-programs:
	if [ "$$CI" = true ]; then tests/install-programs; fi

test-core: install
	$(BIN)/pytest tests/conversation --cov=turnwire_generator.conversation --cov-branch \
		--cov-report=term-missing:skip-covered --cov-fail-under=100

test-sabotage: install
	$(BIN)/pytest tests/chaos/check_sabotage.py

test-inputs: install
	$(BIN)/pytest tests/inputs/check_cases.py $(ARGS)

test-openapi: install
	$(BIN)/pytest tests/mcp_servers/check_openapi.py

test-frameworks: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/frameworks celery django flask gevent gunicorn
	FRAMEWORKS=$(CURDIR)/.venv/frameworks $(BIN)/pytest tests/frameworks/real_servers.py $(ARGS)

test-libraries: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/libraries \
		--constraint requirements.lock --group libraries
	PYTHONPATH=.venv/libraries $(BIN)/pytest tests/tools/check_libraries.py

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: install
	$(BIN)/python -m turnwire_schemas.documents schemas

reference: schemas
	$(BIN)/python infra/reference.py

chaos: install
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: install
	$(BIN)/python -m bench.compare $(ARGS)

bench-limits: install
	$(BIN)/python -m bench.limits

bench-schemas: install
	$(BIN)/python -m bench.schemas

bench-reload: install
	$(BIN)/python -m bench.reload

bench-sync: install
	$(BIN)/python -m bench.sync_client $(ARGS)

bench-waits: install
	$(BIN)/python -m bench.waits $(ARGS)

bench-agents: install
	$(BIN)/python -m bench.agents $(ARGS)

bench-fair: install
	$(BIN)/python -m bench.fair $(ARGS)

bench-control: install
	$(BIN)/python -m bench.control $(ARGS)

bench-transfer: install
	$(BIN)/python -m bench.transfer $(ARGS)

bench-reads: install
	$(BIN)/python -m bench.reads $(ARGS)

bench-summaries: install
	$(BIN)/python -m bench.summaries $(ARGS)

bench-fronts: install
	$(BIN)/python -m bench.fronts $(ARGS)

bench-console: install
	$(BIN)/python -m bench.console $(ARGS)

bench-features: install
	$(BIN)/python -m bench.features $(ARGS)

bench-wide: install
	$(BIN)/python -m bench.wide

lock:
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra local --extra grpc --extra mcp --extra msk --group dev pyproject.toml -o requirements.lock

include infra/deploy.mk
