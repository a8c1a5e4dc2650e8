"""The process that starts a Spark session, as a load would. It reads a request, and prints each finding as JSON."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from contractforge.backends.base import SparkBackend
from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import unpacked
from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.doctor.deadline import within
from contractforge.doctor.findings import Check, Finding, Status, listed
from contractforge.doctor.set_up import Options, SetUp
from contractforge.doctor.sources import AREA, DistinctSource, check_sources
from contractforge.doctor.spark_request import CATALOG, DELTA, SESSION, STAGING, Request, SourceTable
from contractforge.doctor.tables import check_features
from contractforge.engines.spark.failures import spark_errors
from contractforge.engines.spark.hadoop import hadoop_options, hadoop_path
from contractforge.engines.spark.session import Spark
from contractforge.errors import ContractForgeError, UsageError
from contractforge.redaction import Secrets
from contractforge.settings import Settings
from contractforge.sql import statements
from contractforge.storage.locations import Location, Remote, locate
from contractforge.workspace import Workspace

_START_REMEDY = "check spark_master and spark_conf; on a closed network, set spark_repository or spark_jars"
_CONNECT_REMEDY = "check spark_remote, and that this machine can reach the server"
_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_DELTA_REMEDY = (
    f"start Spark with the jars of a Delta that fits it, spark.sql.extensions={_EXTENSION} and "
    "spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog"
)


def _start(spark: Spark, settings: Settings, seconds: float) -> Finding | str:
    def version() -> str:
        with spark_errors():
            return spark.session.version

    try:
        found = within(seconds, version) if settings.spark_remote else version()
    except UsageError as error:
        return SESSION.failed(str(error).partition("; its output is above")[0], _START_REMEDY)
    if int(found.partition(".")[0]) < 4:
        return SESSION.failed(f"the session is Spark {found}", "use Spark 4 or later")
    return (
        f"Spark Connect answers, with Spark {found}" if settings.spark_remote else f"a session of Spark {found} starts"
    )


def _change(spark: Spark, table: str) -> None:
    """Run a DELETE. Creating a table needs only Delta's jars; changing one also needs its extension and catalog."""
    try:
        spark.sql(f"DELETE FROM {table} WHERE id < 0")
    except ContractForgeError as error:
        raise UsageError(f"Spark created a Delta table, but can't change it: {error}") from None


def _failure_if_not_visible(check: Check, probe: Location) -> Finding | None:
    if probe.objects() if isinstance(probe, Remote) else list(probe.glob("*.parquet")):
        return None
    return check.failed(
        f"Spark wrote files that this machine doesn't see. Remove {probe} on Spark's machines",
        "mount the folder at the same path for the task, the driver and the executors, or use an object store",
    )


def _staging(spark: Spark, probe: Location) -> Finding | str:
    with spark_errors():
        spark.session.range(1, numPartitions=1).write.options(**hadoop_options(probe)).parquet(hadoop_path(probe))
    return _failure_if_not_visible(STAGING, probe) or "this machine sees what Spark wrote there"


def _delta_in_a_folder(spark: Spark, probe: Location | None) -> Finding | str:
    if probe is None:
        return DELTA.not_checked("it depends on writing in the warehouse, which is not ok")
    with spark_errors():
        spark.session.range(1, numPartitions=1).write.format("delta").save(hadoop_path(probe))
    if unshared := _failure_if_not_visible(DELTA, probe):
        return unshared
    _change(spark, f"delta.{statements.name(hadoop_path(probe))}")
    return "Spark wrote a table in the warehouse"


def _delta_in_a_catalog(spark: Spark) -> str:
    """Create a probe table in the loads' scratch schema or, if that is missing, in a temporary schema."""
    name = f"doctor_{new_id()}"
    table = spark.catalog_name(TableName(INTERNAL_CATALOG, "scratch", name))
    with spark_errors(), ExitStack() as cleanup:
        if not spark.session.catalog.databaseExists(table.quoted_schema):
            table = spark.catalog_name(TableName(INTERNAL_CATALOG, name, name))
            cleanup.callback(spark.sql, f"DROP SCHEMA IF EXISTS {table.quoted.rpartition('.')[0]} CASCADE")
            spark.sql(f"CREATE SCHEMA {table.quoted.rpartition('.')[0]}")
        else:
            cleanup.callback(spark.sql, f"DROP TABLE IF EXISTS {table.quoted}")
        spark.sql(f"CREATE TABLE {table.quoted} USING delta AS SELECT 1 AS id")
        _change(spark, table.quoted)
    return f"Spark created and dropped a table in the catalog {table.catalog}"


