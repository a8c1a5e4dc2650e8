from decimal import Decimal

import pytest

from contractforge import ContractForgeError
from contractforge.context import RunContext
from contractforge.contracts.loading import Loader
from contractforge.errors import ReconciliationError
from contractforge.impact.findings import Request
from contractforge.steps.ingest import replay
from contractforge.steps.maintain import maintain
from contractforge.steps.reconcile import reconcile
from tests.projects import outcomes
from tests.steps_on import back_to, bundle, workspace

PII = {"columns": {"email": {"description": "Theirs.", "pii": {"type": "email"}}}}


def compared(lab, a, b, **request):
    try:
        return reconcile(a, b, Request(**request), Loader(lab.folder), workspace(lab), RunContext())
    except ReconciliationError as error:
        return error.result


def test_each_kind_of_difference_is_counted_and_nothing_is_rounded(lab):
    def rows(*listed):
        return [dict(zip(("id", "zone", "amount", "email"), row, strict=True)) for row in listed]

    lab.load(
        rows((1, "n", 100, "a@x"), (2, "s", 2, "b@x"), (3, "s", 5, "c@x"), (4, "s", 7, "d@x")),
        mode="upsert",
        merge_keys="id",
        annotations=PII,
    )
    euros = [
        (1, "n", "1", "z@x"),
        (2, "s", "0.015", "b@x"),
        (4, "s", "0.07", "d@x"),
        (4, "s", "0.07", "d@x"),
        (9, "s", "0", None),
    ]
    lab.load(rows(*((key, zone, Decimal(amount), email) for key, zone, amount, email in euros)), target_table="u")
    found = compared(lab, "main.s.t", "main.s.u", mapped={"amount": "amount * 100"}, by=["zone"])
    counts = [
        found[name] for name in ("rows_a", "rows_b", "missing", "extra", "duplicated_a", "duplicated_b", "differing")
    ]
    assert (found.status, counts, found.inexact) == ("FAILED", [4, 5, 1, 1, 0, 1, 2], {"amount": 1})
    assert found.totals == {"amount": ["114", "115.500"]}
    assert [(each["group"], each["agrees"]) for each in found.details.groups] == [
        ({"zone": "s"}, False),
        ({"zone": "n"}, True),
    ]
    assert found.details.samples["differing"] == [
        {"id": "1", "email": {"a": "<PII>", "b": "<PII>"}},
        {"id": "2", "amount": {"a": "2", "b": "1.500"}},
    ]
    assert "@x" not in repr(found.details) + lab.all_evidence_but_quarantine()


def test_versions_without_keys_are_matched_as_whole_rows(embedded):
    first = embedded.load([{"n": 1, "tags": ["a"]}, {"n": None, "tags": None}]).table_version_after
    embedded.load([{"n": 1, "tags": ["a"]}, {"n": 1, "tags": ["a"]}])
    assert compared(embedded, f"main.s.t@{first}", f"main.s.t@{first}").status == "SUCCESS"
    found = compared(embedded, f"main.s.t@{first}", "main.s.t")
    assert (found.missing, found.extra) == (0, 2)


@pytest.mark.parametrize(
    ("b", "asked", "cause"),
    [
        ("main.s.t@9", {}, "has no version 9"),
        ("main.s.t@x", {}, "a version is a number"),
        ("main.s.none", {}, "there is no table"),
        ("main.s.t", {"keys": ["idd"]}, "Did you mean 'id'"),
        ("main.s.t", {"by": ["email"]}, "holds PII"),
        ("main.s.t", {"mapped": {"id": "length(email)"}, "totals": ["id"]}, "holds PII"),
        ("main.s.t", {"mapped": {"id": "1; DROP TABLE t"}}, "the mapping of id"),
    ],
)
def test_a_wrong_request_is_explained(embedded, b, asked, cause):
    embedded.load([{"id": 1, "email": "a@x"}], annotations=PII)
    with pytest.raises(ContractForgeError, match=cause):
        compared(embedded, "main.s.t", b, **asked)


def test_a_restore_takes_rows_columns_and_watermark_back_and_keeps_todays_comments(lab):
    old, new = [{"at": 1, "email": "a"}], [{"at": 1, "email": "b", "more": 1}, {"at": 2, "email": "c", "more": 2}]
    first = lab.load(old, watermark_columns="at")
    later = lab.load(new + old, watermark_columns="at", annotations=PII, run_key="k")
    result = back_to(lab, first)
    assert ([run["run_id"] for run in result.runs_undone], result.rows_lost) == ([later.run_id], 2)
    assert lab.rows() == old
    assert lab.delta().schema().fields[1].metadata["comment"] == "Theirs."
    assert "pii_type" in lab.delta().metadata().configuration["contractforge.tags"]
    assert outcomes(lab.load(new + old, watermark_columns="at", run_key="k")) == {"already_loaded": 1, "inserted": 2}


def test_files_load_again_after_a_restore_which_can_itself_be_undone(embedded):
    source = {"type": "incremental_files", "path": "in", "format": "jsonl"}
    runs = []
    for n in (1, 2):
        embedded.file(f"in/{n}.jsonl", f'{{"n": {n}}}')
        runs.append(embedded.load(source))
    back_to(embedded, runs[0])
    back_to(embedded, runs[1])
    assert embedded.load(source).rows_read == 0
    back_to(embedded, runs[0])
    assert embedded.load(source).rows_inserted == 1
    assert embedded.rows("n") == [(1,), (2,)]


def test_the_rejected_rows_of_an_undone_run_are_replayed_only_once_they_are_read_again(embedded):
    contract = {"quality_rules": {"not_null": "v"}, "on_quality_fail": "quarantine", "run_key": "k"}
    first = embedded.load([{"id": 1, "v": "a"}])
    rows = [{"id": 2, "v": None}, {"id": 3, "v": "c"}]
    embedded.load(rows, **contract)
    back_to(embedded, first)
    assert replay(bundle(embedded), workspace(embedded), RunContext()).status == "SKIPPED"
    embedded.load(rows, **contract)
    replay(bundle(embedded), workspace(embedded), RunContext())
    assert embedded.rows("id") == [(1,), (2,), (3,)]


def test_nothing_is_restored_unconfirmed_or_once_the_table_has_moved(embedded):
    first = embedded.load([{"n": 1}])
    embedded.load([{"n": 2}])
    assert back_to(embedded, first, lambda plan: None).status == "SKIPPED"
    with pytest.raises(ContractForgeError, match="changed after this was shown"):
        back_to(embedded, first, lambda plan: embedded.load([{"n": 3}]) and "me")
    assert len(embedded.rows()) == 3


def test_vacuumed_history_is_refused(lab):
    first = lab.load([{"n": 1}])
    lab.load([{"n": 2}], mode="overwrite")
    lab.delta().vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(ContractForgeError, match="vacuumed"):
        back_to(lab, first)
    assert lab.rows("n") == [(2,)]


def test_maintain_keeps_old_watermarks_for_as_long_as_old_files(embedded):
    first, second = (embedded.load([{"at": n}], watermark_columns="at") for n in (1, 2))
    list(maintain([bundle(embedded)], workspace(embedded), None, None))
    back_to(embedded, first)
    list(maintain([bundle(embedded)], workspace(embedded), None, 0))
    with pytest.raises(ContractForgeError, match="vacuumed"):
        back_to(embedded, second)
