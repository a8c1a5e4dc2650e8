"""Deletions in a history, and a table whose mode or key is edited."""

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from tests.conformance.test_history import HISTORY, SNAPSHOT, complete
from tests.projects import outcomes
from tests.steps_on import replayed

UPSERT = {"mode": "upsert", "merge_keys": "id"}
DELETING = {"mode": "historical", "merge_keys": "id", "scd2_apply_as_deletes": "op = 'D'"}


def changes(*listed):
    schema = pa.schema({"id": "int64", "email": "string", "op": "string"})
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in listed], schema)


@pytest.mark.fault(6)
def test_a_deletion_is_judged_only_by_the_rules_on_its_key(lab):
    rules = {
        "not_null": "email",
        "unique_key": "email",
        "accepted_values": {"op": ["I"]},
        "max_null_ratio": {"email": 0},
        "expressions": [
            {"name": "address", "expression": "email LIKE '%@%'", "severity": "abort"},
            {"name": "positive", "expression": "id > 0"},
        ],
    }
    columns = {"id": "bigint", "email": {"type": "string", "nullable": False}, "op": "string"}
    contract = DELETING | {"quality_rules": rules, "columns": columns, "on_quality_fail": "quarantine"}
    lab.load(changes((1, "a@x", "I"), (2, "b@x", "I")), **contract)
    result = lab.load(changes((1, None, "D"), (2, None, "D"), (None, None, "D"), (-1, None, "D")), **contract)
    assert outcomes(result) == {"deleted": 2, "quarantined": 2}
    [warning] = result.warnings
    assert warning.startswith("the load removes 2 of the table's 2 rows")
    assert lab.rows("id", "email", "is_current") == [(1, "a@x", False), (2, "b@x", False)]


@pytest.mark.fault(6)
def test_a_filter_that_drops_deletions_is_reported(embedded):
    result = embedded.load(changes((1, "a@x", "I"), (2, None, "D")), **DELETING, filter_expression="email LIKE '%x'")
    assert result.warnings == ["filter_expression drops 1 deletions, so their keys stay current; let them through"]


@pytest.mark.fault(7)
def test_a_history_takes_no_other_mode_until_it_is_discarded(lab):
    lab.load([{"id": 1, "v": "a"}], **HISTORY)
    for contract in (UPSERT, {"mode": "overwrite"}, UPSERT | {"full_refresh": True}):
        lab.refuses([{"id": 2, "v": "a"}], "the table is a history.*--discard-history", **contract)
    lab.load([{"id": 2, "v": "a"}], **UPSERT, full_refresh=True, discard_history=True)
    assert lab.rows() == [{"id": 2, "v": "a"}]


@pytest.mark.fault(7)
def test_a_history_can_be_reduced_to_its_current_rows(embedded):
    for value in "ab":
        embedded.load([{"id": 1, "v": value}], **HISTORY)
    current = {"type": "sql", "query": "SELECT id, v FROM s.t WHERE is_current"}
    embedded.load(current, mode="overwrite", full_refresh=True, discard_history=True)
    embedded.load([{"id": 2, "v": "c"}], **UPSERT)
    assert embedded.rows() == [{"id": 1, "v": "b"}, {"id": 2, "v": "c"}]


@pytest.mark.fault(7)
def test_a_row_that_another_writer_left_unmarked_becomes_current_unless_its_key_has_one(embedded):
    def add(key):
        write_deltalake(embedded.path(), pa.table({"id": [key], "v": ["theirs"]}), mode="append", schema_mode="merge")

    embedded.load([{"id": 1, "v": "a"}], **HISTORY)
    add(2)
    assert outcomes(embedded.load([{"id": 1, "v": "a"}], **HISTORY)) == {"unchanged": 1}
    assert embedded.rows("id", "is_current") == [(1, True), (2, True)]
    assert None not in dict(embedded.rows("id", "valid_from")).values()
    add(1)
    embedded.refuses([{"id": 3, "v": "a"}], "several current rows for 1 of its keys", **HISTORY)


