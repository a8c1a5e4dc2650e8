"""What each mode makes of a log of changes, whichever source gives it."""

import random

import pytest

from contractforge.contracts.source_kinds import BUILT_IN, kind_class
from tests.memory_log import Server, time_of
from tests.projects import outcomes
from tests.steps_on import replayed

LOG, TOPIC = {"type": "memory_log"}, {"type": "memory_log", "messages": True}
UPSERT, HISTORY, SOFT = (
    {"mode": mode, "merge_keys": "id"} for mode in ("upsert", "historical", "snapshot_reconcile_soft_delete")
)
RULE = {"quality_rules": {"expressions": [{"name": "good", "expression": "v NOT LIKE 'bad%'"}]}}
QUARANTINING = RULE | {"on_quality_fail": "quarantine"}
in_each_keyed_mode = pytest.mark.parametrize("contract", [UPSERT, HISTORY, SOFT], ids=lambda each: each["mode"])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setitem(BUILT_IN, "memory_log", "tests.memory_log:MemoryLog")
    monkeypatch.setattr(Server, "current", Server())
    yield Server.current
    kind_class.cache_clear()


def current(lab):
    return {row["id"]: row["v"] for row in lab.rows() if row.get("is_current", True) and row.get("is_active", True)}


def versions(lab):
    """Each with the numbers of the transactions that began and ended it."""
    number = {time_of(position): position for position in range(200)} | {None: None}
    found = lab.rows("id", "v", "valid_from", "valid_to")
    return sorted(((key, v, number[start], number[end]) for key, v, start, end in found), key=lambda r: (r[0], r[2]))


def test_an_upsert_mirrors_the_source(lab, server):
    contract = UPSERT | {"filter_expression": "v <> 'hidden'"}
    server.commit((1, "a"), (2, "a"), (3, "a"), (4, "hidden"))
    assert outcomes(lab.load(LOG, **contract)) == {"inserted": 3, "filtered": 1}
    server.commit((1, "b")).commit((1, "c"), 2).commit((3, "hidden"), (4, "shown"), (5, "a")).commit(5)
    counts = {"deduplicated": 2, "updated": 1, "deleted": 2, "inserted": 1, "unchanged": 1}
    assert outcomes(lab.load(LOG, **contract)) == counts
    assert lab.rows() == [{"id": 1, "v": "c"}, {"id": 4, "v": "shown"}]
    assert server.acknowledged == 5


def test_a_history_has_each_committed_version_at_its_commits_time(lab, server):
    server.commit((1, "a"), (2, "a"), (3, "a"))
    lab.load(LOG, **HISTORY)
    server.commit((1, "uncommitted"), (1, "b")).commit((1, "a"), 2).commit((2, "back"), (4, "a"))
    server.commit("truncate", (1, "a"), (2, "new")).commit((3, "again"))
    lab.load(LOG, **HISTORY)
    assert versions(lab) == [
        *[(1, "a", 1, 2), (1, "b", 2, 3), (1, "a", 3, None)],
        *[(2, "a", 1, 3), (2, "back", 4, 5), (2, "new", 5, None)],
        *[(3, "a", 1, 5), (3, "again", 6, None), (4, "a", 4, 5)],
    ]


def test_the_snapshot_mode_deactivates_only_the_deleted_keys(lab, server):
    server.commit((1, "a"), (2, "a"), (3, "a"))
    lab.load(LOG, **SOFT)
    server.commit(1, (2, "b"), (4, "a")).commit(4)
    assert outcomes(lab.load(LOG, **SOFT)) == {"deleted": 1, "updated": 1, "deduplicated": 1, "unchanged": 1}
    assert lab.rows("id", "v", "is_active") == [(1, "a", False), (2, "b", True), (3, "a", True)]


def test_an_append_keeps_the_changes_themselves(embedded, server):
    server.commit((1, "a"))
    embedded.load(LOG, select_columns=["id"])
    server.commit((1, "b"), 1).commit("truncate")
    embedded.load(LOG, select_columns=["id"])
    assert embedded.rows("__change_position", "__change_step", "__change", "id", "__changed_at") == [
        (1, 0, "snapshot", 1, time_of(1)),
        (2, 0, "update", 1, time_of(2)),
        (2, 1, "delete", 1, time_of(2)),
        (3, 0, "truncate", None, time_of(3)),
    ]


