"""on_bad_value: quarantine beside the other features."""

import json
from datetime import date
from decimal import Decimal

import pytest

from contractforge.context import RunContext
from contractforge.contracts.loading import Loader
from contractforge.errors import SchemaError
from contractforge.steps import ingest
from contractforge.steps.quarantine_sample import quarantine_sample
from contractforge.workspace import Workspace
from tests.projects import outcomes
from tests.steps_on import back_to, bundle, replayed, workspace

SCHEMA = "id int, v int, day date"
UPSERT = {"mode": "upsert", "merge_keys": "id"}
WIDENING = {"databricks": {"allow_type_widening": True}}
MARKER = {"nullValue": "N/A"}


class Feed:
    """A CSV file of id, v and day, and the contract that loads it."""

    def __init__(self, lab, schema=SCHEMA, **contract):
        self.lab, self.contract = lab, {"on_bad_value": "quarantine", **contract}
        self.source = {"type": "csv", "path": "feed.csv", "options": {"header": True}}
        self.source |= {"read": {"schema": schema}} if schema else {"options": {"header": True, "inferSchema": True}}

    def mend(self, options):
        self.source["options"] |= options
        return self

    def with_cast_days(self):
        """Then `mend_days` makes the contract read `2024-01-02!` too."""
        self.source["read"]["schema"] = "id int, v int, day string"
        self.contract["transform"] = self.contract.get("transform", {}) | {"cast": {"day": "date"}}
        return self

    def mend_days(self):
        self.contract["transform"] |= {"cast": {}, "derive": {"day": "cast(replace(day, '!', '') as date)"}}
        return self.mend(MARKER)

    def write(self, *lines):
        self.lab.file("feed.csv", "".join(f"{line}\n" for line in ("id,v,day", *lines)))

    def run(self, *lines, **more):
        if lines:
            self.write(*lines)
        return self.lab.load(self.source, **self.contract | more)

    def load(self, *lines, **more):
        return outcomes(self.run(*lines, **more))

    def replay(self, **more):
        return outcomes(replayed(self.lab, source=self.source, **self.contract | more))

    def reasons(self):
        return [reason for (reason,) in self.lab.evidence("quarantine", "error_reason")]


@pytest.mark.parametrize("on_quality_fail", ["fail", "warn"])
def test_it_works_whatever_on_quality_fail_says_and_no_other_rule_sees_the_null(embedded, on_quality_fail):
    rules = {"not_null": "v", "max_null_ratio": {"v": 0}}
    feed = Feed(embedded, on_quality_fail=on_quality_fail, quality_rules=rules)
    dry = feed.run("1,1,", "2,#DIV/0!,", dry_run=True)
    assert (outcomes(dry), dry.warnings) == (
        {"inserted": 1, "quarantined": 1},
        ["bad_value: v is not a valid int, as in feed.csv (1 of the rows)"],
    )
    assert feed.load() == {"inserted": 1, "quarantined": 1}
    assert embedded.evidence("quarantine", "rule_name") == [("bad_value",)]
    assert feed.replay(on_bad_value="fail") == {"quarantined": 1}
    assert embedded.rows("id") == [(1,)]


def test_a_later_bad_value_keeps_an_inferred_column_its_type(embedded):
    feed = Feed(embedded, None)
    feed.load("1,1,2024-01-01")
    lines = ["2,2,2024-01-02", "3,N/A,2024-01-02", "4,007,2024-01-02", "5,3000000000,2024-01-02", "6,6,2024"]
    feed.write(*lines)
    error = embedded.refuses(feed.source, "feed.csv:3: the source's column 'v' .* on_bad_value: quarantine")
    assert isinstance(error, SchemaError)
    assert feed.load() == {"inserted": 1, "quarantined": 4}
    assert feed.mend(MARKER).replay() == {"inserted": 1, "quarantined": 3}
    columns = {"id": {"type": "int"}, "v": {"type": "bigint"}, "day": {"type": "date"}}
    assert feed.replay(columns=columns, extensions=WIDENING) == {"inserted": 1, "quarantined": 2}
    assert embedded.rows("id", "v") == [(1, 1), (2, 2), (3, None), (5, 3000000000)]


