import shutil

import pytest

from tests.projects import outcomes

INBOX = {"type": "incremental_files", "path": "in", "format": "csv", "options": {"header": True}}


@pytest.mark.fault(4)
def test_a_file_is_the_same_whichever_secrets_the_run_has_seen(project, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_NAME", "shop")
    project.write("shop.csv", "id\n1\n")
    project.write("in/shop_1.csv", "id\n1\n")
    project.bundle("a", "{type: csv, path: '{{ secret:db/name }}.csv', options: {header: true}}")
    project.bundle("b", str(INBOX))
    for arguments in (["run"], ["run", "b"], ["run"]):
        project.cli(*arguments)
    assert (project.rows("id", table="main.s.b"), project.evidence("files", "path")) == ([("1",)], [("in/***_1.csv",)])


@pytest.mark.fault(4)
def test_two_files_whose_names_differ_only_in_a_secret_are_two_files(embedded, monkeypatch):
    for number, tenant in enumerate(("north", "south")):
        monkeypatch.setenv("CONTRACTFORGE_SECRET_IN_TENANT", tenant)
        embedded.file(f"in/{tenant}/a.csv", f"id\n{number}\n")
        embedded.load(INBOX | {"path": "in/{{ secret:in/tenant }}"})
    assert embedded.rows("id") == [("0",), ("1",)]
    assert "north" not in embedded.all_evidence_but_quarantine()


@pytest.mark.fault(4)
def test_a_file_that_is_moved_renamed_or_reached_by_another_path_is_not_loaded_again(embedded):
    embedded.file("in/a.csv", "id\n1\n")
    embedded.load(INBOX)
    assert embedded.load(INBOX | {"path": "in/../in"}).rows_read == 0
    shutil.move("in", "moved")
    shutil.move("moved/a.csv", "moved/renamed.csv")
    embedded.file("moved/b.csv", "id\n1\n")
    assert outcomes(embedded.load(INBOX | {"path": "moved"})) == {"inserted": 1}
    embedded.file("moved/renamed.csv", "id\n2\n")
    assert "not loaded again: moved/renamed.csv" in embedded.load(INBOX | {"path": "moved"}).warnings[0]


@pytest.mark.fault(4)
def test_a_folder_that_is_copied_without_its_dates_is_not_loaded_again(embedded):
    embedded.file("in/a.csv", "id\n1\n")
    embedded.load(INBOX)
    embedded.file("copy/a.csv", "id\n1\n")
    assert [embedded.load(INBOX | {"path": "copy"}).rows_read for _ in range(2)] == [0, 0]


def test_files_that_a_plain_source_loaded_are_not_appended_again(embedded):
    embedded.file("in/a.csv", "id\n1\n")
    embedded.load(INBOX | {"type": "csv"})
    embedded.file("in/b.csv", "id\n2\n")
    embedded.refuses(INBOX, "may have loaded in/a.csv without listing it")
    shutil.move("in/a.csv", "a.csv")
    embedded.load(INBOX)
    assert embedded.rows("id") == [("1",), ("2",)]


@pytest.mark.fault(37)
def test_the_advice_for_a_changed_file_gives_the_right_table_in_an_append(embedded):
    for name in "ab":
        embedded.file(f"in/{name}.csv", f"id,v\n{name},old\n")
    embedded.load(INBOX)
    shutil.move("in/a.csv", "a.csv")
    embedded.file("in/b.csv", "id,v\nb,corrected\n")
    [warning] = embedded.load(INBOX).warnings
    assert "in/b.csv. To replace its rows, run a full refresh after putting back in/a.csv" in warning
    shutil.move("a.csv", "in/a.csv")
    embedded.load(INBOX, full_refresh=True)
    assert (embedded.rows("id", "v"), embedded.load(INBOX).warnings) == ([("a", "old"), ("b", "corrected")], [])


@pytest.mark.fault(37)
def test_the_advice_for_a_changed_file_gives_the_right_table_under_a_key(embedded):
    contract = {"mode": "upsert", "merge_keys": "id"}
    embedded.file("in/a.csv", "id,v\n1,old\n")
    embedded.load(INBOX, **contract)
    embedded.file("in/a.csv", "id,v\n1,corrected\n")
    assert "Deliver the corrected rows in a new file" in embedded.load(INBOX, **contract).warnings[0]
    embedded.file("in/a2.csv", "id,v\n1,corrected\n")
    embedded.load(INBOX, **contract)
    assert embedded.rows("id", "v") == [("1", "corrected")]
