"""What a scheduler imports for its tasks: enough, only there, and nothing that a fork would break."""

import os
import runpy
import subprocess
import sys

import pytest

from contractforge_provider import task_imports

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux preloads")
_FORKED_LOADS = """
import os, sys
from contractforge_provider.task_imports import import_embedded_engine, import_pure_python

sys.modules |= dict.fromkeys(sys.argv[1:])
import_pure_python()
assert not {"deltalake", "duckdb", "numpy", "pyarrow", "pyspark"} & set(sys.modules)
environment, files = dict(os.environ), os.listdir("/proc/self/fd")
import_embedded_engine()
assert len(os.listdir("/proc/self/task")) == 1, "a thread was started"
assert (dict(os.environ), os.listdir("/proc/self/fd")) == (environment, files)

for key in "ab":
    if not os.fork():
        before = set(sys.modules)
        from contractforge.context import RunContext
        from contractforge.contracts.loading import Loader
        from contractforge.settings import Settings
        from contractforge.steps.ingest import ingest
        from contractforge.workspace import Workspace

        loader = Loader("rows")
        result = ingest(loader.single().require(), Workspace(loader.project.root, Settings()), RunContext(run_key=key))
        assert result.rows_written == 1
        late = {name for name in set(sys.modules) - before if name.startswith(("contractforge", "sqlglot"))}
        assert not late, late
        os._exit(0)
    assert not os.wait()[1]
"""


@pytest.mark.parametrize("not_installed", [[], ["confluent_kafka", "fastavro", "psycopg2"]])
def test_the_imports_start_no_thread_and_a_forked_load_needs_no_more(tmp_path, not_installed):
    (tmp_path / "rows.csv").write_text("id\n1\n")
    (tmp_path / "rows.ingestion.yaml").write_text(
        "source: {type: csv, path: rows.csv, options: {header: true}}\ntarget: {schema: s, table: t}\nmode: append\n"
    )
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    environment["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:500"  # as importing polars leaves it
    command = [sys.executable, "-c", _FORKED_LOADS, *not_installed]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=120)


@pytest.fixture
def loaded_in(monkeypatch):
    """Loads the plugin as that command would, and returns what it imported."""
    from contractforge_provider.ui.plugin import ContractForgePlugin

    imported = []
    monkeypatch.setattr(task_imports, "import_pure_python", lambda: imported.append("python"))
    monkeypatch.setattr(task_imports, "import_embedded_engine", lambda: imported.append("engine"))

    def load(command, *, has_numpy=False, is_task=False, **settings):
        monkeypatch.setattr(sys, "argv", ["airflow", *command.split()])
        monkeypatch.setattr("contractforge_provider.preload.find_spec", lambda name: has_numpy)
        monkeypatch.delitem(sys.modules, "numpy", raising=False)
        monkeypatch.setattr("multiprocessing.parent_process", lambda: is_task)
        for name, value in ({"CORE__EXECUTOR": "LocalExecutor", "CORE__MP_START_METHOD": "fork"} | settings).items():
            monkeypatch.setenv(f"AIRFLOW__{name}", value)
        ContractForgePlugin.on_load()
        return imported

    return load


@pytest.mark.parametrize(
    ("command", "circumstances", "expected"),
    [
        ("scheduler", {}, ["python", "engine"]),
        ("scheduler", {"has_numpy": True}, ["python"]),
        ("scheduler", {"has_numpy": True, "CONTRACTFORGE__PRELOAD": "all"}, ["python", "engine"]),
        ("scheduler", {"CONTRACTFORGE__PRELOAD": "none"}, []),
        ("scheduler", {"CONTRACTFORGE__PRELOAD": "off"}, []),
        ("scheduler", {"CORE__EXECUTOR": "KubernetesExecutor"}, []),
        ("scheduler", {"SCHEDULER__MP_START_METHOD": "spawn"}, []),
        ("scheduler", {"is_task": True}, []),
        ("api-server", {}, []),
        ("dag-processor", {}, []),
        ("dags list", {}, []),
    ],
)
def test_only_a_process_that_forks_tasks_preloads(loaded_in, command, circumstances, expected):
    assert loaded_in(command, **circumstances) == expected


def test_a_failed_import_does_not_cost_the_pages(loaded_in, monkeypatch):
    monkeypatch.setattr(task_imports, "import_embedded_engine", lambda: __import__("no_such_module"))
    assert loaded_in("scheduler") == ["python"]


def test_a_celery_worker_has_numpy_already_and_so_preloads_the_engine(loaded_in, monkeypatch):
    imported = loaded_in("celery worker", has_numpy=True)
    monkeypatch.setitem(sys.modules, "numpy", object())
    runpy.run_module("contractforge_provider.preload_on_import")
    assert imported == ["python", "engine"]


def test_the_plugin_has_no_listener():
    """With one, Airflow would refuse every DAG that uses `end_from_trigger`."""
    from contractforge_provider.ui.plugin import ContractForgePlugin

    assert not ContractForgePlugin.listeners