@in_each_keyed_mode
def test_starting_again_compares_the_new_snapshot_with_the_table(embedded, server, contract):
    server.commit((1, "a"), (2, "a"), (3, "a"), (4, "a"))
    embedded.load(LOG, **contract, **QUARANTINING)
    server.commit(1, (2, "b"), (4, "bad"))
    result = embedded.load(LOG | {"generation": 1}, **contract, **QUARANTINING)
    assert outcomes(result) == {"deleted": 1, "updated": 1, "unchanged": 1, "quarantined": 1}
    assert current(embedded) == {2: "b", 3: "a", 4: "a"}


def test_an_empty_snapshot_empties_the_table_only_if_that_is_allowed(embedded, server):
    server.commit((1, "a"))
    embedded.load(LOG, **UPSERT)
    server.commit(1)
    embedded.refuses(LOG | {"generation": 1}, "the source has no rows.*allow_empty", **UPSERT)
    embedded.load(LOG | {"generation": 1}, **UPSERT, allow_empty=True)
    assert embedded.rows() == []


def test_a_bad_row_that_the_source_has_since_corrected_blocks_no_mirror(embedded, server):
    server.commit((1, "a"))
    embedded.load(LOG, **UPSERT, **RULE)
    server.commit((1, "bad"))
    embedded.refuses(LOG, "good", **UPSERT, **RULE)
    assert server.acknowledged == 1
    server.commit((1, "b"))
    assert outcomes(embedded.load(LOG, **UPSERT, **RULE)) == {"deduplicated": 1, "updated": 1}


@in_each_keyed_mode
def test_a_replay_loads_only_the_rows_that_are_still_their_keys_latest(embedded, server, contract):
    server.commit((1, "bad"), (2, "bad"), (3, "a"), (4, "a"), (5, "bad"))
    embedded.load(LOG, **contract, **QUARANTINING)
    server.commit(1, (2, "b"), (3, "bad1"), (4, "bad1")).commit((3, "b"), (4, "bad2"), (6, "bad")).commit(6)
    embedded.load(LOG, **contract, **QUARANTINING)
    server.commit((2, "b"))
    embedded.load(LOG, **contract, **QUARANTINING)
    replayed(embedded, source=LOG, **contract)
    assert current(embedded) == server.rows == {2: "b", 3: "b", 4: "bad2", 5: "bad"}


def test_a_bad_value_waits_and_replays_unless_its_key_has_changed_since(embedded, server):
    contract = UPSERT | {"on_bad_value": "quarantine", "drop_columns": ["v"]}
    server.commit((1, "1"), (2, "2 kg"), (3, "3 kg"), (4, "4 kg"))
    mended = {"derive": {"n": "cast(replace(v, ' kg', '') AS int)"}}
    casting = {"cast": {"v": "int"}, "derive": {"n": "v"}}
    embedded.load(LOG, **contract, transform=casting)
    server.commit(3, (4, "5"))
    embedded.load(LOG, **contract, transform=casting)
    replayed(embedded, source=LOG, **contract, transform=mended)
    assert embedded.rows("id", "n") == [(1, 1), (2, 2), (4, 5)]


def test_rules_about_a_whole_load_judge_the_table(embedded, server):
    contract = HISTORY | {"quality_rules": {"min_rows": 2, "unique_key": ["v"]}}
    server.commit((1, "a"), (2, "b"))
    embedded.load(LOG, **contract)
    embedded.load(LOG, **contract)
    server.commit((1, "c")).commit((1, "a")).commit((1, "c"))
    embedded.load(LOG, **contract)
    server.commit((1, "b"))
    embedded.refuses(LOG, "1 duplicate key on .v.", **contract)
    server.commit(1)
    embedded.refuses(LOG, "1 rows, and 2 are required", **contract)


def test_a_key_that_repeats_in_the_snapshot_is_refused(embedded, server):
    server.commit((1, "a"), (2, "a"))
    embedded.refuses(LOG, "1 duplicate key on .v.*add a column to the key", mode="upsert", merge_keys="v")