def test_columns_gives_the_types_of_a_first_load_of_json(embedded):
    source = embedded.file(
        "rows.jsonl", '{"id": 0, "v"\n{"id": 1, "v": 1}\n{"id": 2, "v": "x"}\n7\n{"id": 3, "v": 1.5}\n'
    )
    result = embedded.load(source, on_bad_value="quarantine", columns={"id": {"type": "int"}, "v": {"type": "int"}})
    assert outcomes(result) == {"inserted": 1, "quarantined": 4}
    assert embedded.rows("id", "v") == [(1, 1)]


def test_a_cast_of_a_typed_source_replays_with_its_other_values_whole(embedded):
    rows = [{"a b": key, "v": v, "day": date(2024, 1, 1), "s": {"b": b"\0"}} for key, v in ((1, "1"), (2, "300"))]
    contract = {"on_bad_value": "quarantine", "extensions": WIDENING, "source": embedded.source(rows)}
    source = contract.pop("source")
    assert outcomes(embedded.load(source, transform={"cast": {"v": "tinyint"}}, **contract))["quarantined"] == 1
    assert outcomes(replayed(embedded, source=source, transform={"cast": {"v": "int"}}, **contract)) == {"inserted": 1}
    assert embedded.rows("a_b", "v", "day", "s")[1] == (2, 300, date(2024, 1, 1), {"b": b"\0"})


def test_expressions_never_see_a_bad_value_and_an_unused_one_costs_nothing(embedded):
    derive = {"share": "10 div coalesce(v, 0)"}
    feed = Feed(embedded, transform={"derive": derive}, filter_expression="v > 1", drop_columns=["day"])
    assert feed.load("1,1,", "2,2,never", "3,N/A,") == {"inserted": 1, "filtered": 1, "quarantined": 1}
    assert feed.mend(MARKER).replay(transform={"derive": {"share": "10 div v"}}) == {"filtered": 1}
    assert feed.load("4,x,", "5,x,", filter_expression="id = 5") == {"filtered": 1, "quarantined": 1}


def test_a_column_that_is_not_selected_stays_out_of_the_quarantine(embedded):
    feed = Feed(embedded, select_columns=["id", "v"], column_mapping={"v": "amount"})
    assert feed.load("1,1,secret", "2,N/A,secret") == {"inserted": 1, "quarantined": 1}
    assert "secret" not in repr(embedded.evidence("quarantine"))
    assert feed.mend(MARKER).replay() == {"inserted": 1}


def test_deduplication_ranks_a_bad_row_now_if_it_can_and_otherwise_in_the_replay(embedded):
    feed = Feed(
        embedded, **UPSERT, transform={"deduplicate": {"keys": ["id"], "order_by": "day desc"}}
    ).with_cast_days()
    known = ["1,N/A,2024-01-01", "1,1,2024-01-02", "2,2,2024-01-01", "2,N/A,2024-01-02"]
    unknown = ["3,30,2024-01-01!", "3,3,2024-01-02", "4,4,2024-01-01", "4,40,2024-01-02!"]
    assert feed.load(*known, *unknown) == {"inserted": 3, "deduplicated": 2, "quarantined": 3}
    assert feed.mend_days().replay() == {"inserted": 1, "updated": 1, "deduplicated": 1}
    assert embedded.rows("id", "v") == [(1, 1), (2, None), (3, 3), (4, 40)]


def test_a_snapshot_keeps_a_bad_rows_key_and_all_keys_if_that_is_unknown(embedded):
    feed = Feed(embedded, mode="snapshot_reconcile_soft_delete", merge_keys="id")
    feed.source["read"]["source_complete"] = True
    feed.load("1,1,", "2,2,", "3,3,", "4,4,")
    assert feed.run("1,1,", "2,N/A,", "3,3,").rows_deactivated == 1
    for _ in range(2):  # the second load finds the source unchanged
        result = feed.run("1,1,", "2,2")
        assert (outcomes(result), result.rows_deactivated) == ({"unchanged": 1, "quarantined": 1}, 0)
        assert any("so the snapshot deactivated no key" in warning for warning in result.warnings)
    assert feed.replay() == {"quarantined": 1}
    assert embedded.rows("id", "v", "is_active") == [(1, 1, True), (2, 2, True), (3, 3, True), (4, 4, False)]


