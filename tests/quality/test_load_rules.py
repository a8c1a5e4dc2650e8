"""The volume rules, freshness and queries, in each mode and beside the other features."""

from datetime import UTC, date, datetime, timedelta

import pytest

from tests.projects import outcomes

KEYED = {"merge_keys": "id", "delete_when": "gone"}


def rows(*ids, **values):
    return [{"id": each, "day": each % 2, "gone": False, **values} for each in ids]


def observed(lab, result, name):
    found = lab.evidence("quality", "run_id", "rule_name", "observed_value")
    return next(value for run, rule, value in found if (run, rule) == (result["run_id"], name))


@pytest.mark.parametrize(
    ("contract", "second", "removed", "left"),
    [
        ({"mode": "overwrite"}, rows(9), 3, 1),
        ({"mode": "replace", "replace_by": "day"}, rows(1), 1, 3),
        ({"mode": "upsert", **KEYED}, [*rows(1, 2, 3, 8, gone=True), *rows(5, 6, 7)], 3, 4),
        ({"mode": "historical", **KEYED}, [*rows(1, 2, 3, gone=True), *rows(4, day=7)], 3, 5),
        ({"mode": "snapshot_soft_delete", "merge_keys": "id"}, rows(1, 5), 3, 5),
        ({"mode": "append", "full_refresh": True}, rows(1), 3, 1),
    ],
    ids=lambda each: each.get("mode") if isinstance(each, dict) else "",
)
def test_each_mode_counts_what_it_removes_and_shows_a_query_the_table_that_it_leaves(
    embedded, contract, second, removed, left
):
    def load(method, batch, *arguments, **more):
        source = embedded.source(batch) | {"read": {"source_complete": True}}
        return method(source, *arguments, **contract, **more)

    load(embedded.load, rows(1, 2, 3, 4))
    rules = {"max_removed_ratio": 0.2, "queries": [{"name": "all", "query": "SELECT * FROM {{ this }}"}]}
    message = f"removes {removed} of the table's 4 rows .*\n  all: the query returns {left} row"
    load(embedded.refuses, second, message, quality_rules=rules)
    result = load(embedded.load, second)
    assert len(embedded.rows("id")) == left
    assert any("removes 3 of the table's 4 rows" in warning for warning in result.warnings) == (removed == 3)


def test_a_key_that_is_deleted_and_returns_in_one_load_is_not_removed(embedded):
    contract = {"mode": "historical", "scd2_sequence_by": "n", "quality_rules": {"max_removed_ratio": 0}, **KEYED}
    embedded.load(rows(1, n=1), **contract)
    assert embedded.load([*rows(1, n=2, gone=True), *rows(1, n=3)], **contract).rows_deleted == 1


def test_a_repeated_load_repeats_no_removal(embedded):
    embedded.load(rows(1, 2, 3), mode="overwrite")
    source = embedded.source(rows(1))
    assert embedded.load(source, mode="overwrite").warnings
    assert not embedded.load(source, mode="overwrite").warnings
    contract, source = {"mode": "overwrite", "quality_rules": {"max_removed_ratio": 1}}, embedded.source(rows(1, 2))
    embedded.load(rows(1, 2, 3, 4), **contract)
    assert observed(embedded, embedded.load(source, **contract), "max_removed_ratio") == 0.5
    again = embedded.load(source, **contract)
    assert (bool(again.repeated_run_id), observed(embedded, again, "max_removed_ratio")) == (True, 0)


def test_a_drop_is_measured_from_the_median_of_the_last_seven_successful_loads(embedded):
    for count in (100, 100, 10, 10, 10, 10, 100, 100, 100):
        embedded.load(rows(*range(count)))
    contract = {"quality_rules": {"max_drop_ratio": "30%"}}
    embedded.refuses(rows(*range(6)), r"40.0% fewer than the median of the last 7 loads \(10\)", **contract)
    assert observed(embedded, embedded.load(rows(*range(7)), **contract), "max_drop_ratio") == 0.3


