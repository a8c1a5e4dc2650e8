"""Tests that `make test` leaves to `make test-all`, so that CI ends within 25 minutes on two cores.

Most repeat on Spark, in a running Airflow or for another mode what a quicker test shows.
"""

import re

_PATTERNS = [
    r"test_history.py::(?!test_a_row_that_goes_a_b_a).*\[spark",
    r"test_increments.py::(?!test_a_row_that_arrives_later).*\[spark",
    r"test_databases.py::(?!test_postgres_values).*\[spark",
    r"test_evidence.py::(?!test_a_run_that_loses_a_race.*append).*\[spark",
    r"test_random_loads.py::.*\[(spark|embedded-overwrite|embedded-upsert)",
    r"(test_s3_serves_as|test_loading_again_under_one_run_key|test_a_restore_takes_rows|test_tables_are_read_by).*\[spark",
    r"test_spark.py::(test_a_notebooks_session|test_a_load_runs_on_two|test_the_example_gives|test_each_engine.*True)",
    r"test_on_a_cluster.py::test_an_overwrite",
    r"test_the_examples_lifecycle_and_access_workflow\[True",
    r"test_unity_catalog.py::test_new_files_replays",
    r"test_access.py::(test_a_saved_plan|test_a_load_that_would_drop).*\[unity",
    r"test_exactly_once.py::.*\[(overwrite|snapshot|hash_diff|historical)",
    r"test_redo_log.py::.*\[(overwrite|historical)",
    r"test_clearing.py",
    r"test_with_the_approval_off",
    r"test_dag_runs.py::(test_airflow_run|test_each_interval|test_a_contract_edited|test_the_dag_blocks|.*mapped_task)",
    r"test_a_git_url",
]


def is_thorough(node_id):
    return any(re.search(pattern, node_id) for pattern in _PATTERNS)
