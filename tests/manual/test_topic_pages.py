"""The examples that open the manual's topic pages."""

import pytest

from tests.manual.walkthrough import Walkthrough


@pytest.mark.parametrize("page", ["contracts", "loading", "erasure"])
def test_the_opening_example_prints_what_the_page_shows(project, monkeypatch, page):
    monkeypatch.chdir(project.root)
    Walkthrough(f"docs/{page}.md", monkeypatch).follow()


def test_the_access_example_filters_the_example_projects_rows(project, monkeypatch):
    monkeypatch.chdir(project.copy_example().root)
    Walkthrough("docs/access.md", monkeypatch).follow()
    rows = project.json("query", "--as", "sam@example.org", "SELECT DISTINCT region FROM main.crm.s_customers")
    assert rows == [{"region": "EMEA"}]
