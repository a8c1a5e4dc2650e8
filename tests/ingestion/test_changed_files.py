"""`on_changed_file`, and what new and corrected files do to a slice's or a key's other files."""

import shutil
from pathlib import Path

import pytest

from contractforge.ingestion.progress import file_slices
from tests.projects import outcomes
from tests.test_docs import blocks

BY_DAY = {"mode": "replace", "replace_by": "day"}
UPSERT = {"mode": "upsert", "merge_keys": "id"}
NAMED = {"file_column": "file"}


def inbox(on_changed_file="reload", **read):
    read = {"on_changed_file": on_changed_file, **read}
    return {"type": "incremental_files", "path": "in", "format": "csv", "options": {"header": True}, "read": read}


def deliver(lab, **files):
    """`a="1x 2y"` writes in/a.csv with the ids 1 and 2, of the days x and y."""
    for name, rows in files.items():
        lab.file(f"in/{name}.csv", "id,day\n" + "".join(f"{row[:-1]},{row[-1]}\n" for row in rows.split()))


def held(lab):
    return " ".join(sorted(f"{number or ''}{day}" for number, day in lab.rows("id", "day")))


@pytest.mark.parametrize("read", [{}, NAMED])
def test_a_slice_keeps_its_other_files_rows_and_loses_those_that_a_correction_drops(embedded, read):
    source = inbox(**read)
    deliver(embedded, a="1x 2y", b="3y 4z")
    embedded.load(source, **BY_DAY)
    deliver(embedded, c="5z")
    assert outcomes(embedded.load(source, **BY_DAY)) == {"inserted": 2, "already_loaded": 1}
    deliver(embedded, a="66w")
    assert embedded.load(source, dry_run=True, **BY_DAY).rows_overwritten == 3
    assert held(embedded) == "1x 2y 3y 4z 5z"
    assert "in/a.csv has changed and has none of its former slices" in embedded.load(source, **BY_DAY).warnings[0]
    assert held(embedded) == "3y 4z 5z 66w"
    assert embedded.load(source, **BY_DAY).rows_read == 0


@pytest.mark.parametrize("read", [{}, NAMED])
def test_an_archived_file_keeps_its_rows_or_stops_a_correction(embedded, read):
    source = inbox(**read)
    deliver(embedded, a="1x", b="2x")
    embedded.load(source, **BY_DAY)
    Path("in/a.csv").rename("a.csv")
    deliver(embedded, c="3x")
    late = embedded.load(source, **BY_DAY)
    assert (held(embedded), late.rows_overwritten) == ("1x 2x 3x", 0)
    assert "its rows stay in the slices of this load: in/a.csv" in late.warnings[0]
    deliver(embedded, b="22x")
    if not read:
        embedded.refuses(source, r"can't be read again \(in/a.csv is gone\)", **BY_DAY)
        Path("a.csv").rename("in/a.csv")
    assert embedded.load(source, **BY_DAY).rows_overwritten == (1 if read else 3)
    assert held(embedded) == "1x 22x 3x"


def test_under_warn_a_changed_file_neither_slips_in_nor_is_lost_and_fail_stops(embedded):
    deliver(embedded, a="1x")
    embedded.load(inbox("warn"), **BY_DAY)
    deliver(embedded, a="11x", b="2x")
    embedded.refuses(inbox("fail"), "changed since it was loaded, so nothing was loaded: in/a.csv", **BY_DAY)
    [warning] = embedded.load(inbox("warn"), **BY_DAY).warnings
    assert ("not loaded again: in/a.csv" in warning, held(embedded)) == (True, "1x 2x")
    embedded.load(inbox(), **BY_DAY)
    assert held(embedded) == "11x 2x"


def test_an_emptied_file_needs_allow_empty(embedded):
    deliver(embedded, a="1x 2y", b="3y")
    embedded.load(inbox(), **BY_DAY)
    for content in ("id,day\n", ""):
        embedded.file("in/a.csv", content)
        embedded.refuses(inbox(), "in/a.csv has changed and now has no rows", **BY_DAY)
    embedded.load(inbox(), allow_empty=True, **BY_DAY)
    embedded.refuses(inbox(), "the table has no shop, and the source is empty", mode="replace", replace_by="shop")
    embedded.refuses(inbox(**NAMED), "rows have no file", mode="replace", replace_by="file")
    assert held(embedded) == "3y"
    embedded.file("in/b.csv", "")
    assert embedded.load(inbox(), allow_empty=True, **BY_DAY).rows_overwritten == 1
    assert embedded.load(inbox(), **BY_DAY).rows_read == 0