def test_detect_deletes_spares_bad_rows_and_a_replay_brings_back_no_deleted_key(embedded):
    feed = Feed(embedded, **UPSERT, detect_deletes=True, watermark_columns="day")
    feed.load("1,1,2024-01-01", "2,2,2024-01-01", "3,3,2024-01-01")
    result = feed.run("1,1,2024-01-01", "2,N/A,2024-01-02", "x,3,2023-01-01")
    assert any("so detect_deletes removed no key" in warning for warning in result.warnings)
    assert len(embedded.rows()) == 3
    assert feed.load("1,1,2024-01-01", "2,N/A,2024-01-02")["deleted"] == 1
    assert feed.load("1,1,2024-01-01")["deleted"] == 1
    assert feed.mend(MARKER).replay() == {}
    assert embedded.rows("id") == [(1,)]


def test_a_replay_yields_to_what_has_happened_to_the_key_since(embedded):
    feed = Feed(embedded, "id string, v int, day string", **UPSERT, delete_when="day = 'gone'")
    feed.contract["transform"] = {"cast": {"id": "int"}}
    feed.load("1,1,", "2,2,", "3,3,", "4,4,", "5,5,")
    assert feed.load("1,N/A,", "2,N/A,", "#3,30,", "4,N/A,", "5,N/A,gone") == {"quarantined": 5}
    feed.load("1,10,", "2,,gone", "3,,gone")
    mended = {"derive": {"id": "cast(replace(id, '#', '') as int)"}}
    assert feed.mend(MARKER).replay(transform=mended) == {
        "updated": 1,
        "deleted": 1,
        "late_ignored": 1,
        "quarantined": 1,
    }
    assert embedded.rows("id", "v") == [(1, 10), (4, None)]


def test_a_watermark_quarantines_a_row_once_and_no_row_is_appended_twice(embedded):
    feed = Feed(embedded, watermark_columns="day").with_cast_days()
    lines = ["1,N/A,2024-01-01", "2,2,2024-01-02!", "3,3,2024-01-03", "4,4,2024-01-04!", "5,5"]
    assert feed.load(*lines) == {"inserted": 1, "quarantined": 4}
    assert feed.load() == {"already_loaded": 5}
    assert feed.mend_days().replay() == {"inserted": 2, "quarantined": 2}
    assert feed.load() == {"inserted": 1, "already_loaded": 4}
    assert feed.replay() == {"late_ignored": 1, "quarantined": 1}
    assert embedded.rows("id") == [(1,), (2,), (3,), (4,)]
    assert len(feed.reasons()) == 4


def test_a_mended_row_at_the_watermark_is_appended_once(embedded):
    feed = Feed(embedded, "id int, v double, day date", watermark_columns="day")
    lines = ["1,1,2024-01-01", '2,"2,5",2024-01-01']
    assert feed.load(*lines) == {"inserted": 1, "quarantined": 1}
    embedded.refuses(feed.mend({"decimalSeparator": ","}).source, "replay them first", **feed.contract)
    assert feed.replay() == {"inserted": 1}
    assert feed.load(*lines, "3,3,2024-01-01") == {"inserted": 1, "already_loaded": 2}
    assert embedded.rows("id", "v") == [(1, 1.0), (2, 2.5), (3, 3.0)]


def test_a_slice_whose_rows_are_all_bad_stays_until_their_replay(embedded):
    feed = Feed(embedded, mode="replace", replace_by="day").with_cast_days()
    feed.load("1,1,2024-01-01", "2,2,2024-01-02", "3,3,2024-01-03")
    assert feed.load("10,N/A,2024-01-01", "20,2,2024-01-02!", "30,N/A,2024-01-03") == {"quarantined": 3}
    feed.load("31,3,2024-01-03")
    assert embedded.rows("id") == [(1,), (2,), (31,)]
    assert feed.mend_days().replay() == {"inserted": 1, "quarantined": 1}
    assert embedded.rows("id") == [(10,), (2,), (31,)]


