"""A PostgreSQL table mirrored into a history through a real Airflow."""

import pytest

pytestmark = pytest.mark.slow

DAG = "dag = build_dags(ROOT, source_connections=['shop_db'])[0]"
HISTORY = "mode: historical\nmerge_keys: id\nquality_rules: {not_null: tier}"
