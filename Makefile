PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
UV := $(BIN)/uv pip install --quiet --constraint constraints.txt
# INSTALLER=uv is several times quicker, but reads none of pip's settings.
INSTALL := $(if $(filter uv,$(INSTALLER)),$(PIP) uv && $(UV) --python $(VENV),$(PIP))
BENCH_INSTALL := $(UV) --compile-bytecode --python
BENCHMARKS := against_rivals databases streaming scaling checks erasure replacing following table_changes postgres_log kafka backfill small_loads contract_tests in_airflow on_s3 many_bundles on_spark pages kill_soak second_week

.PHONY: bench demo docs reference ui compose tools test test-quick test-databricks lint clean

demo: $(VENV)/.base  ## Run the example project's DAG in a private Airflow, and show the evidence
	@$(BIN)/contractforge airflow run contracts
	@printf '\nRevenue by region\n'
	@$(BIN)/contractforge query "SELECT * FROM main.crm_gold.g_revenue_by_region ORDER BY region, order_month"
	@printf '\nRows set aside\n'
	@$(BIN)/contractforge query "SELECT DISTINCT target_table, rule_name, error_reason FROM main.ops.ctrl_ingestion_quarantine ORDER BY 1, 2"
	@printf '\nPII\n'
	@$(BIN)/contractforge query "SELECT DISTINCT target_table, column_name, value AS pii_type, status FROM main.ops.ctrl_ingestion_annotations WHERE key = 'pii_type' ORDER BY 1, 2"
	@printf '\nAccess\n'
	@$(BIN)/contractforge validate-access contracts/silver/s_customers
	@printf '\nLoading never changes access. To apply a pending plan, and then see the table as a support agent does:\n'
	@printf '  %s\n' '$(BIN)/contractforge apply-access contracts/silver/s_customers' \
		'$(BIN)/contractforge query --as sam@example.org "SELECT * FROM main.crm.s_customers"'

ui: $(VENV)/.base  ## The same Airflow with its UI, on PORT (8080), until Ctrl-C
	@exec $(BIN)/contractforge airflow serve contracts --port $(or $(PORT),8080)

compose: .env  ## The team set-up, in Docker. See docs/airflow.md
	docker compose up --build --detach --wait api-server scheduler dag-processor triggerer
	@docker compose exec api-server cat /opt/airflow/state/passwords.json

.env:
	umask 077; for name in FERNET_KEY API_SECRET JWT_SECRET AIRFLOW_DB_PASSWORD SHOP_DB_PASSWORD; do \
		echo "$$name=$$(openssl rand -base64 32 | tr '+/' '-_')"; done > $@

tools:  ## MinIO, Azurite, MySQL, Kafka and docker-compose for the tests, in build/tools. Needs micromamba and Maven
	scripts/install_tools.sh

test: $(VENV)/.dev  ## Every test, as CI runs them. Some tests need Java 17 or later, PostgreSQL, MariaDB, sqlite3, Chromium or `make tools`
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

test-quick: $(VENV)/.dev  ## Without Spark, Airflow's scheduler or killed processes
	$(BIN)/python -m pytest --numprocesses 2 -m "not spark and not slow"

test-databricks: $(VENV)/.dev  ## On your own workspace, in a scratch schema of CATALOG. See docs/databricks.md
	CATALOG=$(or $(CATALOG),main) $(BIN)/python -m pytest tests/databricks/live_workspace.py

bench: $(VENV)/.dev  ## The figures of docs/performance.md, in about three hours. ONLY=scaling runs one script
	for each in ours rivals; do $(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/benchmarks/$$each; done
	$(BENCH_INSTALL) build/benchmarks/ours --reinstall-package airflow-provider-contractforge '.[s3,mysql,avro,iceberg,sftp,kafka,postgres-cdc]'
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/benchmarks/rivals \
		'dlt[deltalake,s3,sql_database]==1.31.*' connectorx 'psycopg[binary]' 'pymysql[rsa]' tpchgen-cli
	$(if $(filter on_s3,$(or $(ONLY),$(BENCHMARKS))),command -v minio || scripts/install_tools.sh)
	$(if $(filter kafka databases streaming,$(or $(ONLY),$(BENCHMARKS))),scripts/install_tools.sh)
	for each in $(or $(ONLY),$(BENCHMARKS)); do $(BIN)/python -m benchmarks.$$each || exit; done

docs: $(VENV)/.dev  ## The manual as a searchable site, in build/site. A broken link fails the build
	$(BIN)/python -m scripts.build_site
	@printf 'To read and search it: %s\n' '$(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site'

reference: $(VENV)/.dev  ## Rewrite what is generated from the code: docs/reference, schemas, and the list of SQL functions
	$(BIN)/python -m scripts.reference

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf $(VENV) contracts/.contractforge

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev,spark,databricks,s3,mysql,excel,avro,iceberg,sftp,kafka,postgres-cdc]'
	@touch $@ $(VENV)/.base
