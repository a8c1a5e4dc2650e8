"""The example project's Airflow DAGs. Airflow reads only files that hold the words "airflow" and "dag"."""

from contractforge_provider import build_dags

build_dags("../contracts", default_args={"retries": 2})
