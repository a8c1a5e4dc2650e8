"""The manual's recipes for renaming and dropping, with consumers, masks and restores."""

import json
import textwrap

import pytest

from tests.impact.ledger import PAGE, load
from tests.test_docs import blocks

RENAMED, HIDDEN, MASKED_AGAIN = map(textwrap.dedent, blocks(PAGE, "yaml")[3:])
FIRST = RENAMED[: RENAMED.index("column_mapping")]
INGESTION, ACCESS, TABLE = "customers.ingestion.yaml", "customers.access.yaml", "main.crm.customers"
ROWS = [("1", "ana@example.org"), ("2", "bo@example.org")]


@pytest.fixture
def crm(project):
    project.write("project.yaml", "name: crm\n")
    project.write("customers.csv", blocks(PAGE, "csv")[1])
    project.write(INGESTION, FIRST)
    return project


def test_a_rename_and_a_drop_wait_for_the_consumers_and_the_tags_stay_the_contracts(crm):
    crm.write("customers.annotations.yaml", "columns: {mail: {tags: {team: crm, old: 'yes'}}}")
    crm.write("customers.consumers.yaml", "consumers: [{id: letters, fields: [{name: mail, type: string}]}]")
    crm.write("faxes.ingestion.yaml", "source: crm.customers\ntarget: {schema: crm, table: faxes}\nselect_columns: fax")
    load(crm, "customers")
    crm.write(INGESTION, RENAMED)
    assert "columns.mail: main.crm.customers has no such column" in crm.cli("validate", status=2).output
    crm.write("customers.annotations.yaml", "columns: {email: {tags: {team: crm}}}")
    report = crm.cli("impact", "customers", status=1).stdout
    for line in ("email: absent -> string, renamed from mail", "new: mail is missing", "new: fax is missing"):
        assert line in report
    assert "letters (owner: unknown): mail is missing" in crm.cli("run", "customers", status=1).output
    assert "mail" in crm.types(TABLE)

    crm.edit("customers.consumers.yaml", "name: mail", "name: email")
    assert blocks(PAGE, "text")[1].strip() in crm.cli("run", "customers", "--dry-run").output
    assert load(crm, "customers")["rows_unchanged"] == 2
    assert (list(crm.types(TABLE)), crm.rows("customer_id", "email", table=TABLE)) == (["customer_id", "email"], ROWS)
    tags = json.loads(crm.delta(TABLE).metadata().configuration["contractforge.tags"])
    assert tags["columns"] == {"email": {"team": "crm"}}


def test_no_step_of_a_rename_a_drop_or_a_restore_shows_a_masked_value(crm):
    def seen():
        """All that an analyst gets."""
        rows = crm.json("query", f"SELECT * FROM {TABLE}", "--as", "analysts")
        return {value for row in rows for name, value in row.items() if name != "customer_id"}

    def apply(access, status=0):
        crm.write(ACCESS, access)
        crm.cli("apply-access", "customers", "--yes", status=status)

    def restore(status):
        return crm.cli("restore", "customers", "--to-run", first["run_id"], "--yes", status=status).output

    crm.write("functions/security.sql", blocks(PAGE, "sql")[0])
    masked = MASKED_AGAIN.replace("row_filters", "# row_filters")
    first = load(crm)
    version = crm.delta(TABLE).version()
    apply(masked.replace("email,", "mail, function: security.hide}, {column: fax,"))

    # With all the files edited at once, neither the load nor the access goes through.
    crm.write(INGESTION, RENAMED)
    apply(masked, status=1)
    for command in ("validate", "run"):
        refusal = crm.cli(command, status=2).output
        assert "mail can't be renamed to email while the mask on mail depends on it" in refusal
        assert "fax can't be dropped while the mask on fax depends on it" in refusal
    assert seen() == {"***"}

    apply(HIDDEN)
    load(crm)
    assert (seen(), crm.rows("customer_id", "email", table=TABLE)) == (set(), ROWS)
    apply(MASKED_AGAIN)
    apply(masked)
    assert seen() == {"***"}

    refusal = restore(status=1)
    assert "email can't be renamed back to mail while the mask on email depends on it" in refusal
    assert "fax had a mask before it was dropped" in refusal
    samples = crm.cli("reconcile", f"{TABLE}@{version}", TABLE, "--map", "mail='other'", "--map", "fax=''", status=1)
    assert "<PII>" in samples.output
    assert ("example.org" in samples.output, "555" in samples.output) == (False, False)
    apply(HIDDEN)
    restore(status=0)
    assert (seen(), crm.rows("fax", table=TABLE)) == (set(), [("555-0100",), ("555-0101",)])