@pytest.mark.parametrize("schema", ["id int, v int, day date", None])
def test_a_replay_does_not_apply_the_files_formats_to_folder_columns(embedded, schema):
    folder = "feed/sent=2024-01-02/rate=1.5"
    embedded.file(f"{folder}/a.csv", "id;v;day\n1;1;31.12.2023\n")
    formats = {"header": True, "sep": ";", "dateFormat": "dd.MM.yyyy", "decimalSeparator": ","}
    feed = Feed(embedded, schema, **UPSERT).mend(formats)
    feed.source["path"] = "feed"
    feed.source["read"] = feed.source.get("read", {}) | {"folder_columns": {"sent": "date", "rate": "decimal(3,1)"}}
    feed.load()
    embedded.file(f"{folder}/b.csv", "id;v;day\n2;N/A;31.12.2023\n")
    assert feed.load() == {"unchanged": 1, "quarantined": 1}
    assert feed.mend(MARKER).replay() == {"inserted": 1}
    assert embedded.rows("day", "sent", "rate") == [(date(2023, 12, 31), date(2024, 1, 2), Decimal("1.5"))] * 2


@pytest.mark.parametrize("policy", ["permissive", "additive_only"])
def test_rows_replay_after_the_source_has_renamed_one_column_and_gained_another(embedded, policy):
    columns = {"id": "int", "v": "int", "day": "date"}
    feed = Feed(embedded, None, **UPSERT, columns=columns, on_quality_fail="quarantine", schema_policy=policy)
    assert feed.load("1,1,2024-01-01", "2,N/A,2024-01-02", "3,,2024-01-03", quality_rules={"not_null": "v"}) == {
        "inserted": 1,
        "quarantined": 2,
    }
    feed.contract |= {"columns": columns | {"note": "string"}, "column_mapping": {"datum": "day"}}
    embedded.file("feed.csv", "id,v,datum,note\n4,4,2024-01-04,new\n")
    assert feed.load() == {"inserted": 1}
    unsuited = replayed(
        embedded,
        source=feed.source,
        **feed.contract | {"select_columns": ["id", "v", "datum", "note"]},
        quality_rules={"not_null": "v"},
    )
    assert "1 bad rows don't suit the contract" in unsuited.warnings[0]
    assert feed.mend(MARKER).replay() == {"inserted": 2}
    assert embedded.rows("id", "v", "day", "note")[1:3] == [
        (2, None, date(2024, 1, 2), None),
        (3, None, date(2024, 1, 3), None),
    ]


def test_replace_with_a_watermark_quarantines_a_ragged_line_once(embedded):
    feed = Feed(embedded, mode="replace", replace_by="day", watermark_columns="day")
    assert feed.load("1,1,2024-01-01", "2,2") == {"inserted": 1, "quarantined": 1}
    assert feed.load() == {"already_loaded": 2}


def test_a_corrected_file_doesnt_empty_a_slice_that_a_ragged_line_may_be_in(embedded):
    feed = Feed(embedded, mode="replace", replace_by="day")
    feed.source |= {"type": "incremental_files", "format": "csv"}
    feed.source["read"] |= {"on_changed_file": "reload", "file_column": "file"}
    feed.load("1,1,2024-01-01", "2,2,2024-01-02")
    feed.write("1,1,2024-01-01", "2,2,2024-01-02,")
    embedded.refuses(feed.source, "may belong to a slice that this load would empty", **feed.contract)
    assert feed.load("1,10,2024-01-01", "2,N/A,2024-01-02") == {"inserted": 1, "quarantined": 1}
    assert feed.mend(MARKER).replay() == {"inserted": 1}
    assert embedded.rows("id", "v", "file") == [(1, 10, "feed.csv"), (2, None, "feed.csv")]


