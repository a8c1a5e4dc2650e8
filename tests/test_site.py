"""`make docs`: the manual as a site."""

import json
import re
from collections import Counter

import pytest

from scripts.build_site import BrokenSiteError, build, navigation
from scripts.site_pages import GITHUB
from tests.projects import REPOSITORY

DOCS = REPOSITORY / "docs"
pytestmark = pytest.mark.xdist_group("site")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    build(REPOSITORY, out := tmp_path_factory.mktemp("site"))
    return out


def manual(root, pages):
    for name, text in pages.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def article(page):
    return re.search(r"<article.*</article>", page.read_text(encoding="utf-8"), re.S)[0]


def blocks(html):
    return Counter(re.findall(r"<(h\d|ul|ol|li|pre|table|tr|td|img|strong|em)\b", html))


def test_the_search_index_has_the_manuals_words_and_no_source_file(site):
    items = json.loads((site / "search.json").read_text(encoding="utf-8"))["items"]
    assert "reference/keys.html#the-top-level" in [
        each["location"] for each in items if "hash_strategy" in each["text"]
    ]
    assert not [each["location"] for each in items if each["location"].startswith("source/")]


def test_each_page_has_the_lists_tables_and_code_that_github_shows(site):
    for page in DOCS.rglob("*.md"):
        built = article(site / page.relative_to(DOCS).with_suffix(".html"))
        assert blocks(built) == blocks(GITHUB.render(page.read_text(encoding="utf-8"))), page.name


def test_no_page_loads_anything_from_elsewhere(site):
    elsewhere = r"""<(?:script|link|img|iframe)\b[^>]*\b(?:src|href)=["']?(?:https?:)?//[^>]*"""
    assert [tag for page in site.rglob("*.html") for tag in re.findall(elsewhere, page.read_text("utf-8"))] == []


def test_anchors_are_githubs_and_a_linked_source_file_gets_a_page(tmp_path):
    headings = "# Home\n## .xls, and `a_b`\n## Café - menu\n## Keys\n## Keys\n"
    text = "[file](../code/a.py), [folder](../code), `[code](../none)`\n\n| A |\n|---|\n| `x\\|y` |\n"
    pages = {"docs/index.md": headings + text, "code/a.py": "shown = '```'", "code/.env": "hidden"}
    build(manual(tmp_path, pages), tmp_path / "site")
    home = article(tmp_path / "site/index.html")
    assert re.findall(r'<h2 id="(.*?)"', home) == ["xls-and-a_b", "café---menu", "keys", "keys-1"]
    assert "<code>x|y</code>" in home
    sources = [article(tmp_path / "site" / path) for path in re.findall(r'href="([^"#]+)"', home)]
    assert [("shown" in each, "hidden" in each) for each in sources] == [(True, False)] * 2


def test_lists_keep_the_blocks_that_are_indented_as_github_allows(tmp_path):
    text = "# Home\nText:\n- a\n  - b\n- c\n\nText\n\n1. a\n   ```\n   b\n   ```\n   c\n2. d\n\n   e\n3. f\n"
    build(manual(tmp_path, {"docs/index.md": text}), tmp_path / "site")
    assert blocks(article(tmp_path / "site/index.html")) == {"h1": 1, "ul": 2, "ol": 1, "li": 6, "pre": 1}


@pytest.mark.parametrize("target", ["missing.md", "other.md#missing", "#missing", "../missing.py", "missing.png"])
def test_a_broken_link_fails_the_build(tmp_path, target):
    pages = {"docs/index.md": f"# Home\n[good](other.md#other), [bad]({target})", "docs/other.md": "# Other"}
    with pytest.raises(BrokenSiteError, match=r"(?s)index\.md.*missing"):
        build(manual(tmp_path, pages), tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_the_navigation_follows_the_index_and_leaves_no_page_out(tmp_path):
    index = "# Home\nSee [b](b.md).\n## Start\n[b](b.md#x) [a](r/a.md)\n## Again\n[a](r/a.md)\n"
    assert navigation(manual(tmp_path, {"index.md": index, "r/a.md": "# `A`", "b.md": "# B", "c.md": "# C"})) == [
        {"Overview": "index.md"},
        {"Start": [{"B": "b.md"}, {"A": "r/a.md"}]},
        {"Other pages": [{"C": "c.md"}]},
    ]
