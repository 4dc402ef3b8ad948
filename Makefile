PYTHON ?= python3
BIN := .venv/bin
# Each worker has a bench of its own, and spends much of its time waiting for it.
WORKERS ?= 3
test-long: WORKERS = 2
PYTEST = $(BIN)/pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder

# Each run of Pulumi would otherwise compile the program's modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-agent quick test-long benchmark lint generate tools agent-tools bench-up bench-down

demo: bench-up
	@mkdir -p .bordure
	bench/exec pulumi stack select --create banc
	bench/exec pulumi up --stack banc --yes --skip-preview
	bench/exec pulumi stack output --stack banc caCertificate > .bordure/ca.pem
	bench/exec curl --silent --show-error --fail --include --cacert .bordure/ca.pem \
		--resolve podinfo.banc.test:443:192.0.2.10 https://podinfo.banc.test/
	@printf '\nRun anything in the bench with `bench/exec COMMAND`. `make bench-down` ends it.\n'

test: lint tools
	$(PYTEST) -m 'not agent and not long'

# Two clusters of real nodes would starve each other, so their tests run one at a time.
test-agent: agent-tools
	$(BIN)/pytest -m 'agent and not long'

quick: lint
	$(PYTEST) -m 'not bench and not agent and not long'

test-long: agent-tools
	$(PYTEST) -m 'long and not agent'
	$(BIN)/pytest -m 'long and agent'

benchmark: tools
	$(BIN)/python -m benchmark check; missed=$$?; $(BIN)/python -m benchmark repository || missed=1; \
		$(BIN)/python -m benchmark up && exit $$missed

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

generate: .venv/installed
	$(BIN)/python -m tests.generated

tools: .venv/installed
	$(BIN)/python -m bench tools

agent-tools: .venv/installed
	BORDURE_BENCH_AGENT=real $(BIN)/python -m bench tools

bench-up: .venv/installed
	$(BIN)/python -m bench up

bench-down: .venv/installed
	$(BIN)/python -m bench down

.venv/installed: pyproject.toml
	@echo 'Installing bordure and its test tools into .venv'
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@# As `pulumi install` does. Each run of Pulumi waits for `pip list`, which an old pip answers slowly.
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