def test_windows_quarantine_a_row_without_a_date_once(embedded):
    window = {"column": "day", "start": "2024-01-01", "end": "2024-01-03", "every": "1 day"}
    feed = Feed(embedded, mode="replace", execution={"window": window}).with_cast_days()
    result = feed.run("1,1,2024-01-01", "2,N/A,2024-01-02", "3,3,2024-01-02", "4,4,2024-01-01!", "5,N/A,2024-02-01")
    assert (result.rows_inserted, result.rows_quarantined, len(feed.reasons())) == (2, 2, 2)
    assert feed.mend_days().replay() == {"inserted": 2}
    assert embedded.rows("id") == [(1,), (2,), (3,), (4,)]
    feed.write("1,1,2024-01-01", "2,2,2024-01-02,")
    again = {"window_from": "2024-01-02", "allow_empty": True}
    embedded.refuses(feed.source, "that this load would empty", **feed.contract, **again)


def test_the_sample_for_the_pages_hides_a_bad_row_of_a_table_with_pii(project):
    project.write("rows.csv", "id,email\n1,a\nZelda,b\n3,c,Zelda\n")
    extra = "on_bad_value: quarantine\ntransform: {cast: {id: int}}"
    project.bundle("t", extra=extra)
    run_id, loader = project.json("run")["bundles"][0]["ingest"]["run_id"], Loader(project.root / "t")
    sample = quarantine_sample(loader.single().bundle, Workspace(project.root), run_id, loader, 5)
    assert sorted(row["hidden"] for row in sample) == [["id", "email"], ["line"]]
    assert "Zelda" not in repr(sample)


def test_a_rerun_doubles_nothing_and_a_restore_undoes_a_replay(embedded):
    feed = Feed(embedded, **UPSERT)
    feed.write("1,1,", "2,N/A,", "3", "3")
    for _ in range(2):
        contract = bundle(embedded, source=feed.source, **feed.contract)
        run = ingest.ingest(contract, workspace(embedded), RunContext(run_key="once"))
        assert (run.rows_quarantined, len(feed.reasons())) == (3, 3)
    assert feed.mend(MARKER).replay() == {"inserted": 1, "quarantined": 2}
    assert feed.replay() == {"quarantined": 2}
    back_to(embedded, run)
    assert feed.replay() == {"inserted": 1, "quarantined": 2}


def test_bad_rows_replay_together_with_rows_that_broke_a_rule(embedded):
    feed = Feed(embedded, **UPSERT, on_quality_fail="quarantine")
    assert feed.load("1,1,", "2,,", "3,N/A,", quality_rules={"not_null": "v"}) == {"inserted": 1, "quarantined": 2}
    assert feed.mend(MARKER).replay(quality_rules={"not_null": "v"}) == {"quarantined": 2}
    assert feed.replay() == {"inserted": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('id,v,day\n1,1,\n2,"2,\n3,3,\n', "feed.csv:3: a quote is not closed"),
        ('id,v,day\n1,1,\n2,"2,\n3,3,\n4,4"\n5,5,\n', "feed.csv:3: .* a quote may be left open"),
        ("id,v,day\n1;1;\n2;2;\n", "feed.csv:2: expected 3 fields, found 1; all of the lines are malformed"),
        ("id,v,day\n1,1,\n" + "2;2;\n" * 10, "most of the lines are malformed"),
        ("id;v;day\n1;1,5;\n2;2;\n", "set options.sep"),
    ],
)
def test_a_fault_of_the_whole_file_still_fails_the_load(embedded, text, message):
    embedded.refuses(embedded.file("feed.csv", text, options={"header": True}), message, on_bad_value="quarantine")


def test_a_ragged_first_line_without_a_header_in_another_encoding(embedded):
    options = {"encoding": "utf-16", "skipRows": 1}
    source = embedded.file("feed.csv", 'title\r\né\r\n1,"a\r\nb"\r\n2,é\r\n'.encode("utf-16"), options=options)
    assert outcomes(embedded.load(source, on_bad_value="quarantine")) == {"inserted": 2, "quarantined": 1}
    assert embedded.rows("_c0", "_c1") == [("1", "a\r\nb"), ("2", "é")]
    [(payload,)] = embedded.evidence("quarantine", "record_payload")
    assert [json.loads(payload)[f"__cf_{key}"] for key in ("file", "line", "text")] == ["feed.csv", 2, "é"]


