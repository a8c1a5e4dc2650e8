"""Building the DAGs of 1,000 four-file bundles, beside the same graph of empty operators."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import Cost, side_by_side, verdict

BUNDLES = 1000
_FILES = {
    "ingestion": """
source: {source}
target: {{schema: s, table: t{number}}}
mode: hash_diff_upsert
merge_keys: [id]
transform:
  cast: {{id: bigint}}
quality_rules:
  not_null: [email]
on_quality_fail: quarantine
""",
    "annotations": """
table: {{description: Table {number}., tags: {{domain: sales}}}}
columns:
  id: {{description: The key.}}
  email: {{description: An address., pii: {{type: email, sensitivity: restricted}}}}
""",
    "operations": "technical_owner: team-{number}\ncriticality: high\nfreshness_sla_minutes: 1500\n",
    "access": "grants:\n  - {{principal: readers-{number}, privileges: [SELECT]}}\n",
}
# Imports are left out of the time: Airflow's take longer than either build.
_TIMED = """
import time
from airflow.sdk import DAG, TaskGroup, chain
from airflow.providers.standard.operators.empty import EmptyOperator
from contractforge_provider import build_dags
began = time.monotonic()
{}
print(time.monotonic() - began)
"""
_EMPTY = f"""
with DAG("empty") as dag:
    groups = []
    for number in range({BUNDLES}):
        with TaskGroup(f"t{{number}}"):
            groups.append([EmptyOperator(task_id=step) for step in "abcd"])
        chain(*groups[-1])
        if number % 10:
            groups[-2][2] >> groups[-1][0]
"""


def write_project(root: Path) -> None:
    """Write the bundles in chains of ten, where each reads the table of the one before."""
    (root / "project.yaml").write_text("name: large\n")
    for number in range(BUNDLES):
        source = f"s.t{number - 1}" if number % 10 else "{type: csv, path: rows.csv, options: {header: true}}"
        for part, text in _FILES.items():
            (root / f"t{number}.{part}.yaml").write_text(text.format(source=source, number=number))


def timed(code: str, root: Path, **variables: str) -> Cost:
    environment = {"AIRFLOW_HOME": str(root / ".airflow"), **variables}
    command = [sys.executable, "-c", _TIMED.format(code)]
    return Cost(float(subprocess.check_output(command, cwd=root, env=environment).split()[-1]))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_project(root := Path(scratch))
        task = {
            "_AIRFLOW_PARSING_CONTEXT_DAG_ID": "contractforge_large",
            "_AIRFLOW_PARSING_CONTEXT_TASK_ID": "t505.ingest",
        }
        empty, whole, _ = side_by_side(
            {
                "empty operators": partial(timed, _EMPTY, root),
                "build_dags": partial(timed, f"assert len(build_dags('.')[0].tasks) == {4 * BUNDLES}", root),
                "build_dags in a running task": partial(timed, "build_dags('.')", root, **task),
            }
        )
    verdict("build_dags, times the empty operators", whole.seconds / empty.seconds, at_most=3)


if __name__ == "__main__":
    main()