def test_increments_are_compared_with_increments_and_no_new_file_is_no_drop(embedded):
    source = {"type": "incremental_files", "format": "csv", "path": "in", "options": {"header": True}}
    contract = {"quality_rules": {"max_drop_ratio": 0.5}}
    for name, count in {"history": 100, "monday": 4}.items():
        embedded.file(f"in/{name}.csv", "id\n" + "1\n" * count)
        embedded.load(source, **contract)
    assert embedded.load(source, **contract).rows_read == 0
    embedded.file("in/tuesday.csv", "id\n")
    embedded.refuses(source, r"0 rows were read, 100.0% fewer than the last load \(4\)", **contract)


def test_a_rejected_row_that_is_read_again_at_the_watermark_is_no_new_rejection(embedded):
    rules = {"ranges": {"id": {"max": 2}}, "max_quarantined_ratio": 0.4}
    contract = {"mode": "upsert", "merge_keys": "id", "watermark_columns": "id", "watermark_lookback": "0.5"}
    contract |= {"on_quality_fail": "quarantine", "quality_rules": rules}
    assert outcomes(embedded.load(rows(1, 2, 3), **contract))["quarantined"] == 1
    assert "quarantined" not in outcomes(embedded.load(rows(1, 2, 3), **contract))


def test_freshness_sees_the_stored_rows_so_a_feed_that_stops_fails(embedded):
    def contract(age):
        return {"watermark_columns": "on", "quality_rules": {"freshness": {"column": "on", "max_age": age}}}

    embedded.refuses(embedded.file("empty.jsonl", ""), "would have no date or time in on", **contract("1 day"))
    source = embedded.source(rows(1, on=datetime.now(UTC).date() - timedelta(days=3)))
    embedded.load(source, **contract("73 hours"))
    assert embedded.load(source, **contract("73 hours")).rows_written == 0
    embedded.refuses(source, "the newest on .* is 2 d.* old; at most 47 hours is allowed", **contract("47 hours"))


def test_a_backfill_is_fresh_as_of_each_window(embedded):
    window = {"column": "on", "every": "1 day", "start": "2020-01-01", "end": "2020-01-05"}
    contract = {"execution": {"window": window}, "quality_rules": {"freshness": {"column": "on", "max_age": "1 day"}}}
    source = embedded.source([{"on": datetime(2020, 1, day, 12, tzinfo=UTC)} for day in (1, 2, 3)])
    with pytest.raises(Exception, match="is 36 h old at the window's end"):
        embedded.load(source, **contract)
    assert len(embedded.rows("on")) == 3


def test_a_query_reads_other_tables_the_table_before_and_parameters(embedded):
    embedded.load([{"most": 2}], target_table="limits")
    query = """
        SELECT {{ this }}.id FROM {{ this }} WHERE id > (SELECT max(most) FROM limits)
        AND id NOT IN (SELECT id FROM s.t) AND string(id) <> {{ parameter:spared }}
    """
    contract = {"quality_rules": {"queries": [{"name": "small", "query": query}]}}
    embedded.load(rows(1, 5), parameters={"spared": "5"}, **contract)
    embedded.refuses(rows(5, 6), "returns 1 row.*such as id=6", parameters={"spared": "' OR ''='"}, **contract)


def test_a_query_that_cannot_run_fails_its_rule(embedded):
    queries = [
        {"name": "divides", "query": "SELECT id FROM {{ this }} WHERE 1 / (id - 1) > 0"},
        {"name": "reads", "query": "SELECT * FROM nowhere"},
    ]
    message = "divides: not checked, since the query failed.*\n  reads: not checked: main.s.nowhere does not exist"
    embedded.refuses(rows(1), message, quality_rules={"queries": queries})
    assert not embedded.path().exists()


def test_a_dry_run_judges_the_rules_and_writes_nothing(embedded):
    contract = {"mode": "overwrite", "quality_rules": {"max_removed_ratio": 0.4}, "dry_run": True}
    embedded.load(rows(1, 2, 3), mode="overwrite")
    embedded.refuses(rows(1), "max_removed_ratio", **contract)
    assert observed(embedded, embedded.load(rows(1, 2), **contract), "max_removed_ratio") == pytest.approx(1 / 3)


