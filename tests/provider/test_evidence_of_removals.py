"""What the Evidence tab and a table's history say of loads that replace, delete and rename."""

from types import SimpleNamespace

import pytest

import contractforge
from contractforge_provider.reports import HEADLINE, REPORT, Contacts, key_of
from tests.provider.test_calendar import text_of

WINDOWS = {"window": {"column": "day", "every": "1 day", "start": "2026-03-01", "end": "2026-03-04"}}
DAILY = {"mode": "replace", "execution": WINDOWS, "transform": {"cast": {"day": "date"}}}


@pytest.fixture
def shown(monkeypatch):
    """The text of a load's Evidence tab, and of its line in the history."""
    from contractforge_provider.operators import reporting
    from contractforge_provider.ui.database import Instance
    from contractforge_provider.ui.rendering import Page, _templates, rendered
    from contractforge_provider.ui.run_evidence import Step, Work

    xcoms = {}
    monkeypatch.setattr(
        reporting, "push", lambda context, key, value: xcoms.update({key: value.parsed(value.dumped())})
    )

    def show(result):
        reporting.publish({}, result, Contacts())
        task = Instance("d", "r", "t", -1, "failed" if result.error_type else "success", None, None, None, None)
        step = Step("ingest", task, *(xcoms[key_of(kind, result.bundle)] for kind in (HEADLINE, REPORT)))
        works = [Work("t", None, [step])]
        page = rendered("evidence.html", everything=works, page=Page(works, "", 20), query={}).body.decode()
        line = _templates.get_template("history.html").module.load_rows([(step.attempt, step.headline)])
        return SimpleNamespace(
            evidence=text_of(page[page.index("<main") : page.index("</main>")]), history=text_of(line)
        )

    return show


def test_replaced_slices_are_listed_as_text_with_their_rows_before_and_after(embedded, shown):
    contract = {"mode": "replace", "replace_by": "shop", "delete_when": "id = 0"}
    embedded.load([{"id": n, "shop": shop} for n, shop in enumerate(["<b>", "<b>", "<b>", "x"], 1)], **contract)
    rows = [{"id": 1, "shop": "<b>"}, {"id": 0, "shop": "x"}, {"id": 5, "shop": "y"}]
    slices = "shop <b> 3 1 2 fewer shop x 1 0 Emptied shop y 0 1 New"

    dry = shown(embedded.load(rows, dry_run=True, **contract))
    assert f"Slices that would be replaced Slice Rows before Rows after Change {slices}" in dry.evidence
    assert "4 would be replaced" in dry.evidence
    assert "Would be: 4 rows replaced, 1 row deleted" in dry.history
    real = shown(embedded.load(rows, **contract))
    assert f"Slices replaced Slice Rows before Rows after Change {slices}" in real.evidence
    assert "Succeeded 4 rows replaced, 1 row deleted" in real.history


def test_deleted_and_late_rows_are_counted(embedded, shown):
    contract = {"mode": "upsert", "merge_keys": "id", "sequence_by": "n", "delete_when": "n = 9"}
    embedded.load([{"id": 1, "n": 5}, {"id": 2, "n": 5}], **contract)
    pages = shown(embedded.load([{"id": 1, "n": 9}, {"id": 2, "n": 4}], **contract))
    assert "2 read = 1 deleted + 1 late ignored" in pages.evidence
    assert "1 row deleted, 1 late row ignored" in pages.history


def test_a_backfill_has_the_findings_of_all_its_windows_and_says_what_a_failure_left(embedded, shown):
    rows = [{"id": id, "day": f"2026-03-0{day}"} for id, day in [(1, 1), (None, 1), (2, 2), (None, 2), (3, 3)]]
    contract = DAILY | {"quality_rules": {"not_null": "id"}, "on_quality_fail": "quarantine"}
    pages = shown(embedded.load(rows, **contract))
    assert "3 planned, 3 loaded" in pages.evidence
    assert "id_not_null Quarantined 2 in the window 2026-03-01" in pages.evidence
    assert "Succeeded 3 windows" in pages.history

    with pytest.raises(contractforge.ContractForgeError) as caught:
        embedded.load(rows[:1], window_from="2026-03-01", **contract)
    evidence = shown(caught.value.result).evidence
    assert "Yes, in part 1 of 3 windows were loaded, and they stay" in evidence
    assert "3 planned, 1 loaded, 1 failed, 1 not tried" in evidence


def test_a_rename_and_a_drop_are_named_in_a_dry_run_and_in_the_load(embedded, shown):
    embedded.load([{"id": 1, "mail": "a", "fax": "b"}], mode="upsert", merge_keys="id")
    columns = {"id": {"type": "bigint"}, "email": {"type": "string", "renamed_from": "mail"}}
    contract = {"mode": "upsert", "merge_keys": "id", "columns": columns, "drop_columns": "fax"}
    for dry_run, state, note in [(True, "Would be applied", "Would be: "), (False, "Applied", "Succeeded ")]:
        pages = shown(embedded.load([{"id": 1, "email": "a"}], dry_run=dry_run, **contract))
        assert f"mail → email rename column string {state}" in pages.evidence
        assert f"fax drop column string {state}" in pages.evidence
        assert f"{note}mail renamed to email, fax dropped" in pages.history


def test_a_corrected_file_is_named(tmp_path, shown):
    read = {"file_column": "file", "on_changed_file": "reload"}
    source = {"type": "incremental_files", "path": str(tmp_path / "in"), "format": "csv", "read": read}
    target = {"target_schema": "s", "target_table": "t", "engine": "embedded", "warehouse": tmp_path / "warehouse"}
    (tmp_path / "in").mkdir()
    for text in ("1\n2\n", "3\n"):
        (tmp_path / "in/a&b.csv").write_text(text)
        result = contractforge.ingest(source, mode="replace", replace_by="file", **target)
    pages = shown(result)
    assert "1 changed file reloaded" in pages.evidence
    assert "in/a&b.csv Slices replaced" in pages.evidence
    assert "2 rows replaced, 1 file reloaded" in pages.history


def test_a_follower_of_a_table_says_which_changes_it_read(embedded, shown):
    source = {"type": "table", "table": "main.s.bronze", "read": {"changes": True}}
    embedded.load([{"id": 1}], target_table="bronze")
    first, quiet = (shown(embedded.load(source, mode="upsert", merge_keys="id")) for _ in range(2))
    assert "Read all rows, because" in first.evidence
    assert "Succeeded no row has changed" in quiet.history
    assert "Log held" not in quiet.evidence