@pytest.mark.fault(7)
def test_a_snapshots_flags_and_hashes_stay_right_under_an_upsert(embedded):
    embedded.load(complete(embedded, (1, "a"), (2, "b")), **SNAPSHOT)
    embedded.load(complete(embedded, (2, "b")), **SNAPSHOT)
    result = embedded.load(complete(embedded, (1, "a"), (2, "a"), (3, "a")), **UPSERT, schema_policy="strict")
    assert (outcomes(result), result.warnings) == ({"updated": 2, "inserted": 1}, [])
    assert (set(embedded.rows("is_active", "deleted_at")), len(set(embedded.rows("row_hash")))) == ({(True, None)}, 1)
    embedded.refuses(complete(embedded, (1, "a")), "the table is a snapshot.*run a full refresh$", **HISTORY)


@pytest.mark.parametrize("before", [None, UPSERT, SNAPSHOT], ids=["no table", "upsert", "snapshot"])
def test_a_full_refresh_needs_no_second_flag_until_there_is_a_history(embedded, before):
    if before:
        embedded.load(complete(embedded, (1, "a")), **before)
    embedded.load([{"id": 2, "v": "b"}], **HISTORY, full_refresh=True)
    assert embedded.rows("id", "v", "is_current") == [(2, "b", True)]
    embedded.refuses([{"id": 3, "v": "c"}], "would erase the history.*--discard-history", **HISTORY, full_refresh=True)


def test_an_adopted_history_without_every_technical_column_needs_the_flag(embedded):
    write_deltalake(embedded.path(), pa.table({"id": [1, 1], "v": ["a", "b"], "is_current": [False, True]}))
    embedded.refuses([{"id": 1, "v": "b"}], "would erase the history.*--discard-history", **HISTORY, full_refresh=True)


def test_a_new_column_in_the_key_doubles_no_row(embedded):
    embedded.load([{"id": 1}], **UPSERT)
    contract = UPSERT | {"merge_keys": ["id", "region"]}
    embedded.refuses([{"id": 1, "region": "eu"}], "the table's rows have no region", **contract)
    embedded.load([{"id": 1, "region": "eu"}], **contract, full_refresh=True)
    assert embedded.rows("id", "region") == [(1, "eu")]


def test_a_sources_own_is_active_is_not_taken_for_a_snapshots_when_no_file_is_new(embedded):
    embedded.file("in/a.jsonl", '{"id": 1, "is_active": false, "deleted_at": "then"}')
    source = {"type": "incremental_files", "path": "in", "format": "jsonl"}
    assert [embedded.load(source, mode="historical", merge_keys="id").rows_read for _ in range(2)] == [1, 0]
    assert embedded.rows("is_active", "deleted_at") == [(False, "then")]


def test_a_copy_of_a_history_is_plain_data_when_no_file_is_new(embedded):
    embedded.file("in/a.csv", "id,row_hash,valid_from,valid_to,is_current,changed_columns\n1,a,b,c,d,e\n")
    source = {"type": "incremental_files", "path": "in", "format": "csv", "options": {"header": True}}
    assert [embedded.load(source).rows_read for _ in range(2)] == [1, 0]


@pytest.mark.fault(6)
def test_a_replay_does_not_bring_back_a_key_that_was_deleted_while_it_was_quarantined(lab):
    contract = DELETING | {"quality_rules": {"not_null": "email"}, "on_quality_fail": "quarantine"}
    lab.load(changes((1, "a@x", "I"), (2, None, "I"), (3, None, "I")), **contract)
    deletions = changes((1, None, "D"), (2, None, "D"), (9, None, "D"))
    assert outcomes(lab.load(deletions, **contract)) == {"deleted": 1, "quarantined": 1, "unchanged": 1}
    replayed(lab, **DELETING)
    assert lab.rows("id", "is_current") == [(1, False), (3, True)]


@pytest.mark.fault(6)
def test_such_a_deletion_waits_through_a_replay_that_still_rejects_its_key(embedded):
    sequenced = DELETING | {"scd2_sequence_by": "n"}
    strict = sequenced | {"quality_rules": {"not_null": "email"}, "on_quality_fail": "quarantine"}
    embedded.load(changes((2, None, "I"), (2, None, "D")).append_column("n", [[1, 2]]), **strict)
    assert outcomes(replayed(embedded, **strict)) == {"quarantined": 2}
    replayed(embedded, **sequenced)
    assert embedded.rows("id", "is_current", "changed_columns") == [(2, False, "DELETE")]