def test_by_the_file_column_a_renamed_file_is_still_corrected(embedded):
    source, contract = inbox(**NAMED), {"mode": "replace", "replace_by": "file"}
    deliver(embedded, a="1x", b="2x")
    embedded.load(source, **contract)
    Path("in/a.csv").rename("in/c.csv")
    assert embedded.load(source, **contract).rows_read == 0
    deliver(embedded, c="11x")
    assert embedded.load(source, **contract).rows_read == 1
    assert embedded.rows("id", "file") == [("11", "c.csv"), ("2", "b.csv")]


def test_a_file_that_moves_to_another_days_folder_has_changed(embedded):
    days = {"folder_columns": {"day": "string"}}
    embedded.file("in/day=x/a.csv", "id\n1\n")
    embedded.file("in/day=y/b.csv", "id\n2\n")
    embedded.load(inbox(**days), **BY_DAY)
    Path("in/day=x/a.csv").rename("in/day=y/a.csv")
    assert "in/day=y/a.csv (moved from in/day=x/a.csv)" in embedded.load(inbox("warn", **days), **BY_DAY).warnings[0]
    embedded.load(inbox(**days), **BY_DAY)
    assert held(embedded) == "1y 2y"
    embedded.file("in/day=x/c.csv", "id\n3\n")
    assert embedded.load(inbox(**days), **BY_DAY).warnings == []


@pytest.mark.parametrize(("read", "first"), [({}, {}), (NAMED, {}), (NAMED, BY_DAY)])
def test_files_whose_slices_are_not_on_record(embedded, monkeypatch, read, first):
    """They were appended, or have too many slices."""
    monkeypatch.setattr(file_slices, "_MOST_IN_A_FILE", 1)
    deliver(embedded, a="1x 2y")
    embedded.load(inbox("warn", **read), **first)
    deliver(embedded, b="3x")
    embedded.load(inbox(**read), **BY_DAY)
    assert held(embedded) == "1x 2y 3x"
    deliver(embedded, a="11x")
    if read:
        embedded.load(inbox(**read), **BY_DAY)
        assert held(embedded) == "11x 3x"
    else:
        embedded.refuses(inbox(), "it isn't known which rows it gave", **BY_DAY)


@pytest.mark.parametrize("before", [{"column_mapping": {"file": "was"}}, {"transform": {"derive": {"file": "'?'"}}}])
def test_a_correction_finds_rows_that_the_file_column_does_not_name(embedded, before):
    deliver(embedded, a="1x", b="2x")
    embedded.load(inbox(**NAMED), **before, **BY_DAY)
    for files in ({"c": "3y"}, {"a": "11x"}):
        deliver(embedded, **files)
        embedded.load(inbox(**NAMED), schema_policy="permissive", **BY_DAY)
    assert held(embedded) == "11x 2x 3y"


def test_an_archived_file_keeps_its_rows_in_the_load_that_renames_the_slices_column_and_drops_a_folders(embedded):
    source = inbox(folder_columns={"shop": "string"})
    embedded.file("in/shop=s/a.csv", "id,day\n1,x\n")
    embedded.load(source, **BY_DAY)
    Path("in/shop=s/a.csv").unlink()
    embedded.file("in/shop=s/b.csv", "id,day\n2,x\n")
    columns = {"id": {"type": "string"}, "on": {"type": "string", "renamed_from": "day"}}
    contract = {"columns": columns, "column_mapping": {"day": "on"}, "drop_columns": "shop", "replace_by": "on"}
    for read in (1, 0):
        result = embedded.load(source, mode="replace", filter_expression="shop = 's'", **contract)
        assert (result.rows_read, embedded.rows()) == (read, [{"id": "1", "on": "x"}, {"id": "2", "on": "x"}])


def test_other_parameters_cost_an_earlier_file_no_rows(embedded):
    contract = {"filter_expression": "id = {{ parameter:id }}", **BY_DAY}
    for name, number in (("a", "1"), ("b", "2")):
        deliver(embedded, **{name: "1x 2x"})
        embedded.load(inbox(), parameters={"id": number}, **contract)
    assert held(embedded) == "1x 2x"
    deliver(embedded, a="1x")
    embedded.refuses(inbox(), "in/b.csv was loaded with other parameters", parameters={"id": "1"}, **contract)


