import pytest

from tests.projects import outcomes

MARK = {"watermark_columns": "day"}
FIRST = {"id": 1, "amount": 5, "name": "a", "day": 1}


@pytest.mark.parametrize(
    "change",
    [
        {
            "transform": {"cast": {"amount": "decimal(22,2)"}},
            "extensions": {"databricks": {"allow_type_widening": True}},
        },
        {"select_columns": ["id", "day"]},
        {"transform": {"standardize": {"name": "upper"}}},
    ],
)
def test_a_change_of_columns_doubles_no_row_at_the_mark(embedded, change):
    embedded.load([FIRST], **MARK)
    assert outcomes(embedded.load([FIRST], **MARK, **change)) == {"already_loaded": 1}
    embedded.load([FIRST, FIRST | {"id": 2}], **MARK, **change)
    assert embedded.rows("id") == [(1,), (2,)]


def test_an_append_is_refused_where_new_rows_at_the_mark_cannot_be_told_from_old(embedded):
    embedded.load([FIRST], **MARK)
    embedded.refuses([FIRST, FIRST | {"id": 2}], "can't be told from loaded", **MARK, select_columns=["id", "day"])


def test_text_that_sorts_wrongly_is_no_watermark(embedded):
    embedded.refuses([{"day": "31/01/2024"}], "holds dates as text", **MARK)
    embedded.load([{"day": "9"}], **MARK)
    embedded.refuses([{"day": "10"}], "holds numbers as text", **MARK)


def test_the_mark_keeps_its_type_when_a_file_looks_narrower(embedded):
    for value in ("10.6", "11"):
        embedded.load(embedded.file("a.csv", f"day\n{value}\n", options={"header": True, "inferSchema": True}), **MARK)
    assert embedded.rows("day") == [(10.6,), (11.0,)]


def test_a_full_refresh_under_a_finished_run_key_runs_once(embedded):
    embedded.load([FIRST], run_key="k")
    assert [embedded.load([FIRST], run_key="k", full_refresh=True).status for _ in range(2)] == ["SUCCESS", "SKIPPED"]


def test_an_append_only_table_says_so(lab):
    contract = {
        "mode": "upsert",
        "merge_keys": "id",
        "extensions": {"databricks": {"delta_properties": {"delta.appendOnly": True}}},
    }
    lab.load([FIRST], **contract)
    lab.refuses([FIRST | {"amount": 6}], "has delta.appendOnly set", **contract)


@pytest.mark.parametrize("later", ["2026-10-25T02:30:00.5+02:00", "2026-10-25T02:10:00+01:00"])
def test_times_as_text_that_would_sort_wrongly_are_refused(embedded, later):
    for at in ("2026-10-25T02:20:00+02:00", "2026-10-25T02:30:00+02:00"):
        assert embedded.load([{"at": at}], watermark_columns="at").rows_inserted == 1
    embedded.refuses([{"at": later}], "times of several forms", watermark_columns="at")
