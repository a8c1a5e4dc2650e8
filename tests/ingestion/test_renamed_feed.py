"""A feed whose files lose or rename a column."""

import pytest

from contractforge.errors import ContractError
from tests.ingestion.test_changed_files import BY_DAY, NAMED, deliver, inbox

COLUMNS = {"id": "string", "day": "string", "net": {"type": "string", "renamed_from": "amount"}}


def test_a_corrected_file_that_lacks_a_column_is_named_among_its_slices_other_files(embedded):
    for name in "abc":
        embedded.file(f"in/{name}.csv", f"id,day,amount\n{name},x,1\n")
    embedded.load(inbox(), **BY_DAY)
    embedded.file("in/a.csv", "Details,,Values\nid,day,amount\na,x,1\n")
    plain = {"type": "csv", "path": "in", "options": {"header": True}}
    embedded.refuses(plain, "a.csv: its first line names none of the known columns", **BY_DAY)
    embedded.file("in/a.csv", "id,day,amount\na,x,1\n")
    embedded.file("in/b.csv", "id,day\nb,x\n")
    [warning] = embedded.load(inbox(), **BY_DAY).warnings
    assert "b.csv lacks amount, which the table has" in warning
    [warning] = embedded.load(plain, dry_run=True, **BY_DAY).warnings
    assert "b.csv lacks amount, which a.csv has" in warning


def test_each_file_may_have_the_old_name_or_the_new(embedded):
    selected = ["id", "day", "amount"]
    renamed = {**BY_DAY, "columns": COLUMNS, "column_mapping": {"amount": "net"}, "select_columns": selected}
    embedded.file("in/a.csv", "id,day,amount\na,x,1\n")
    embedded.load(inbox(), **BY_DAY)
    embedded.file("in/b.csv", "id,day,Net\nb,y,2\n")
    embedded.load(inbox(), **renamed)
    assert sorted(embedded.rows("id", "net")) == [("a", "1"), ("b", "2")]
    assert not embedded.load(inbox(), full_refresh=True, **renamed).warnings
    assert sorted(embedded.rows("id", "net")) == [("a", "1"), ("b", "2")]
    plain = {"type": "csv", "path": "in", "options": {"header": True}}
    assert embedded.load(plain, dry_run=True, **renamed).rows_inserted == 2
    with pytest.raises(ContractError, match="if some files have amount and others net, add column_mapping"):
        embedded.load(plain, **BY_DAY, columns=COLUMNS)


def test_a_dry_run_does_not_count_the_rows_that_stay_as_lost(embedded):
    source = inbox(**NAMED)
    deliver(embedded, a="1x 2x", b="3x 4x 5x")
    embedded.load(source, **BY_DAY)
    deliver(embedded, a="11x")
    dry = embedded.load(source, dry_run=True, filter_expression="id <> ''", **BY_DAY)
    assert dry.summary().endswith("day x would lose 2 and get 1")


def test_names_with_commas_are_told_to_be_a_list(embedded):
    with pytest.raises(ContractError, match=r"write a list: \[id, day\]"):
        embedded.load([{"id": 1, "day": "x"}], mode="replace", replace_by="id, day")
