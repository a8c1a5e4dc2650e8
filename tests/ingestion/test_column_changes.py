"""renamed_from and drop_columns beside the other features, on the embedded engine."""

import json
from unittest import mock

import pytest

from contractforge.context import RunContext
from contractforge.contracts.loading import Loader
from contractforge.errors import UsageError
from contractforge.steps import ingest
from contractforge.steps.quarantine_sample import quarantine_sample
from tests.projects import outcomes
from tests.steps_on import back_to, bundle, replayed, workspace
from tests.windows.feed import daily, events, labels

RENAMED = {"columns": {"id": "bigint", "w": {"type": "string", "renamed_from": "v"}}}
AFRESH = RunContext(full_refresh=True)
UPSERT = {"mode": "upsert", "merge_keys": "id"}


def declared(**columns):
    """Each column is a bigint, with the name that it had, or None."""
    return {"columns": {n: {"type": "bigint", "renamed_from": old or []} for n, old in columns.items()}}


def rejecting(column):
    return {"on_quality_fail": "quarantine", "quality_rules": {"accepted_values": {column: ["a", "b"]}}}


def changes(lab):
    rows = lab.evidence("schema_changes", "change_type", "previous_name", "column_name", "applied")
    return [row[:3] for row in rows if row[3]]


@pytest.mark.parametrize(
    ("contract", "counts"),
    [
        ({"mode": "append", "watermark_columns": "id"}, {"already_loaded": 1}),
        ({"mode": "overwrite"}, {"inserted": 2}),
        ({"mode": "replace", "replace_by": "id"}, {"inserted": 2}),
        ({"mode": "hash_diff_upsert", "merge_keys": "id", "schema_policy": "strict"}, {"unchanged": 2}),
        ({"mode": "historical", "merge_keys": "id"}, {"unchanged": 2}),
        ({"mode": "snapshot_reconcile_soft_delete", "merge_keys": "id"}, {"unchanged": 2}),
    ],
    ids=lambda each: each.get("mode", ""),
)
def test_a_rename_alone_changes_no_row_and_is_made_once(embedded, contract, counts):
    def load(name, **more):
        source = embedded.source([{"id": 1, name: "a"}, {"id": 2, name: "b"}]) | {"read": {"source_complete": True}}
        return embedded.load(source, **contract, **more)

    load("v")
    before = [{"w" if name == "v" else name: value for name, value in row.items()} for row in embedded.rows()]
    dry = load("w", dry_run=True, **RENAMED)
    assert (dry.alterations, "v" in embedded.types()) == (["would rename v to w"], True)
    for _ in range(2):
        result = load("w", **RENAMED)
        assert (embedded.rows(), result.warnings) == (before, [])
        assert outcomes(result) in (counts, {"unchanged": 2})
    assert changes(embedded) == [("rename_column", "v", "w")]


def test_a_source_with_the_old_name_needs_a_mapping_and_a_dropped_column_is_left_out(embedded):
    embedded.load([{"id": 1, "v": "a", "secret": "x"}])
    embedded.refuses([{"id": 2, "v": "b"}], r"still have v; add column_mapping: \{v: w\}", **RENAMED)
    embedded.refuses([{"id": 2, "v": "b", "w": "c"}], "still have v; put v in drop_columns", **RENAMED)
    derived = {"drop_columns": ["v", "secret"], "transform": {"derive": {"w": "concat(v, secret)"}}}
    for key in (2, 3):
        embedded.load([{"id": key, "v": "b", "secret": "y"}], **RENAMED, **derived)
    assert embedded.rows() == [{"id": 1, "w": "a"}, {"id": 2, "w": "by"}, {"id": 3, "w": "by"}]


def test_a_chain_moves_each_column_one_step_and_a_swap_is_refused(embedded):
    embedded.load([{"a": 1, "b": 2}])
    embedded.refuses([{"a": 1, "b": 2}], "this swaps names", **declared(a="b", b="a"))
    for _ in range(2):
        embedded.load([{"a": 7, "b": 8, "c": 9}], **declared(a=None, b="a", c="b"))
    assert embedded.rows("a", "b", "c") == [(7, 8, 9), (7, 8, 9), (None, 1, 2)]
    # A table that missed a rename takes the later one, and a name may change its case alone.
    embedded.load([{"A": 0, "b": 0, "e": 0}], **declared(A="a", b=None, e=["d", "c"]))
    assert embedded.rows("A", "b", "e") == [(0, 0, 0), (7, 8, 9), (7, 8, 9), (None, 1, 2)]


