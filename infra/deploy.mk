.PHONY: up down smoke test-templates test-vllm test-vision test-clusters test-servers

up:
	sh infra/compose/prepare.sh
	docker compose run --rm --build provision
	docker compose up --build --wait

down:
	docker compose down

smoke: up
	sh infra/compose/smoke.sh

test-templates: install
	$(BIN)/pytest tests/dialects/real_templates.py

test-vllm: install
	$(BIN)/pytest --capture=no tests/vllm/real_server.py

test-vision: install
	nice $(BIN)/pytest --capture=no tests/vllm/real_vision.py $(ARGS)

test-clusters: install
	$(BIN)/pytest tests/clusters/check_*.py $(ARGS)

test-servers: install
	$(BIN)/pytest tests/servers/real_litellm.py tests/servers/real_llama_cpp.py $(ARGS)

.PHONY: test-firefox test-phoenix screenshots vendor
SCREENSHOTS ?= $(or $(TMPDIR),/tmp)/turnwire-screenshots

# Playwright 1.66 sends a command that Firefox ESR 153 does not know.
test-firefox: install
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .venv/firefox 'playwright==1.60.*'
	PYTHONPATH=$(CURDIR)/.venv/firefox $(BIN)/pytest tests/gateway/check_firefox.py

test-phoenix: install
	$(BIN)/pytest tests/gateway/check_phoenix.py

screenshots: install
	SCREENSHOTS=$(SCREENSHOTS) $(BIN)/pytest tests/gateway/screenshots.py
	@echo "The pictures are in $(SCREENSHOTS)."

vendor:
	$(PYTHON) infra/vendor.py
