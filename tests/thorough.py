"""Tests that `make test` leaves to `make test-all`, so that CI ends within 25 minutes on two cores.

They need Spark or a running Airflow, or repeat for another mode what a quicker test shows.
"""

import re

_PATTERNS = [
    r"conformance/test_(?!modes|quality|transforms|schema_policy).*::.*(\[spark|test_spark_)",
    r"test_loading_again_under_one_run_key.*\[spark",
    r"test_random_loads.py::.*\[embedded-(append|overwrite|upsert)",
    r"test_spark.py::(test_a_notebooks|test_a_load_runs_on_two|test_the_example_gives|test_each_engine.*True)",
    r"test_on_a_cluster.py",
    r"test_databricks.py::(test_retries|test_the_examples)",
    r"test_unity_catalog.py::(test_new_files_replays|test_a_function_is_pending)",
    r"test_access.py::(?!test_loading_and_checking|test_no_grant_follows).*\[unity",
    r"test_exactly_once.py::(.*\[(overwrite|snapshot|hash_diff|historical)|test_sixteen)",
    r"test_redo_log.py::(.*\[(overwrite|historical)|test_four_processes)",
    r"test_clearing.py",
    r"test_access_dag.py::(test_with_the_approval_off|test_only_a_real_approval)",
    r"test_dag_runs.py::(?!test_a_year_of_real_flights|test_a_broken_bundle|test_failed_logins)",
    r"test_a_git_url",
]


def is_thorough(node_id):
    return any(re.search(pattern, node_id) for pattern in _PATTERNS)
