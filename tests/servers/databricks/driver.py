"""A job's Python process: the runtime's documented limits, and then the wheel's entry point."""

import json
import os
import re
import sys
import types
from importlib import metadata
from importlib.util import find_spec

SETTABLE = {
    "spark.sql.shuffle.partitions",
    "spark.sql.session.timeZone",
    "spark.sql.ansi.enabled",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.databricks.execution.timeout",
}


def limit_spark(task):
    from pyspark.errors import AnalysisException
    from pyspark.sql.connect.conf import RuntimeConf
    from pyspark.sql.connect.readwriter import DataFrameWriter
    from pyspark.sql.connect.session import SparkSession

    real_sql, real_set, real_save = SparkSession.sql, RuntimeConf.set, DataFrameWriter.save

    def sql(session, text):
        names_protected = any(f"`{table}`" in text for table in task["protected"])
        if names_protected and re.search("DESCRIBE HISTORY|VERSION AS OF", text):
            raise AnalysisException("[ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED] Time travel is not supported.")
        done = real_sql(session, text)
        if task["dies_after"] and text.startswith(task["dies_after"]):
            os._exit(137)
        return done

    def set_conf(conf, key, value):
        if task["serverless"] and key not in SETTABLE:
            raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available.")
        real_set(conf, key, value)

    def save(writer, *arguments, **named):
        assert writer._write.source != "delta", "a table of Unity Catalog can't be written by its path"
        real_save(writer, *arguments, **named)

    SparkSession.sql, RuntimeConf.set, DataFrameWriter.save = sql, set_conf, save


def main():
    task = json.loads(sys.argv.pop(1))
    sys.path.append(task["site"])
    assert not any(map(find_spec, ["airflow", "duckdb", "deltalake", "contractforge", "databricks"]))
    secrets = types.SimpleNamespace(get=lambda scope, key: task["secrets"][f"{scope}/{key}"])
    sys.modules["databricks.sdk.runtime"] = types.SimpleNamespace(dbutils=types.SimpleNamespace(secrets=secrets))
    limit_spark(task)
    [entry_point] = metadata.distribution(task["package_name"]).entry_points.select(name=task["entry_point"])
    entry_point.load()()


if __name__ == "__main__":
    main()
