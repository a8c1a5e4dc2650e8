"""The pages and the approval screen while access changes, as a steward and an approver see them."""

import csv
import io

import pytest
from playwright.sync_api import expect

from tests.ui.deployed import LAYOUT_FAULTS, reads

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ui")]

FUNCTIONS = "".join(
    f"CREATE FUNCTION main.security.{name}(value STRING) RETURNS STRING RETURN '***';\n"
    for name in ("hide", "a_new_mask_with_a_name_that_is_rather_long", "refused")
)
GOVERNED = """
    annotations: {columns: {email: {pii: {type: email}}}}
    access:
      grants: [{principal: analysts, privileges: SELECT}, {principal: finance, privileges: SELECT}]
      column_masks: {email: main.security.hide}
"""
PLAIN = "access: {grants: [{principal: team, privileges: SELECT}]}"


@pytest.fixture
def governed(deployed):
    deployed.write("functions/masks.sql", FUNCTIONS)
    deployed.bundle("a", extra=GOVERNED)
    return deployed


@pytest.mark.page_fault(1, 2, 8, 11, 21)
def test_a_change_from_before_its_plan_to_its_rejection(governed, log_in):
    governed.bundle("b", extra=PLAIN)
    governed.deploy()
    assert governed.run("first", bundles=["a"]) == "success"
    page = log_in("sec")
    frame = governed.contract(page, "a")
    email = frame.get_by_role("region", name="Columns").get_by_role("row", name="email")
    expect(email.get_by_role("cell").last).to_have_text(
        reads("None", "Pending: Set the mask on email to main.security.hide")
    )
    expect(frame.get_by_role("region", name="Access", exact=True)).to_have_text(
        reads("No grant, filter or mask", "Grant SELECT to analysts")
    )

    governed.command("run")
    governed.command("apply-access", "--yes")
    governed.edit("a.ingestion.yaml", ", {principal: finance, privileges: SELECT}", "")
    governed.edit("a.ingestion.yaml", "hide", "a_new_mask_with_a_name_that_is_rather_long")
    governed.deploy()
    expect(governed.listed(page, "a")).to_contain_text("its access contract has changed since the last check")

    governed.question(run := governed.ask("all"))
    expect(governed.listed(page, "b")).to_contain_text("In sync")
    expect(frame.get_by_role("link", name="Access to review")).to_have_text(reads("1", "Access"))
    frame.get_by_role("link", name="Waiting for approval").click()
    expect(page.get_by_text("Apply 2 access changes (2 destructive)?").first).to_be_visible()
    changes = page.locator("p:has-text('Destructive') + ul li")
    expect(changes).to_have_text(
        [reads("Replace the mask on email", "rather_long()"), reads("Revoke SELECT from finance")]
    )
    assert changes.first.evaluate(
        "item => item.scrollWidth <= item.clientWidth && item.getBoundingClientRect().right <= innerWidth"
    )
    page.get_by_role("button", name="Reject").click()
    assert governed.ending(run) == "success"

    expect(governed.listed(page, "a")).to_contain_text(reads("Rejected", "rejected by sec; 2 pending"))
    expect(governed.listed(page, "b")).to_contain_text("In sync")
    governed.evidence(page, governed.access_dag, run)
    expect(frame.locator("details.work[open] > summary")).to_have_text([reads(".a", "Rejected")])
    expect(frame.locator("details.work:not([open]) > summary")).to_have_text([reads(".b", "No change")])
    expect(frame.get_by_role("row", name="SELECT for finance")).to_contain_text(reads("Pending", "Destructive"))
    governed.contract(page, "a")
    expect(email.get_by_role("cell").last).to_have_text(reads("main.security.hide()", "Pending: Replace the mask"))
    expect(frame.get_by_role("region", name="Access", exact=True)).to_have_text(
        reads("In effect", "finance: SELECT", "Pending", "Revoke SELECT from finance")
    )
    expect(governed.contract(page, "b").get_by_text("No change has been applied.")).to_be_visible()


