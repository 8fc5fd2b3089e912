BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Every process that a test starts would otherwise compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: bench demo test test-all test-jobs-on-postgresql lint

demo: .venv/installed
	$(BIN)/mammofed demo $(ARGS)

test: lint .venv/browser .venv/servers
	$(PYTEST) $(ARGS)

test-all: export SCHEMATHESIS_PHASES := examples,coverage,fuzzing,stateful
test-all: test
	TEST_DATABASE=postgresql $(PYTEST) $(ARGS)

test-jobs-on-postgresql: .venv/servers
	TEST_DATABASE=postgresql $(PYTEST) tests/federation/jobs/test_attempts.py tests/studies/test_audit.py \
	  tests/studies/runs/test_runs.py tests/studies/test_concurrency.py \
	  tests/federation/hub/test_timeouts.py tests/federation/web/test_input_validation.py

bench: .venv/servers
	for name in compare real_training scale large_hospital starting features; do \
	  $(BIN)/python -m benchmarks.$$name || exit; done | tee bench.md

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint templates --check --lint --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/created: .python-version
	tools/create_venv.sh
	touch $@

.venv/installed: requirements.txt pyproject.toml .venv/created
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: requirements.txt pyproject.toml .venv/created
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

# A Chromium on PATH; failing that, Debian's if we may install it, or else Playwright's own.
.venv/browser: | .venv/installed-dev
	command -v chromium || command -v chromium-browser || command -v google-chrome \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq -y chromium; } \
	  || $(BIN)/playwright install chromium
	touch $@

# What the tests run the product against. Debian's, if they are missing and we may install them.
.venv/servers: | .venv/browser
	{ command -v initdb || ls /usr/lib/postgresql/*/bin/initdb; } && command -v storescu \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq -y postgresql dcmtk; } \
	  || { echo "The tests need PostgreSQL's server and DCMTK."; exit 1; }
	touch $@
