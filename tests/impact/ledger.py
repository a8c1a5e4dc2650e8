"""The worked example of the manual, as a project."""

from tests.test_docs import blocks

PAGE = "docs/changes.md"
CENTS, CONSUMERS, EUROS = blocks(PAGE, "yaml")[:3]
INGESTION, TABLE = "movements.ingestion.yaml", "main.finance.movements"


def in_cents(project):
    project.write("project.yaml", "name: ledger\n")
    project.write("movements.csv", blocks(PAGE, "csv")[0])
    project.write("movements.consumers.yaml", CONSUMERS)
    project.write(INGESTION, CENTS)
    return project


def load(project, *arguments):
    return project.json("run", *arguments)["bundles"][0]["ingest"]