def test_a_stricter_rule_does_not_judge_a_loaded_file_for_a_new_one_and_a_damaged_correction_empties_nothing(embedded):
    deliver(embedded, a="1x")
    embedded.load(inbox(), **BY_DAY)
    strict = {"quality_rules": {"accepted_values": {"id": ["2", "3"]}}, "on_quality_fail": "quarantine", **BY_DAY}
    deliver(embedded, b="2x")
    assert (outcomes(embedded.load(inbox(), **strict)), held(embedded)) == ({"inserted": 1}, "1x 2x")
    deliver(embedded, a="9w", b="9w")
    embedded.refuses(inbox(), "in/a.csv, in/b.csv has changed and now has no rows", **strict)
    deliver(embedded, a="1x", b="3x")
    assert "as the contract reads it today: in/a.csv" in embedded.load(inbox(), **strict).warnings[0]


def test_a_deletion_empties_only_its_own_files_part_of_a_slice(embedded):
    contract = {"delete_when": "id IS NULL", **BY_DAY}
    deliver(embedded, a="1x 2y", b="3x")
    embedded.load(inbox(), **contract)
    deliver(embedded, a="x y")
    warning, removal = embedded.load(inbox(), **contract).warnings
    assert removal.startswith("the load removes")
    assert ("other files' rows stay" in warning, held(embedded)) == (True, "3x")


def test_another_days_file_with_the_same_name_content_and_date_is_new(embedded):
    source = inbox(folder_columns={"day": "string"}) | {"path": "in/day={{ parameter:day }}"}
    embedded.file("in/day=x/a.csv", "id\n1\n")
    shutil.copytree("in/day=x", "in/day=y")
    for day in "xy":
        embedded.load(source, parameters={"day": day}, **BY_DAY)
    assert held(embedded) == "1x 1y"


def test_the_manuals_recipes(project):
    [one_day] = [text for text in blocks("docs/sources.md", "yaml") if "folder_columns" in text]
    files = project.write("files.ingestion.yaml", one_day)
    feed = project.write("feed.ingestion.yaml", blocks("docs/feeds.md", "yaml")[0])
    project.write("sales/day=2026-03-01/north.csv", "receipt\n1\n2\n3\n")
    project.write("sales/day=2026-03-01/south.csv", "receipt\n4\n")
    project.write("sales/day=2026-03-02/north.csv", "receipt\n5\n")
    project.cli("run", feed)
    project.write("sales/day=2026-03-01/north.csv", "receipt\n1\n22\n")
    assert blocks("docs/feeds.md", "text")[0] in project.cli("run", feed, "--dry-run").output
    project.cli("run", feed)
    assert project.rows("receipt", table="main.shop.sales") == [(1,), (22,), (4,), (5,)]
    assert (1, '["sales/day=2026-03-01/north.csv"]') in project.evidence(
        "runs", "files_reloaded", "reloaded_files_json"
    )

    project.write("sales/day=2026-03-01/north.csv", 'receipt\n"1\n')
    project.cli("run", files, "--param", "day=2026-03-02")
    assert project.rows("receipt", "source_file", table="main.shop.sales_by_day") == [(5, "day=2026-03-02/north.csv")]


def test_restore_takes_a_correction_back_and_replay_spares_only_the_other_files_rows(project):
    def load(**files):
        for name, text in files.items():
            project.write(f"in/{name}.csv", f"id,day\n{text}")
        return project.json("run")["bundles"][0]["ingest"]["run_id"]

    rules = "on_quality_fail: quarantine\nquality_rules: {accepted_values: {id: ['1', '2', '22']}}\n"
    project.bundle("t", str(inbox(**NAMED)), f"mode: replace\nreplace_by: day\n{rules}")
    first = load(a="1,x\n7,x\n", b="2,x\n8,x\n")
    (project.root / "in/a.csv").unlink()
    load(b="22,x\n")
    project.cli("restore", "t", "--to-run", first, "--yes")
    assert held(project) == "1x 2x"
    load(c="9,x\n")
    assert held(project) == "1x 22x"
    project.edit("t.ingestion.yaml", rules, "")
    project.cli("replay", "t")
    assert held(project) == "1x 22x 7x 9x"


