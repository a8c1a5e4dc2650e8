"""What a small load costs in a Spark catalog, and that its evidence is the same by either way of writing it."""

from datetime import UTC, date, datetime

import pytest

from contractforge import ingest
from contractforge.backends.databricks.backend import DatabricksCluster
from contractforge.contracts.names import TableName
from contractforge.ledger.predicates import matching
from contractforge.settings import Settings
from contractforge.sql.types import parse_schema
from contractforge.storage.base import Read, Transaction
from contractforge.storage.named import read_together
from contractforge.workspace import Workspace

pytestmark = pytest.mark.spark


def test_the_evidence_of_a_local_catalog_takes_no_spark_job_and_either_way_goes_on_from_the_other(
    spark, project, monkeypatch
):
    from contractforge.engines.spark.session import Spark

    def load(value):
        frame = spark.sql(f"SELECT 1 AS id, '{value}' AS v")
        before = spark._jsc.sc().dagScheduler().nextJobId()
        result = ingest(frame, target_schema="cost", target_table="t", mode="upsert", merge_keys="id")
        assert (result.rows_written, result.warnings) == (1, [])
        return spark._jsc.sc().dagScheduler().nextJobId() - before

    def checkpoints():
        kept = spark._jsc.getPersistentRDDs().items()
        return {number for number, rdd in kept if rdd.isCheckpointed()}

    earlier = checkpoints()
    load("a")
    assert load("b") <= 30
    assert checkpoints() <= earlier
    with monkeypatch.context() as as_through_spark_connect:
        as_through_spark_connect.setattr(Spark, "has_local_driver", False)
        load("c")
    assert not spark.catalog.listTables("contractforge_scratch", "cf_*")
    killed_vacuum = "'delta.deletedFileRetentionDuration' = 'interval 0 hours', 'contractforge.retentionToRestore' = "
    spark.sql(f"ALTER TABLE cost.t SET TBLPROPERTIES ({killed_vacuum}'interval 9 days')")
    load("d")
    assert (
        dict(spark.sql("SHOW TBLPROPERTIES cost.t").collect())["delta.deletedFileRetentionDuration"]
        == "interval 9 days"
    )
    runs = spark.sql("SELECT sequence, status FROM ops.ctrl_ingestion_runs WHERE target_table = 'main.cost.t'")
    assert sorted(map(tuple, runs.collect())) == [(number, "SUCCESS") for number in (1, 2, 3, 4)]
    assert [tuple(row) for row in spark.table("cost.t").select("id", "v").collect()] == [(1, "d")]


def test_unlike_tables_are_read_in_one_statement_and_a_transaction_is_found_without_a_write(spark, project):
    moment = datetime(2026, 1, 2, 3, 4, 5, 678901, UTC)
    contents = {
        "n bigint, text string, at timestamp": [{"n": 1, "text": "it's", "at": moment}, {"n": 2, "text": None}],
        "text boolean, n string, day date, other string": [{"text": True, "n": "7", "day": date(2026, 1, 1)}],
    }
    with Workspace(project.root, Settings("spark", "catalog:"), spark) as workspace:
        tables = []
        for number, (columns, rows) in enumerate(contents.items()):
            tables.append(
                workspace.store.create(TableName("main", "together", f"t{number}"), parse_schema(columns), {})
            )
            tables[-1].append_rows(rows)
        first, second = tables
        reads = [(first, Read(matching(), ("n",))), (second, Read(matching())), (first, Read(matching(n=3)))]
        assert read_together([*reads, (first, Read(matching(text="it's"), limit=1))]) == [
            [{"n": 2, "text": None, "at": None}],
            [{"text": True, "n": "7", "day": date(2026, 1, 1), "other": None}],
            [],
            [{"n": 1, "text": "it's", "at": moment}],
        ]
        once, engine = Transaction("probe", 1), workspace.load_engine
        assert not engine.has_landed(second, once)
        second.append_rows([{"n": "8"}], once)
        assert engine.has_landed(second, once)
        assert len(second.read_rows(matching())) == 2
    with Workspace(project.root, Settings("spark", "catalog:"), spark, backend=DatabricksCluster) as workspace:
        landed = [workspace.load_engine.has_landed(second, Transaction("probe", version)) for version in (1, 2)]
        assert (landed, len(second.read_rows(matching()))) == ([True, False], 2)


def test_a_table_in_a_catalog_has_columns_renamed_and_dropped_and_keeps_pii_out_of_its_statistics(spark, project):
    def load(row, **contract):
        ingest(spark.sql(f"SELECT {row}"), target_schema="renamed", target_table="t", **contract)

    notes = {"columns": {"mail": {"description": "Theirs.", "pii": {"type": "email"}}}}
    load("1 AS id, 'a' AS mail, 'x' AS fax", annotations=notes)
    columns = {"key": {"type": "int", "renamed_from": "id"}, "email": {"type": "string", "renamed_from": "mail"}}
    load("2 AS key, 'b' AS email", columns=columns, drop_columns="fax")
    assert sorted(map(tuple, spark.table("renamed.t").collect())) == [(1, "a"), (2, "b")]
    assert [(c.name, c.description) for c in spark.catalog.listColumns("renamed.t")] == [
        ("key", None),
        ("email", "Theirs."),
    ]
    assert dict(spark.sql("SHOW TBLPROPERTIES renamed.t").collect())["delta.dataSkippingStatsColumns"] == "`key`"