def test_two_columns_become_one_unless_a_value_would_be_lost(embedded):
    embedded.load([{"id": 1, "v": "old"}, {"id": 2, "v": "same"}], **UPSERT)
    embedded.load([{"id": 2, "w": "other"}, {"id": 3, "w": "new"}], **UPSERT)
    embedded.refuses([{"id": 3, "w": "new"}], "has both v and w, and they differ in 1 row", **UPSERT, **RENAMED)
    both = embedded.load([{"id": 2, "w": "same"}], **UPSERT)
    embedded.load([{"id": 3, "w": "new"}], **UPSERT, **RENAMED)
    assert embedded.rows() == [{"id": 1, "w": "old"}, {"id": 2, "w": "same"}, {"id": 3, "w": "new"}]
    back_to(embedded, both)
    assert embedded.rows("v", "w") == [("old", None), ("same", "same"), (None, "new")]


@pytest.mark.parametrize(
    ("contract", "message"),
    [
        ({"drop_columns": "id", **UPSERT}, "id can't be dropped while it is in the table's key"),
        ({"drop_columns": "id", "watermark_columns": "id"}, "id can't be dropped while"),
        ({"drop_columns": "v", "quality_rules": {"not_null": "v"}}, "has no column 'v'"),
        ({"drop_columns": "row_hash", **UPSERT, "mode": "hash_diff_upsert"}, "technical column"),
        ({"drop_columns": "day"}, "the table is partitioned by it"),
        ({"drop_columns": ["id", "v", "day"]}, "partitioned by it"),
        (declared(a="id", b="id"), "a is renamed from id too"),
    ],
)
def test_what_cannot_be_renamed_or_dropped_is_refused(embedded, contract, message):
    rows = [{"id": 1, "v": "a", "day": 1}]
    embedded.load(rows, extensions={"databricks": {"partition_columns": "day"}})
    embedded.refuses(rows, message, **contract)


def test_only_a_full_refresh_drops_every_column(embedded):
    embedded.load([{"id": 1}])
    embedded.refuses([{"n": 1}], "would drop every column", drop_columns="id")
    embedded.refuses([{"n": 1}], "drop_columns: this leaves no column", drop_columns="n")
    ingest.ingest(bundle(embedded, source=embedded.source([{"n": 2}]), **declared(n=None)), workspace(embedded), AFRESH)
    assert embedded.rows() == [{"n": 2}]


def test_a_misspelt_name_warns(embedded):
    embedded.load([{"id": 1, "amount": 5, "note": "a"}])
    result = embedded.load([{"id": 2, "total": 6}], **declared(id=None, total="amuont"), drop_columns="noet")
    assert (
        "no amuont, so total is a new column, and null in the stored rows. Did you mean 'amount'?" in result.warnings[0]
    )
    assert "the table has no noet. Did you mean 'note'?" in result.warnings[1]


def test_a_full_refresh_drops_what_is_not_declared_and_a_returning_name_is_a_new_column(embedded):
    embedded.load([{"id": 1, "v": "a", "x": "gone"}])
    embedded.load([{"id": 2, "v": "b"}], drop_columns="x")
    embedded.load([{"id": 3, "v": "c", "x": "new"}])
    assert embedded.rows("id", "x") == [(1, None), (2, None), (3, "new")]
    source = embedded.source([{"id": 4, "w": "d"}])
    ingest.ingest(bundle(embedded, source=source, **RENAMED), workspace(embedded), AFRESH)
    assert embedded.rows() == [{"id": 4, "w": "d"}]