@pytest.mark.page_fault(1, 9, 21)
def test_a_dry_run_from_the_form_and_an_apply_that_half_fails(governed, log_in):
    governed.command("run")
    governed.command("apply-access", "--yes")
    governed.edit("a.ingestion.yaml", "finance", '"=cmd|x"')
    governed.edit("a.ingestion.yaml", "hide", "refused")
    governed.delta("_contractforge.catalog.access").alter.add_constraint({"refuses": "state_json NOT LIKE '%refused%'"})
    governed.deploy()
    page = log_in("dev")
    frame = governed.contract(page, "a")
    frame.get_by_role("link", name="Apply access").click()
    frame.get_by_label("Reason").fill("   ")
    expect(frame.locator("input:invalid")).to_have_count(1)
    body = {"logical_date": None, "conf": {"reason": "   "}}
    assert governed.api.post(f"/dags/{governed.access_dag}/dagRuns", json=body).status_code == 400
    frame.get_by_label("Reason").fill("a try")
    frame.get_by_label("Dry run").check()
    frame.get_by_role("button", name="Start the run").click()
    expect(frame.locator("details.work > summary")).to_have_text([reads(".a", "Dry run")])

    governed.answer(run := governed.ask("half", "a"), "Approve")
    assert governed.ending(run) == "failed"
    governed.evidence(page, governed.access_dag, run)
    for item, state in {
        "SELECT for finance": "Revoked",
        "Column mask": "Failed",
        "SELECT for =cmd": "Not tried",
    }.items():
        expect(frame.get_by_role("row", name=item).get_by_role("cell").nth(1)).to_contain_text(state)
    expect(governed.listed(page, "a")).to_contain_text(reads("Partly applied", "2 pending"))

    row = governed.listed(page, "a", "/access")
    expect(row.get_by_role("cell")).to_have_text(
        [
            reads(".a"),
            "analysts",
            "email: main.security.hide()",
            "",
            reads("Partly applied", "Grant SELECT to =cmd|x"),
            reads("UTC"),
        ]
    )
    assert frame.locator("main").evaluate(LAYOUT_FAULTS) == []
    with page.expect_download() as download:
        frame.get_by_role("link", name="Download CSV").click()
    lines = csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig")))
    assert sorted((line["principal"], line["column"], line["in_effect"]) for line in lines) == [
        ("", "email", "main.security.hide()"),
        ("'=cmd|x", "", "none"),
        ("analysts", "", "granted"),
    ]


@pytest.mark.page_fault(7, 9, 21)
def test_an_answer_is_shown_though_the_contract_became_invalid_while_its_plan_waited(deployed, log_in):
    stems = ["rejected", "approved", "cleared", "marked"]
    for stem in stems:
        deployed.bundle(stem, extra=PLAIN)
    deployed.command("run")
    deployed.deploy()
    runs = {stem: deployed.ask(stem, stem) for stem in stems}
    questions = {stem: deployed.question(run) for stem, run in runs.items()}
    assert deployed.api.get(f"{questions['marked']}/-1/hitlDetails").json()["subject"] == "Apply 1 access change?"
    for stem in stems[:3]:
        deployed.edit(f"{stem}.ingestion.yaml", "SELECT", "SELCT")
    deployed.answer(runs["rejected"], "Reject")
    deployed.answer(runs["approved"], "Approve")
    deployed.clear(deployed.access_dag, runs["cleared"], "approve")
    deployed.api.patch(questions["marked"], json={"new_state": "success"}).raise_for_status()
    assert [deployed.ending(run) for run in runs.values()] == ["success", "failed", "failed", "failed"]

    page, new_run = log_in("dev"), "Start a new run of the access DAG"
    shown = {
        "rejected": reads("Rejected", "rejected by sec"),
        "approved": reads("Apply failed", "'SELCT' is not a table privilege", new_run, "approved by sec"),
        "cleared": reads("Approve failed", "already asked for an approval once", new_run),
        "marked": reads("nobody approved", new_run, "Approve", "Marked a success by hand"),
    }
    for stem, text in shown.items():
        expect(deployed.evidence(page, deployed.access_dag, runs[stem]).locator("details.work")).to_have_text([text])
    history = deployed.contract(page, "rejected").get_by_role("region", name="Access history")
    expect(history).to_contain_text(reads("Rejected", "dev", "rejected by sec"))


@pytest.mark.page_fault(10, 12)
def test_a_plan_that_is_sure_to_fail_or_leaves_a_table_out_asks_nobody(governed, log_in):
    governed.bundle("misspelt", extra=PLAIN)
    governed.bundle("fine", extra=PLAIN)
    governed.command("run")
    governed.edit("a.ingestion.yaml", "security.hide", "security.hdie")
    governed.edit("misspelt.ingestion.yaml", "SELECT", "SELCT")
    governed.deploy()
    run = governed.ask("all")
    assert governed.ending(run) == "failed"
    assert governed.api.get(f"/dags/{governed.access_dag}/dagRuns/{run}/hitlDetails").json()["hitl_details"] == []
    expect(governed.evidence(log_in("dev"), governed.access_dag, run).locator("details.work")).to_have_text(
        [
            reads(".a", "Plan failed", "main.security.hdie is not defined"),
            reads(".misspelt", "Plan failed", "'SELCT'"),
            reads(".fine", "Held up"),
        ]
    )


@pytest.mark.page_fault(13)
def test_access_that_outlives_its_contract_is_pointed_out(deployed, log_in):
    deployed.bundle("a", extra=PLAIN)
    deployed.command("run")
    deployed.command("apply-access", "--yes")
    deployed.bundle("a")
    deployed.deploy()
    assert deployed.run("first") == "success"
    page = log_in("dev")
    expect(deployed.listed(page, "a")).to_contain_text(reads("In effect with no contract", "To revoke it"))
    expect(deployed.listed(page, "a", "/access").get_by_role("cell").nth(1)).to_have_text("team")

    deployed.edit("a.ingestion.yaml", "table: a", "table: another")
    deployed.deploy()
    expect(deployed.listed(page, "a")).to_contain_text(reads("Never run", "no load is known", "No access contract"))
    expect(deployed.listed(page, "a", "/access").get_by_role("cell").nth(1)).to_have_text("Not known")