@pytest.mark.parametrize("mode", [{"mode": "overwrite"}, {"full_refresh": True}])
def test_bad_rows_alone_dont_empty_the_table(embedded, mode):
    feed = Feed(embedded)
    feed.load("1,1,")
    feed.write("1,x,")
    embedded.refuses(feed.source, "allow_empty", **feed.contract, **mode)


@pytest.mark.parametrize("line", ["2,N/A,", "2,2"])
def test_by_default_the_error_has_the_place_and_the_way_out(embedded, line):
    feed = Feed(embedded)
    feed.write("1,1,", line)
    embedded.refuses(feed.source, "feed.csv:3: .*on_bad_value: quarantine")


@pytest.mark.parametrize(("kind", "text"), [("csv", "id,v\n1,1\n2\n"), ("jsonl", '{"id": 1, "v": 1}\n{"id"\n')])
def test_the_commands_validate_and_run_a_file_with_a_malformed_line(project, kind, text):
    options = ", options: {header: true, inferSchema: true}" * (kind == "csv")
    project.write(f"rows.{kind}", text)
    project.bundle("t", f"{{type: {kind}, path: rows.{kind}{options}}}", "on_bad_value: quarantine")
    project.cli("validate", project.root)
    assert "bad_value" in project.cli("run", project.root, "--dry-run").output
    project.cli("run", project.root)
    assert project.rows("id", "v") == [(1, 1)]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_number_with_an_exponent_is_not_rounded_into_a_decimal(lab, kind):
    held, rounded = ["1.5E+1", "1.20e-1", "100e-4", "0e-9", "1.2345e2"], ["1.23E-05", "1e-3", "1.23456e2", "10e-4"]
    lines = ["n", *held, *rounded] if kind == "csv" else [f'{{"n": {each}}}' for each in (*held, *rounded)]
    options = {"header": True} if kind == "csv" else {}
    source = lab.file(f"a.{kind}", "\n".join(lines), options=options, read={"schema": "n decimal(9,2)"})
    assert lab.load(source, on_bad_value="quarantine").rows_quarantined == len(rounded)
    assert sorted(row["n"] for row in lab.rows()) == sorted(map(Decimal, held))


def test_a_day_number_is_no_year_and_an_overflow_no_infinity(lab):
    text = "day,at,d,f\n45321,,,\n,45321,,\n,,1e999,\n,,,1e50\n2026-1-2,2026-1-2,-Infinity,1e30\n"
    read = {"schema": "day date, at timestamp, d double, f float"}
    result = lab.load(lab.file("a.csv", text, options={"header": True}, read=read), on_bad_value="quarantine")
    assert outcomes(result) == {"inserted": 1, "quarantined": 4}
    assert lab.rows()[0]["d"] == float("-inf")


def test_a_bad_value_from_an_api_or_a_database_costs_one_row(embedded, api, database):
    api.answer = lambda request: [{"id": 1, "v": "5"}, {"id": 2, "v": "N/A"}]
    database.run("CREATE TABLE feed AS SELECT * FROM (VALUES (1, '5'), (2, 'N/A')) AS given (id, v)")
    for name, source, keys in (
        ("api", api.source(read={"schema": "id int, v int"}), {}),
        ("db", database.source(table="feed"), {"transform": {"cast": {"v": "int"}}}),
    ):
        result = embedded.load(source, target_table=name, on_bad_value="quarantine", **keys)
        assert outcomes(result) == {"inserted": 1, "quarantined": 1}
        assert embedded.rows("id", "v", table=f"main.s.{name}") == [(1, 5)]
    assert [json.loads(payload)["v"] for (payload,) in embedded.evidence("quarantine", "record_payload")] == ["N/A"] * 2