def test_an_append_still_tells_new_rows_at_a_renamed_watermark_from_loaded_and_rejected_ones(embedded):
    rows = [{"at": 1, "v": "a"}, {"at": 1, "v": "bad"}]
    embedded.load(rows, watermark_columns="at", **rejecting("v"))
    columns = {"seen": {"type": "bigint", "renamed_from": "at"}, "w": RENAMED["columns"]["w"]}
    contract = {"columns": columns, "column_mapping": {"at": "seen", "v": "w"}, "watermark_columns": "seen"}
    rows.append({"at": 1, "v": "b"})
    assert outcomes(embedded.load(rows, **contract, **rejecting("w"))) == {"already_loaded": 2, "inserted": 1}
    assert outcomes(embedded.load(rows, **contract, **rejecting("w"))) == {"already_loaded": 3}
    assert (embedded.rows("seen", "w"), len(embedded.evidence("quarantine"))) == ([(1, "a"), (1, "b")], 1)


def test_a_deleted_key_stays_deleted_under_a_renamed_key_and_sequence(embedded):
    embedded.load([{"id": 1, "n": 1}, {"id": 2, "n": 1}], **UPSERT, sequence_by="n", delete_when="n = 5")
    embedded.load([{"id": 1, "n": 5}], **UPSERT, sequence_by="n", delete_when="n = 5")
    contract = {"mode": "upsert", "merge_keys": "key", "sequence_by": "seq", "delete_when": "seq = 5"}
    result = embedded.load([{"key": 1, "seq": 3}, {"key": 2, "seq": 0}], **contract, **declared(key="id", seq="n"))
    assert (outcomes(result), embedded.rows()) == ({"late_ignored": 2}, [{"key": 2, "seq": 1}])


def test_the_loaded_windows_follow_their_column(embedded):
    embedded.load(events(1, 2, 3), **daily(end="2025-01-03"))
    columns = {"id": "bigint", "seen": {"type": "timestamp", "renamed_from": "at"}, "v": "string"}
    for end, loaded in (("2025-01-03", []), ("2025-01-04", ["03"]), ("2025-01-05", ["04"])):
        contract = daily(end=end, column="seen") | {"columns": columns, "column_mapping": {"at": "seen"}}
        assert labels(embedded.load(events(1, 2, 3, 4), **contract)) == loaded
    assert [(key, seen.day) for key, seen in embedded.rows("id", "seen")] == [(1, 1), (2, 2), (3, 3), (4, 4)]


def test_rows_that_were_rejected_under_old_names_replay_under_the_new_ones(embedded):
    embedded.load([{"id": key, "v": "a", "x": 1} for key in (1, 2)], **UPSERT)
    embedded.load([{"id": key, "v": "bad", "x": 2} for key in (1, 2, 3)], **UPSERT, **rejecting("v"))
    columns = {"key": {"type": "bigint", "renamed_from": "id"}, "w": RENAMED["columns"]["w"]}
    contract = {"mode": "upsert", "merge_keys": "key", "columns": columns, "drop_columns": "x"}
    with pytest.raises(UsageError, match="run it before a replay"):
        replayed(embedded, **contract)
    embedded.load([{"key": 2, "w": "b"}], **contract)
    # The evidence has the renames, so the contract needn't keep them, and a name that returns gets no old value.
    contract = {"mode": "upsert", "merge_keys": "key"}
    embedded.load([{"key": 4, "w": "b", "x": 9}], **contract)
    assert outcomes(replayed(embedded, **contract)) == {"updated": 1, "late_ignored": 1, "inserted": 1}
    assert embedded.rows("key", "w", "x") == [(1, "bad", None), (2, "b", None), (3, "bad", None), (4, "b", 9)]


def test_a_slice_that_is_replaced_under_its_new_name_makes_its_rejected_rows_obsolete(embedded):
    rows = [{"id": day, "v": value} for day in (1, 2) for value in ("a", "bad")]
    embedded.load(rows, mode="replace", replace_by="id", **rejecting("v"))
    columns = {"day": {"type": "bigint", "renamed_from": "id"}, "v": "string"}
    contract = {"mode": "replace", "replace_by": "day", "columns": columns}
    embedded.load([{"day": 1, "v": "b"}], **contract)
    replayed(embedded, **contract)
    assert embedded.rows("day", "v") == [(1, "b"), (2, "a"), (2, "bad")]