@pytest.mark.parametrize(("read", "late"), [(NAMED, "3"), ({}, "9")])
def test_a_quarantined_correction_is_still_replayed_after_other_files_join_its_slice(project, read, late):
    rules = "on_quality_fail: quarantine\nquality_rules: {accepted_values: {id: ['1', '3', '4']}}\n"
    project.bundle("t", str(inbox(**read)), f"mode: replace\nreplace_by: day\n{rules}")
    for name, number in (("a", "1"), ("a", "7"), ("b", late), ("c", "4")):
        file = project.write(f"in/{name}.csv", f"id,day\n{number},x\n")
        project.cli("run")
        file.unlink()
        assert ("1x" in held(project)) == (name == "a")
    project.edit("t.ingestion.yaml", rules, "")
    project.cli("replay", "t")
    assert held(project).split() == sorted(["4x", "7x", f"{late}x"])


def test_a_renamed_bundle_keeps_the_rows_of_files_that_it_never_listed(project):
    project.write("in/a.csv", "id,day\n1,x\n")
    bundle = project.bundle("t", str(inbox(**NAMED)), "mode: replace\nreplace_by: day")
    project.cli("run")
    bundle.rename(bundle.with_name("u.ingestion.yaml"))
    (project.root / "in/a.csv").unlink()
    for name, number in (("b", 2), ("c", 3)):
        project.write(f"in/{name}.csv", f"id,day\n{number},x\n")
        assert ("1 stored rows of its slices stay" in project.cli("run").output) == (name == "b")
    assert held(project) == "1x 2x 3x"


def test_a_reloaded_file_does_not_undo_later_files(embedded):
    for files in ({"a": "1x 2x 3x"}, {"b": "2y"}):
        deliver(embedded, **files)
        embedded.load(inbox(), **UPSERT)
    deliver(embedded, a="1w 2w 3w 4w", c="3z")
    result = embedded.load(inbox(), **UPSERT)
    assert held(embedded) == "1w 2y 3z 4w"
    assert result.warnings == ["later files have the keys of 2 rows of a corrected file, and still win"]
    Path("in/b.csv").rename("b.csv")
    deliver(embedded, a="1v 2v")
    embedded.refuses(inbox(), r"might undo the changes of later files.*\(in/b.csv is gone\)", **UPSERT)


def test_a_deduplication_chooses_again_among_the_files_of_one_load(embedded):
    contract = {"transform": {"deduplicate": {"keys": "id", "order_by": "day DESC"}}, **UPSERT}
    deliver(embedded, a="1m 2m", b="1n 2n")
    embedded.load(inbox(), **contract)
    deliver(embedded, a="1a 2z 3a")
    embedded.load(inbox(), **contract)
    assert held(embedded) == "1n 2z 3a"


def test_a_sequence_decides_without_the_later_files(embedded):
    contract = {"sequence_by": "day", **UPSERT}
    for name, rows in (("a", "1,x,old\n2,x,old\n"), ("b", "2,y,new\n"), ("a", "1,x,mended\n2,x,mended\n")):
        file = embedded.folder / embedded.file(f"in/{name}.csv", f"id,day,v\n{rows}")["path"]
        result = embedded.load(inbox(), **contract)
        file.unlink()
    assert outcomes(result) == {"updated": 1, "late_ignored": 1}
    assert embedded.rows("id", "v") == [("1", "mended"), ("2", "new")]


def test_a_table_keeps_its_name_for_a_column_that_later_files_rename(project):
    read = "options: {header: true}, read: {on_changed_file: reload}"
    source = f"{{type: incremental_files, format: csv, path: in, {read}}}"
    keyed, mapped = "mode: upsert\nmerge_keys: id\n", "column_mapping: {haulier: carrier}\n"
    project.bundle("a", source, keyed)
    project.write("in/1.csv", "id,carrier\n1,a\n")
    project.cli("run")
    project.write("in/1.csv", "id,carrier\n1,corrected\n")
    project.write("in/2.csv", "id,haulier\n2,b\n")
    project.bundle("a", source, keyed + mapped)
    assert "add renamed_from: haulier to carrier under columns" in project.cli("run", status=2).stderr
    columns = "columns: {id: string, carrier: {type: string, renamed_from: haulier}}"
    project.bundle("a", source, keyed + mapped + columns)
    project.cli("run")
    assert project.rows("id", "carrier", table="main.s.a") == [("1", "corrected"), ("2", "b")]
