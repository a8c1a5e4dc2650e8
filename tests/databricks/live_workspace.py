"""`make test-databricks`. Its name keeps it out of every other run of the tests."""

import os

from tests.databricks import live


def test_on_a_real_workspace(project, monkeypatch):
    for name, value in (live.SIGN_IN | {"CONTRACTFORGE_ENGINE": "databricks"}).items():
        monkeypatch.setenv(name, value)
    with live.scratch_schema(project, catalog := os.environ["CATALOG"]) as schema:
        live.load_annotate_protect_and_reload(project, catalog, schema)