def test_the_source_is_told_only_what_is_committed(embedded, server):
    server.commit((1, "a"))
    embedded.load(LOG, **UPSERT, dry_run=True)
    assert server.acknowledged == 0
    server.is_deaf = True
    assert "the source could not be told so: the server has gone" in embedded.load(LOG, **UPSERT).warnings[0]
    server.is_deaf = False
    assert outcomes(embedded.load(LOG, **UPSERT)) == {}
    assert server.acknowledged == 1


def test_a_load_that_another_has_overtaken_starts_again(embedded, server):
    server.commit((1, "a"))
    embedded.load(LOG, **UPSERT)

    def rival():
        server.before_reading = lambda: None
        embedded.load(LOG, **UPSERT)
        server.commit((3, "a"))

    server.commit((2, "a")).before_reading = rival
    assert outcomes(embedded.load(LOG, **UPSERT)) == {"inserted": 1}
    server.acknowledged = 9
    embedded.refuses(LOG, "the log has moved on", **UPSERT)


def test_an_edit_of_the_transforms_warns_that_it_misses_the_stored_rows(embedded, server):
    server.commit((1, "a"))
    embedded.load(LOG, **UPSERT)
    [warning] = embedded.load(LOG, **UPSERT, filter_expression="v <> 'a'").warnings
    assert warning.startswith("the edit of filter_expression reaches only the rows that change from now on")


def test_a_filter_leaves_messages_out_and_deletes_nothing(embedded, server):
    contract = UPSERT | {"filter_expression": "v <> 'other'"}
    server.commit((1, "a"), (2, "a")).commit((1, "other")).commit(2)
    assert outcomes(embedded.load(TOPIC, **contract)) == {
        "inserted": 1,
        "filtered": 1,
        "deduplicated": 1,
        "unchanged": 1,
    }
    assert embedded.rows() == [{"id": 1, "v": "a"}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mode": "overwrite"}, "mode: overwrite needs whole tables"),
        ({"detect_deletes": True}, "detect_deletes: this source already gives every change"),
        ({"watermark_columns": "v"}, "watermark_columns: this source already gives every change"),
        ({"transform": {"derive": {"n": "count(*) OVER (PARTITION BY v)"}}}, "derive.n: a window function would see"),
        ({"sequence_by": "v"}, "sequence_by: the source's log already orders"),
        ({"layer": "silver", "shape": {"arrays": [{"path": "v", "mode": "explode"}]}}, "which elements a row had"),
    ],
)
def test_keys_that_would_leave_a_wrong_table_are_refused(embedded, server, keys, message):
    embedded.refuses(LOG, message, **UPSERT | keys)


def _random_transaction(chance, server):
    steps, present = [], set(server.rows)
    for _ in range(chance.randint(1, 4)):
        key, roll = chance.randrange(6), chance.random()
        if roll < 0.06:
            steps.append("truncate")
            present.clear()
        elif roll < 0.3 and key in present:
            steps.append(key)
            present.remove(key)
        else:
            steps.append((key, chance.choice(["a", "b", "c", "hidden", "bad1", "bad2"])))
            present.add(key)
    server.commit(*steps)


@in_each_keyed_mode
@pytest.mark.parametrize("seed", range(1))
def test_the_table_does_not_depend_on_when_the_loads_ran(embedded, server, contract, seed):
    chance, contract = random.Random(seed), contract | {"filter_expression": "v <> 'hidden'"}
    embedded.load(LOG, **contract, **QUARANTINING)
    expected, history = {}, []
    for _ in range(6):
        for _ in range(chance.randint(1, 5)):
            _random_transaction(chance, server)
            shown = {key: v for key, v in server.rows.items() if v != "hidden"}
            now = {key: expected.get(key) if v.startswith("bad") else v for key, v in shown.items()}
            before, expected = expected, {key: v for key, v in now.items() if v}
            history = [
                (key, v, start, end or (server.position if expected.get(key) != v else None))
                for key, v, start, end in history
            ]
            history += [(key, v, server.position, None) for key, v in expected.items() if before.get(key) != v]
        embedded.load(LOG, **contract, **QUARANTINING)
        assert current(embedded) == expected
    if contract["mode"] == "historical":
        assert versions(embedded) == sorted(history, key=lambda row: (row[0], row[2]))
    replayed(embedded, source=LOG, **contract)
    assert current(embedded) == shown
