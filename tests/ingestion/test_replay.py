import pytest
import yaml

from tests.projects import outcomes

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
