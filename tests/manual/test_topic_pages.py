"""The examples that open the manual's topic pages."""

import pytest

from tests.manual.walkthrough import Walkthrough


@pytest.mark.parametrize("page", ["contracts", "loading", "erasure"])
def test_the_opening_example_prints_what_the_page_shows(project, monkeypatch, page):
    monkeypatch.chdir(project.root)
    Walkthrough(f"docs/{page}.md", monkeypatch).follow()