def test_listed_statistics_follow_at_once_and_a_sample_hides_a_column_that_has_gone(embedded):
    def listing(names):
        return {"extensions": {"databricks": {"delta_properties": {"delta.dataSkippingStatsColumns": names}}}}

    first = embedded.load([{"id": 1, "v": "bad", "x": "Zelda"}], **listing("id,v"), **rejecting("v"))
    embedded.load([{"id": 2, "w": "a"}], **listing("id,w"), **RENAMED, drop_columns="x")
    assert embedded.delta().metadata().configuration["delta.dataSkippingStatsColumns"] == "id,w"
    [row] = quarantine_sample(bundle(embedded), workspace(embedded), first.run_id, Loader(embedded.folder), 5)
    assert row["cells"] == {"id": "1", "v": None, "x": None}


def test_another_bundle_of_the_table_keeps_its_watermark_and_cannot_bring_the_old_name_back(project):
    def write(stem, keys, extra):
        project.write(f"{stem}.csv", "id,v\n" + "".join(f"{key},{stem}\n" for key in keys))
        source = f"{{type: csv, path: {stem}.csv, options: {{header: true, inferSchema: true}}}}"
        project.write(f"{stem}.ingestion.yaml", f"source: {source}\ntarget: {{schema: s, table: t}}\n{extra}")

    project.write("project.yaml", "name: shop\n")
    write("a", [1], "watermark_columns: id")
    write("b", [5], "watermark_columns: id")
    project.cli("run")
    mapped = "watermark_columns: key\ncolumn_mapping: {id: key}\n"
    write("a", [1], mapped + "columns: {key: {type: int, renamed_from: id}, v: string}")
    project.cli("run", "a")
    assert "the bundle a has renamed id to key" in project.cli("run", "b", status=1).output
    write("b", [5, 6], mapped)
    project.cli("run", "b")
    assert project.rows("key", "v") == [(1, "a"), (5, "b"), (6, "b")]


KILLS = {
    "contractforge.ingestion.layout.prepare_properties": "v",
    "contractforge.ledger.commit_logs.DeltaLog.commit": "v",
    "contractforge.ledger.journal.Journal._publish": "w",
    "contractforge.ingestion.writer.settle_properties": "w",
}
"""Where a load dies, and the name that the column has then."""


def column_notes(lab):
    delta = lab.delta()
    comments = {f.name: f.metadata["comment"] for f in delta.schema().fields if "comment" in f.metadata}
    return comments, json.loads(delta.metadata().configuration["contractforge.tags"])


@pytest.mark.parametrize("place", KILLS)
def test_a_comment_tags_and_the_lack_of_statistics_follow_a_column_through_a_kill_and_a_restore(embedded, place):
    notes = {"columns": {"v": {"description": "Who.", "pii": {"type": "name"}, "tags": {"team": "crm"}}}}
    first = embedded.load([{"id": 1, "v": "Zelda"}], watermark_columns="id", annotations=notes)
    comments, tags = column_notes(embedded)

    def rename():
        return embedded.load([{"id": 2, "w": "Zora"}], watermark_columns="id", run_key="k", **RENAMED)

    with mock.patch(place, side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        rename()
    labels = workspace(embedded).catalog.labels(bundle(embedded).target).values
    assert {label.column for label in labels} == set(embedded.types()) - {"id"} == {KILLS[place]}
    rename()
    assert embedded.rows() == [{"id": 1, "w": "Zelda"}, {"id": 2, "w": "Zora"}]
    assert column_notes(embedded) == ({"w": "Who."}, tags | {"columns": {"w": tags["columns"]["v"]}})
    assert changes(embedded) == [("rename_column", "v", "w")]

    restored = back_to(embedded, first)
    assert (restored.alterations, restored.rows_lost, restored.rows_returning) == (["w is called v again"], 1, 0)
    assert (embedded.rows(), column_notes(embedded)) == ([{"id": 1, "v": "Zelda"}], (comments, tags))
    rename()
    assert embedded.rows("w") == [("Zelda",), ("Zora",)]
    log = "".join(path.read_text() for path in embedded.path().glob("_delta_log/*.json"))
    assert ("Zelda" in log, "Zora" in log) == (False, False)