def _catalog(spark: Spark, set_up: SetUp) -> Finding | str:
    names = [name for bundle in set_up.bundles for name in (bundle.target, TableName(*bundle.evidence_home, "any"))]
    catalogs = sorted({spark.catalog_name(name).catalog for name in names or [TableName("main", "any", "any")]})
    with spark_errors():
        is_in_memory = spark.session.conf.get("spark.sql.catalogImplementation") == "in-memory"
        class_name = spark.session.conf.get("spark.sql.catalog.spark_catalog", None) or ""
    if is_in_memory and "spark_catalog" in catalogs and class_name.endswith(".DeltaCatalog"):
        return CATALOG.warning(
            "spark_catalog is kept in memory, so its tables are forgotten when Spark stops",
            "give Spark a metastore, or use a folder as the warehouse",
        )
    return f"Spark has {listed(catalogs)}"


def _table(workspace: Workspace, table: SourceTable) -> Finding | str:
    return "exists" if workspace.store.open(table.name) else table.if_absent


def _check(request: Request, cleanup: ExitStack, stopping: threading.Event) -> Iterator[Finding]:
    """Run the checks, up to a failure that the rest depend on. The parent process reports the rest as skipped."""
    root, settings = Path(request.root), Settings(**request.settings)
    bundles = {content["stem"]: unpacked(content, root) for content in request.bundles}
    workspace = Workspace(root, settings)
    workspace.expect(bundle.ingestion.source for bundle in bundles.values())
    secrets = Secrets(lambda scope, key: request.secrets.get(f"{scope}/{key}"))
    set_up = SetUp(
        workspace,
        Options(for_access=request.for_access, timeout_seconds=request.timeout_seconds),
        list(bundles.values()),
    )
    assert isinstance(workspace.backend, SparkBackend)
    spark = workspace.backend.spark
    start = partial(_start, spark, settings, request.timeout_seconds)
    yield (session := SESSION.run(start, _CONNECT_REMEDY if settings.spark_remote else _START_REMEDY))
    if session.status is Status.FAILED:
        return
    cleanup.callback(_stop, spark)
    # From here on, SIGTERM lets the current check finish: Spark would go on writing a probe that was just dropped.
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    if request.staging_probe:
        staging = partial(_staging, spark, locate(request.staging_probe, root, settings.store_options))
        yield STAGING.run(staging, "let the driver and the executors write in spark_staging")
    if workspace.folder:
        probe = locate(request.probe, root, settings.store_options) if request.probe else None
        remedy = f"{_DELTA_REMEDY}, and let the driver and the executors write in the warehouse"
        yield DELTA.run(partial(_delta_in_a_folder, spark, probe), remedy)
    else:
        remedy = f"{_DELTA_REMEDY}, and let this user create schemas and tables"
        yield (delta := DELTA.run(partial(_delta_in_a_catalog, spark), remedy))
        if delta.status is Status.FAILED:
            return
        yield CATALOG.run(partial(_catalog, spark, set_up), "add the catalog to Spark, or map it in the environment")
        if set_up.loading:
            yield check_features(set_up)
    for table in request.tables:
        yield Check(AREA, str(table.name)).run(partial(_table, workspace, table), "let this user read the table")
    for source in request.sources:
        options = replace(set_up.options, context=RunContext(parameters=source.parameters, secrets=secrets))
        asked = DistinctSource(bundles[source.stem], source.check)
        yield from check_sources(replace(set_up, options=options), [asked], workspace.load_engine)


def _stop(spark: Spark) -> None:
    """On Spark Connect, this ends only the session that this process opened."""
    with suppress(ContractForgeError), spark_errors():
        spark.session.stop()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request, stopping = TypeAdapter(Request).validate_json(sys.stdin.buffer.read()), threading.Event()
    with ExitStack() as cleanup:
        for finding in _check(request, cleanup, stopping):
            print(f"\n{json.dumps(asdict(finding))}", flush=True)
            if stopping.is_set():
                break


if __name__ == "__main__":
    main()
    os._exit(0)  # a Spark Connect client that got no answer would go on retrying as Python exits
