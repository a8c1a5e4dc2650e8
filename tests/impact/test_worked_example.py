import json
import shlex
from decimal import Decimal

from tests.impact.ledger import EUROS, INGESTION, PAGE, TABLE, in_cents, load
from tests.test_docs import blocks


def test_from_cents_to_euros_and_back(project):
    first = load(in_cents(project))
    project.write(INGESTION, EUROS)
    assert project.cli("impact", ".", status=1).stdout == blocks(PAGE, "text")[0]

    for _ in range(2):
        stopped = project.cli("run", status=1).stderr
        assert "month-end (owner: finance): the unit of amount is EUR, and it needs cents" in stopped
        assert "tax-report" not in stopped
    assert project.rows("amount", table=TABLE) == [(1999,), (250,)]
    assert {name for name, blocked in project.evidence("impact", "consumer", "blocked") if blocked} == {
        "month-end",
        "bank-export",
    }

    runs = project.evidence("runs")
    shadow, compare, record = (shlex.split(line)[1:] for line in blocks(PAGE, "sh")[0].splitlines())
    project.cli(*shadow)
    assert project.evidence("runs") == runs
    assert "agree on 2 rows" in project.cli(*compare).stdout
    markdown = project.cli(*record, status=1).stdout
    new, old = markdown.split("### New problems")[1].split("### Problems that were already there")
    assert "| month-end | the unit of amount is EUR, and it needs cents | finance | 2027-03-31 |" in new
    assert ("tax-report" in new, "tax-report" in old) == (False, True)
    assert "**They agree.**" in markdown
    assert "| amount | 2249 | 2249.00 |" in markdown
    assert "Approval for production" in markdown.split("## Not established")[1]
    report = project.json("impact", ".", status=1)
    assert (report["actualRowsValidated"], report["productionApproval"]) == (True, False)

    project.edit("movements.consumers.yaml", "on_break: fail", "on_break: warn")
    assert any("breaks month-end" in warning for warning in load(project, "--full-refresh")["warnings"])
    assert project.rows("amount", "currency", table=TABLE) == [(Decimal("19.99"), "EUR"), (Decimal("2.50"), "EUR")]

    project.cli(*shlex.split(blocks(PAGE, "sh")[1].replace("RUN_ID", first["run_id"]))[1:], "--yes")
    assert project.rows(table=TABLE) == [{"movement_id": 1, "amount": 1999}, {"movement_id": 2, "amount": 250}]
    project.edit("movements.consumers.yaml", "on_break: warn", "on_break: fail")
    project.cli("run", "--full-refresh", status=1)


def test_the_manuals_case_file_is_valid(project):
    assert json.loads(project.cli("impact", stdin=blocks(PAGE, "json")[0]).stdout)["newlyIncompatible"] == ["month-end"]
