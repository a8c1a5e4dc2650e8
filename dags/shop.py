"""The Airflow DAGs of the PostgreSQL example. They need the connection contractforge_secret_shop_db."""

from contractforge_provider import build_dags

build_dags("../examples/postgres", default_args={"retries": 2})
