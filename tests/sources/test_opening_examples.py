"""The examples that open the manual's pages on sources and on bad values."""

from tests.test_docs import blocks


def test_a_folder_of_csv_files_loads(project):
    project.write("customers.ingestion.yaml", blocks("docs/sources.md", "yaml")[0])
    project.write("customers/north.csv", "id,name\n1,Al\n")
    project.write("customers/south.csv", "id,name\n2,Bo\n")
    project.cli("run")
    assert project.rows("id", "name", table="main.crm.customers") == [(1, "Al"), (2, "Bo")]


def test_a_replay_recovers_the_row_that_now_converts(project):
    contract = blocks("docs/bad-values.md", "yaml")[0]
    project.write("orders.ingestion.yaml", contract)
    project.write("orders.csv", blocks("docs/bad-values.md", "text")[0])
    project.cli("run")
    assert project.evidence("runs", "rows_inserted", "rows_quarantined") == [(1, 3)]
    project.write("orders.ingestion.yaml", contract.replace("header: true", "header: true, nullValue: N/A"))
    project.cli("replay", "orders")
    assert project.rows("id", table="main.sales.orders") == [(1,), (2,)]
