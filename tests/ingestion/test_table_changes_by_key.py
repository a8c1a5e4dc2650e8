"""`read.changes` in the keyed modes: the current rows always equal those of a first load."""

import random
import shutil

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from contractforge.engines.embedded.engine import EmbeddedEngine
from tests.followed_table import HASH_DIFF, HISTORY, SOFT, SOURCE, UPSERT, Followed, current
from tests.projects import outcomes
from tests.steps_on import back_to, maintained, replayed

QUARANTINING = {
    "on_quality_fail": "quarantine",
    "quality_rules": {"expressions": [{"name": "good", "expression": "v <> 'bad'"}]},
}
LATEST = {"transform": {"deduplicate": {"keys": ["id"], "order_by": "seq DESC"}}}
in_each_mode = pytest.mark.parametrize("contract", [UPSERT, HISTORY, SOFT], ids=lambda each: each["mode"])


@pytest.fixture
def source(embedded):
    return Followed(embedded).add((1, "a"), (2, "a"), (3, "a"))


def test_commits_that_change_no_row_lead_to_no_read_and_no_commit(embedded, source):
    contract = UPSERT | {"select_columns": ["id", "v"]}
    source.add((4, "a"))
    embedded.load(SOURCE, **contract)
    version = embedded.delta().version()
    for change in (
        lambda: None,
        lambda: source.delta.optimize.compact(),
        source.vacuum,
        source.add,
        lambda: source.add(*source.rows(), mode="overwrite"),
        lambda: source.delta.update({"seq": "7"}),
    ):
        change()
        result = embedded.load(SOURCE, **contract)
        assert (result.changes_note, result.rows_read) == ("no row has changed", 0)
    assert embedded.delta().version() == version
    source.vacuum().set("b", "id = 1")
    assert embedded.load(SOURCE, **contract).changes_note == "the rows of 1 changed key"


def test_a_dry_run_moves_nothing(embedded, source):
    embedded.load(SOURCE, **UPSERT)
    source.delete("id = 1")
    assert outcomes(embedded.load(SOURCE, **UPSERT, dry_run=True)) == {"deleted": 1}
    assert outcomes(embedded.load(SOURCE, **UPSERT)) == {"deleted": 1}


def test_each_doubt_leads_to_one_full_comparison_that_says_why(embedded, source):
    contract = UPSERT | {"filter_expression": "v <> '{{ parameter:hidden }}'", "parameters": {"hidden": "x"}}

    def reason():
        note = embedded.load(SOURCE, **contract).changes_note
        assert current(embedded) == [row[:2] for row in source.rows() if row[1] != contract["parameters"]["hidden"]]
        assert embedded.load(SOURCE, **contract).changes_note == "no row has changed"
        return note.removeprefix("all rows, because ")

    embedded.load(SOURCE, **contract)
    copy = shutil.copytree(source.path, embedded.folder / "copy")
    source.set("b", "id = 1")
    assert reason() == "the rows of 1 changed key"
    shutil.rmtree(source.path)
    shutil.copytree(copy, source.path)
    source.set("c", "id = 2")
    assert reason() == "the source was put back from a copy"
    source.delete("id = 3").remake()
    assert reason() == "the source was dropped and made again"
    contract["parameters"] = {"hidden": "c"}
    assert reason() == "a parameter has changed"
    embedded.delta().delete("id = 1")
    assert reason() == "the table has been changed since its last load, by a restore, an erasure or another writer"
    contract["mode"] = "hash_diff_upsert"
    assert reason() == "the contract has changed"
    contract |= UPSERT | {"parameters": {"hidden": "x"}}
    assert embedded.load(SOURCE, **contract, full_refresh=True).changes_note.endswith("this is a full refresh")


def test_a_restored_target_catches_up(embedded, source):
    first = embedded.load(SOURCE, **UPSERT)
    source.delete("id = 1")
    embedded.load(SOURCE, **UPSERT)
    back_to(embedded, first)
    assert "by a restore" in embedded.load(SOURCE, **UPSERT).changes_note
    assert current(embedded) == [(2, "a"), (3, "a")]


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"filter_expression": "year(current_date()) > id"}, "filter_expression depends on the clock"),
        ({"transform": {"derive": {"y": "year(now())"}}, "delete_when": "y < id"}, "derive.y depends on the clock"),
        ({"transform": {"derive": {"id": "id + 0 * year(now())"}}}, "derive.id depends on the clock"),
        ({"transform": {"deduplicate": {"keys": ["seq"], "order_by": "id DESC"}}}, "compares rows of different keys"),
        ({"transform": {"derive": {"loaded": "current_timestamp()"}}}, "the rows of 1 changed key"),
    ],
)
def test_what_makes_a_key_depend_on_more_than_its_rows_is_compared_in_full(embedded, source, keys, note):
    embedded.load(SOURCE, **UPSERT | keys)
    source.delete("id = 3")
    assert note in embedded.load(SOURCE, **UPSERT | keys).changes_note
    embedded.load(SOURCE, **UPSERT | keys, target_table="afresh")
    assert current(embedded) == current(embedded, table="main.s.afresh")


