"""What runs a submitted task. Each runner takes the run, and returns its error or None."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from contractforge.settings import Settings
from contractforge.steps.on_cluster import carry_out
from contractforge.workspace import Workspace


class InProcess:
    """For tests about governance or retries: the staged load, on the embedded engine, without installing anything."""

    def __init__(self, stand_in):
        self._warehouse = stand_in.warehouse

    def __call__(self, run):
        def workspace(root, scratch):
            return Workspace(root, Settings("embedded", self._warehouse))

        return carry_out(Path(run.parameters[0]), workspace).error_message


def _closure(requirements, found):
    for requirement in map(Requirement, requirements):
        for extra in ("", *requirement.extras):
            if (key := (requirement.name.lower(), extra)) not in found:
                found[key] = installed = metadata.distribution(requirement.name)
                assert requirement.specifier.contains(installed.version, prereleases=True)
                needs = [Requirement(each) for each in installed.requires or ()]
                _closure(
                    [str(n).split(";")[0] for n in needs if not n.marker or n.marker.evaluate({"extra": extra})], found
                )
    return found


class Cluster:
    """Installs the staged wheel, and runs it through Spark Connect in a Python with only the runtime besides."""

    def __init__(self, stand_in, spark, folder):
        self._stand_in, self._spark, self._folder = stand_in, spark, folder
        self.secrets = {}
        self.dies_after = None
        """The start of a statement, after which the next job's driver is killed."""
        self.forget()

    def forget(self):
        for database in self._spark.catalog.listDatabases():
            if database.name != "default":
                self._spark.sql(f"DROP DATABASE `{database.name}` CASCADE")

    def _installed(self, wheel):
        if not (site := self._folder / Path(wheel).stem).exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--no-compile"]
            subprocess.run([*pip, "--target", site, wheel], check=True, capture_output=True)
            [own] = metadata.distributions(path=[str(site)])
            for each in _closure([*own.requires, "pyspark[connect]"], {}).values():
                for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
                    if not (site / top).exists():
                        (site / top).symlink_to(each.locate_file(top))
        return site

    def _show_tables_to_spark(self):
        for schema in (name.split(".")[1] for name in self._stand_in.metastore.schemas):
            folder = self._stand_in.warehouse / "main" / schema
            self._spark.sql(f"CREATE DATABASE IF NOT EXISTS {schema} LOCATION '{folder}'")
            known = {row.tableName for row in self._spark.sql(f"SHOW TABLES IN {schema}").collect()}
            for table in folder.glob("*"):
                if table.name not in known:
                    self._spark.sql(f"CREATE TABLE {schema}.{table.name} USING DELTA LOCATION '{table}'")

    def __call__(self, run):
        self._show_tables_to_spark()
        protected = [name.split(".")[2] for name, rules in self._stand_in.metastore.protections.items() if rules]
        task = {"site": str(self._installed(run.wheel)), "secrets": self.secrets, "protected": protected}
        task |= {
            "serverless": "environment_key" in run.task,
            "dies_after": self.dies_after,
            **run.task["python_wheel_task"],
        }
        self.dies_after = None
        environment = {
            "SPARK_REMOTE": f"sc://127.0.0.1:{self._spark.conf.get('spark.connect.grpc.binding.port')}",
            "DATABRICKS_RUNTIME_VERSION": "client.4.0" if task["serverless"] else "17.3",
            "HOME": os.fspath(self._folder),
        }
        command = [sys.executable, "-I", "-S", Path(__file__).with_name("driver.py"), json.dumps(task), *run.parameters]
        done = subprocess.run(command, env=environment, cwd=self._folder, capture_output=True, text=True)
        run.logs = done.stdout + done.stderr
        return (done.stderr.strip().splitlines() or ["The driver was lost"])[-1] if done.returncode else None