def test_a_stopped_load_does_not_warn_of_what_it_would_have_done(embedded):
    contract = {"mode": "overwrite", "quality_rules": {"max_removed_ratio": 0.5}}
    embedded.load(rows(1), **contract)
    assert embedded.refuses(embedded.file("empty.jsonl", ""), "max_removed_ratio", **contract).result["warnings"] == []


def test_a_date_that_is_stored_as_text_counts_until_its_day_ends(embedded):
    contract = {"quality_rules": {"freshness": {"column": "on", "max_age": "25 hours"}}}
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    embedded.refuses(rows(1, on="2020-01-01") + rows(2, on="2020-01-01 09:00"), r"on \(2020-01-01\) is", **contract)
    assert embedded.load(rows(1, on=str(yesterday)) + rows(2, on="soon"), **contract).rows_inserted == 2


def test_a_window_is_compared_with_its_own_last_load_or_with_the_windows_before_it(embedded):
    def load(method, counts, *arguments, **more):
        batch = [{"on": date(2020, 1, day)} for day, count in enumerate(counts, 1) for _ in range(count)]
        window = {"column": "on", "every": "1 day", "start": "2020-01-01", "end": f"2020-01-0{len(counts) + 1}"}
        contract = {"mode": "replace", "execution": {"window": window}, "quality_rules": {"max_drop_ratio": 0.5}}
        return method(batch, *arguments, **contract, **more)

    first_day = {"window_from": "2020-01-01", "window_to": "2020-01-02"}
    load(embedded.load, [4, 20, 20])
    load(embedded.load, [4, 20, 20], **first_day)
    load(embedded.refuses, [1, 20, 20], r"than the last load \(4\)", **first_day)
    load(embedded.refuses, [4, 20, 20, 9], r"the last 3 loads \(20\)")


def test_a_query_on_the_table_before_may_name_a_column_that_the_load_adds(embedded):
    embedded.load(rows(1))
    rules = {"queries": [{"name": "q", "query": "SELECT id, x FROM s.t"}]}
    embedded.refuses(rows(2, x=1), "such as id=1, x=null", schema_policy="additive_only", quality_rules=rules)


def test_a_message_withholds_pii_under_a_name_that_the_engine_gives_it(embedded):
    queries = [
        "SELECT id, p.f FROM {{ this }}",
        "SELECT CAST(t.p.f AS string) FROM {{ this }} AS t",
        "SELECT named_struct('a', code).a FROM {{ this }}",
        "SELECT inline(array(p)) FROM {{ this }}",
        "SELECT col AS x FROM (SELECT explode(codes) FROM {{ this }})",
        "SELECT col FROM {{ this }} LATERAL VIEW explode(codes) e",
        "WITH c AS (SELECT code FROM {{ this }}) SELECT (SELECT * FROM c) AS x",
        "SELECT id, count(*) FROM {{ this }} WHERE code IN (SELECT upper(code) FROM {{ this }}) GROUP BY id",
    ]
    error = embedded.refuses(
        [{"id": 1, "p": {"f": "SECRET"}, "code": "SECRET", "codes": ["SECRET"]}],
        r"(?s)such as id=1, f=<value withheld>.*such as id=1, count\(1\)=1",
        annotations={"columns": {name: {"pii": {"type": "other"}} for name in ("p", "code", "codes")}},
        quality_rules={"queries": [{"name": f"q{n}", "query": query} for n, query in enumerate(queries)]},
    )
    assert str(error).count("<value withheld>") == len(queries) - 1
    assert "SECRET" not in str(error) + embedded.all_evidence_but_quarantine()


def test_the_tries_of_one_run_key_count_as_one_load(embedded):
    for key, count in (("a", 10), ("b", 2), ("b", 2)):
        embedded.load(rows(*range(count)), mode="overwrite", run_key=key)
    embedded.refuses(rows(1, 2), r"last 2 loads \(6\)", mode="overwrite", quality_rules={"max_drop_ratio": 0.5})