@pytest.mark.parametrize(
    ("over", "note", "counts"),
    [
        ("PARTITION BY v", "derive.n has a window function over rows of different keys", [(1, 4), (2, 4), (3, 4)]),
        ("PARTITION BY ID", "the rows of 1 changed key", [(1, 2), (2, 1), (3, 1)]),
    ],
)
def test_a_window_function_sees_the_rows_that_it_would_in_a_full_read(embedded, source, over, note, counts):
    contract = UPSERT | {"transform": LATEST["transform"] | {"derive": {"n": f"count(*) OVER ({over})"}}}
    embedded.load(SOURCE, **contract)
    assert embedded.load(SOURCE, **contract).changes_note == "no row has changed"
    source.add((1, "a", 1))
    assert note in embedded.load(SOURCE, **contract).changes_note
    assert current(embedded, "id", "n") == counts


@in_each_mode
def test_an_emptied_source_needs_allow_empty(embedded, source, contract):
    embedded.load(SOURCE, **contract)
    source.delete()
    embedded.refuses(SOURCE, "none of the table's 3 keys.*read.changes would empty.*allow_empty", **contract)
    embedded.load(SOURCE, **contract, allow_empty=True)
    assert current(embedded) == []


@in_each_mode
def test_a_lost_column_is_null_as_after_a_full_refresh(embedded, source, contract):
    embedded.load(SOURCE, **contract)
    write_deltalake(
        source.path, pa.table({"id": [1], "w": ["a"], "seq": [0]}), mode="overwrite", schema_mode="overwrite"
    )
    assert "the source no longer has v, so it is null." in embedded.load(SOURCE, **contract).warnings[0]
    assert current(embedded, "id", "v", "w") == [(1, None, "a")]


@in_each_mode
def test_a_rejected_row_keeps_its_key_and_one_without_a_key_is_quarantined_once(embedded, source, contract):
    contract = contract | QUARANTINING
    embedded.load(SOURCE, **contract)
    source.set("bad", "id IN (1, 2)").add((None, "x"))
    assert outcomes(embedded.load(SOURCE, **contract)) == {"quarantined": 3}
    source.add((None, "x")).delete("id = 2")
    assert embedded.load(SOURCE, **contract).rows_quarantined == 1
    source.remake()
    assert embedded.load(SOURCE, **contract).rows_already_loaded == 2
    assert current(embedded) == [(1, "a"), (3, "a")]

    replayed(embedded, source=SOURCE, **contract | {"quality_rules": {}})
    assert current(embedded) == [(1, "bad"), (3, "a")]
    maintained(embedded)
    source.set("b", "id = 3")
    assert embedded.load(SOURCE, **contract).changes_note == "the rows of 1 changed key"


def test_a_bad_key_holds_back_no_deletion(embedded):
    contract = SOFT | {"merge_keys": "v", "transform": {"cast": {"v": "int"}}, "on_bad_value": "quarantine"}
    source = Followed(embedded).add((1, "1"), (2, "2"))
    embedded.load(SOURCE, **contract)
    source.set("two", "id = 2")
    assert outcomes(embedded.load(SOURCE, **contract)) == {"quarantined": 1}
    assert current(embedded) == [(1, 1)]


def test_a_key_that_could_not_be_cast_for_a_while_is_no_obstacle(embedded):
    contract = UPSERT | {"merge_keys": "v", "transform": {"cast": {"v": "int"}}}
    source = Followed(embedded).add((1, "1"), (2, "2"))
    embedded.load(SOURCE, **contract)
    source.set("two", "id = 2")
    embedded.refuses(SOURCE, "not a valid int", **contract)
    source.set("3", "id = 2")
    assert outcomes(embedded.load(SOURCE, **contract)) == {"inserted": 1, "deleted": 1}


def test_the_elements_that_an_array_loses_are_deleted(embedded):
    shape = {"arrays": [{"path": "tags", "mode": "explode", "alias": "tag"}]}
    contract = UPSERT | {"merge_keys": ["n", "tag"], "shape": shape, "layer": "silver", "column_mapping": {"id": "n"}}
    write_deltalake(Followed(embedded).path, pa.table({"id": [1, 2], "tags": [["a", "b"], ["a"]]}))
    embedded.load(SOURCE, **contract)
    write_deltalake(Followed(embedded).path, pa.table({"id": [1, 2], "tags": [["c"], ["a"]]}), mode="overwrite")
    assert outcomes(embedded.load(SOURCE, **contract)) == {"inserted": 1, "deleted": 2}
    assert current(embedded, "n", "tag") == [(1, "c"), (2, "a")]


