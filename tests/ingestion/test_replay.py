import pytest
import yaml

from tests.projects import outcomes
from tests.steps_on import replayed

RULE = {"on_quality_fail": "quarantine", "quality_rules": {"accepted_values": {"v": ["a", "b"]}}}
UPSERT = {"mode": "upsert", "merge_keys": "id"}


@pytest.fixture
def replay(embedded, project):
    """Without the rule."""

    def run(contract):
        project.write(
            "t.ingestion.yaml", yaml.dump({"source": "s.unused", "target": {"schema": "s", "table": "t"}, **contract})
        )
        return outcomes(project.json("replay", "t", "--warehouse", embedded.warehouse))

    return run


def test_rows_that_a_cleared_overwrite_has_since_loaded_are_not_replayed(embedded, replay):
    for rule in (RULE, {}):
        embedded.load([{"v": "a"}, {"v": "x"}], mode="overwrite", run_key="k", **rule)
    assert (replay({"mode": "overwrite"}), len(embedded.rows())) == ({}, 2)


def test_a_key_that_a_later_load_confirmed_is_left_alone(embedded, replay):
    for value in "axa":
        embedded.load([{"id": 1, "v": value}], **UPSERT, **RULE)
    assert (replay(UPSERT), embedded.rows("v")) == ({"late_ignored": 1}, [("a",)])


def test_a_row_yields_to_a_stored_one_with_a_later_watermark(embedded, replay):
    contract = UPSERT | {"watermark_columns": "at", "watermark_lookback": 5}
    for value, at in (("a", 10), ("x", 8)):
        embedded.load([{"id": 1, "v": value, "at": at}], **contract, **RULE)
    assert (replay(contract), embedded.rows("v")) == ({"late_ignored": 1}, [("a",)])


def test_a_column_that_a_rejected_row_lacked_keeps_its_value(embedded, replay):
    embedded.load([{"id": key, "v": "a", "w": "kept"} for key in (1, 2)], **UPSERT)
    embedded.load([{"id": 1, "v": "x"}], **UPSERT, **RULE)
    embedded.load([{"id": 2, "v": "x", "w": "new"}], **UPSERT, **RULE)
    assert (replay(UPSERT), embedded.rows("id", "v", "w")) == ({"updated": 2}, [(1, "x", "kept"), (2, "x", "new")])


def test_every_rejected_version_takes_its_place_in_history(embedded, replay):
    contract = {"mode": "historical", "merge_keys": "id", "scd2_effective_from_column": "at"}
    for value, day in (("x", "2024-01-01"), ("y", "2024-01-02")):
        embedded.load([{"id": 1, "v": value, "at": day}], **contract, **RULE)
    assert (replay(contract), embedded.rows("v", "is_current")) == (
        {"inserted": 1, "updated": 1},
        [("x", False), ("y", True)],
    )


def amounts(*listed):
    return [{"id": key, "v": "x", "amount": amount} for key, amount in listed]


@pytest.mark.fault(3)
def test_a_rerun_of_an_overwrite_makes_the_rows_that_it_no_longer_rejects_obsolete(lab):
    for amount in (10, 20):
        lab.load(amounts((1, 5), (2, amount)), mode="overwrite", run_key="k", **RULE)
    assert len(lab.evidence("quarantine")) == 3
    replayed(lab, mode="overwrite")
    assert lab.rows("id", "amount") == [(1, 5), (2, 20)]


@pytest.mark.fault(3)
@pytest.mark.parametrize(
    "contract",
    [
        {"mode": "overwrite"},
        UPSERT,
        UPSERT | {"full_refresh": True},
        UPSERT | {"mode": "snapshot_reconcile_soft_delete"},
    ],
)
def test_the_last_try_decides_even_if_its_rows_were_quarantined_by_the_first(embedded, contract):
    whole = {"source": {"type": "table", "table": "s.unused", "read": {"source_complete": True}}}
    for key, amount in (("k", 10), ("k", 20), ("other", 30), ("k", 10)):
        source = embedded.source([{"id": 0, "v": "a", "amount": 0}, *amounts((1, amount))])
        embedded.load(source | {"read": {"source_complete": True}}, run_key=key, **contract, **RULE)
    replayed(embedded, **{key: value for key, value in contract.items() if key != "full_refresh"}, **whole)
    assert embedded.rows("id", "amount") == [(0, 0), (1, 10)]


@pytest.mark.fault(3)
def test_equal_rows_count_one_for_one_and_wait_again_after_a_rerun_removed_them(embedded):
    for copies in (3, 2, 2):
        embedded.load(amounts(*[(1, 10)] * copies), mode="overwrite", run_key="k", **RULE)
        replayed(embedded, mode="overwrite")
        assert len(embedded.rows()) == copies


@pytest.mark.fault(3)
def test_an_overwrite_makes_rows_obsolete_whatever_the_mode_is_today(embedded):
    embedded.load(amounts((1, 10)), mode="overwrite", **RULE)
    embedded.load(amounts((1, 20)), mode="overwrite", **RULE)
    replayed(embedded, mode="append")
    assert embedded.rows("amount") == [(20,)]


@pytest.mark.parametrize(("values", "mark"), [("axba", {}), ("axa", {"watermark_columns": "at"})])
def test_a_key_that_is_back_at_its_old_values_is_left_alone(embedded, values, mark):
    for value in values:
        embedded.load([{"id": 1, "v": value, "at": 1}], **UPSERT, **RULE, **mark)
    assert (outcomes(replayed(embedded, **UPSERT, **mark)), embedded.rows("v")) == ({"late_ignored": 1}, [("a",)])