def test_the_current_rows_of_a_history_are_followed(embedded, source):
    of_history = SOURCE | {"table": "s.history"}
    contract = UPSERT | {"select_columns": ["id", "v", "is_current"], "filter_expression": "is_current"}
    for _ in range(2):
        embedded.load(SOURCE, **HISTORY, target_table="history")
        result = embedded.load(of_history, **contract)
        source.set("b", "id = 1").delete("id = 2")
    assert outcomes(result) == {"filtered": 2, "updated": 1, "deleted": 1}
    assert current(embedded) == [(1, "b"), (3, "a")]


def test_rules_about_a_whole_load_judge_the_table(embedded, source):
    contract = UPSERT | {"quality_rules": {"min_rows": 3, "max_drop_ratio": 0.1}}
    embedded.load(SOURCE, **contract)
    source.set("b", "id = 1")
    assert outcomes(embedded.load(SOURCE, **contract)) == {"updated": 1}
    source.delete("id = 1")
    embedded.refuses(SOURCE, "min_rows", **contract)


def test_the_tables_keys_are_not_checked_again_after_a_deletion(embedded, source, monkeypatch):
    embedded.load(SOURCE, **UPSERT)
    source.delete("id = 1")
    embedded.load(SOURCE, **UPSERT)
    source.set("b", "id = 2")
    checked, check = [], EmbeddedEngine.are_plainly_distinct
    monkeypatch.setattr(EmbeddedEngine, "are_plainly_distinct", lambda *given: checked.append(1) or check(*given))
    embedded.load(SOURCE, **UPSERT)
    assert len(checked) == 1  # of the load's own rows


def change_at_random(source, chance, sequence, *, has_one_row_a_key):
    key, v = chance.randrange(6), chance.choice(["a", "b", "c", "hidden", "gone"])
    match chance.choice(["add"] * 5 + ["set", "delete", "delete newest", "overwrite", "restore", "tidy", "remake"]):
        case "add":
            (source.delete(f"id = {key}") if has_one_row_a_key else source).add((key, v, sequence))
        case "set":
            source.set(v, f"id = {key}")
        case "delete":
            source.delete(f"id = {key}")
        case "delete newest":
            source.delete(f"seq = {max((row[2] for row in source.rows()), default=0)}")
        case "overwrite":
            source.add(*(row for row in source.rows() if chance.random() < 0.8), mode="overwrite")
        case "restore" if (version := source.delta.version()) and not any(
            each["operation"].startswith("VACUUM") for each in source.delta.history()
        ):
            source.delta.restore(chance.randrange(version))
        case "tidy":
            source.delta.optimize.compact()
            if chance.random() < 0.5:
                source.vacuum()
        case "remake":
            source.remake()


WALKS = {
    "upsert": (UPSERT | {"sequence_by": "seq", "delete_when": "v = 'gone'"}, False),
    "hash_diff_upsert": (HASH_DIFF | LATEST | {"delete_when": "v = 'gone'"}, False),
    "historical": (HISTORY | {"delete_when": "v = 'gone'"}, True),
    "historical by sequence": (HISTORY | {"scd2_sequence_by": "seq", "delete_when": "v = 'gone'"}, False),
    "historical, one row by sequence": (HISTORY | {"scd2_sequence_by": "seq"}, True),
    "snapshot": (SOFT | LATEST, False),
}


@pytest.mark.slow
@pytest.mark.parametrize("walk", WALKS)
def test_after_any_changes_the_current_rows_are_the_latest_of_the_source(embedded, source, walk):
    (contract, has_one_row_a_key), chance, notes = WALKS[walk], random.Random(f"{walk} 1"), set()
    contract = contract | {"filter_expression": "v <> 'hidden'", "allow_empty": True}
    for step in range(1, 37):
        change_at_random(source, chance, step, has_one_row_a_key=has_one_row_a_key)
        if step % 4:
            continue
        notes.add(embedded.load(SOURCE, **contract).changes_note[:8])
        latest = {key: v for key, v, _ in sorted(source.rows(), key=lambda row: row[2]) if v != "hidden"}
        assert current(embedded) == sorted(e for e in latest.items() if e[1] != "gone" or "delete_when" not in contract)
    assert {"all rows", "the rows"} <= notes
    if contract["mode"] == "historical":
        ended = [row for row in embedded.rows() if not row["is_current"]]
        assert all(row["valid_from"] <= row["valid_to"] for row in ended)
        spans = embedded.rows("id", "valid_from", "valid_to")
        assert not [a for a in spans for b in spans if a[0] == b[0] and a[1] < b[1] and (a[2] is None or a[2] > b[1])]
