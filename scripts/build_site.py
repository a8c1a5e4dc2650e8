"""Build docs/ as a searchable site with Zensical, in build/site. A broken link or anchor fails the build.

Zensical reads a copy of the pages. The copy has the navigation that docs/index.md gives, and a page for each file or
folder outside docs/ that the manual links to, so the site needs no repository beside it.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from scripts.headings import title_of
from scripts.site_pages import for_the_site

_SETTINGS = Path(__file__).with_name("site.yml")
_LANGUAGES = {".py": "python", ".yaml": "yaml", ".sql": "sql", ".toml": "toml", ".json": "json", ".sh": "sh"}


class BrokenSiteError(Exception):
    pass


def navigation(docs: Path) -> list[dict[str, Any]]:
    """A group for each `##` heading of index.md, with the pages that it is the first to link to."""
    unplaced = {page.relative_to(docs).as_posix(): title_of(page) for page in sorted(docs.rglob("*.md"))}
    del unplaced["index.md"]
    groups = {}
    for section in re.split(r"^## ", (docs / "index.md").read_text(encoding="utf-8"), flags=re.M)[1:]:
        linked = re.findall(r"\]\(([^)#]+\.md)", section)
        groups[section.partition("\n")[0]] = [{unplaced.pop(page): page} for page in linked if page in unplaced]
    groups["Other pages"] = [{title: page} for page, title in unplaced.items()]
    return [{"Overview": "index.md"}, *({name: pages} for name, pages in groups.items() if pages)]


def _listing(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        return "This file is not text."
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    return f"{fence}{_LANGUAGES.get(file.suffix, 'text')}\n{text.rstrip()}\n{fence}"


def source_page(source: Path, repository: Path) -> str:
    """A page that shows a file, or each file of a folder but the hidden and the compiled ones."""
    parts = ["---\nsearch: {exclude: true}\n---", f"# `{source.relative_to(repository).as_posix()}`"]
    for file in sorted(source.rglob("*")):
        name = file.relative_to(source)
        if file.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in name.parts):
            parts += [f"## `{name.as_posix()}`", _listing(file)]
    return "\n\n".join(parts if source.is_dir() else [*parts, _listing(source)]) + "\n"


def _link_on_the_site(repository: Path, copy: Path, page: Path, target: str) -> str:
    if re.match(r"\w+:|#", target):
        return target
    docs, linked = repository / "docs", (page.parent / target.partition("#")[0]).resolve()
    if not (linked.exists() and linked.is_relative_to(repository)):
        raise BrokenSiteError(f"{page.relative_to(repository)}: the link to {target} leads nowhere")
    if linked.is_relative_to(docs):
        if linked.is_dir():
            raise BrokenSiteError(f"{page.relative_to(repository)}: {target} is a folder; link to a page in it")
        return target
    shown = copy / "source" / f"{linked.relative_to(repository)}.txt.md"
    shown.parent.mkdir(parents=True, exist_ok=True)
    shown.write_text(source_page(linked, repository), encoding="utf-8")
    return Path(os.path.relpath(shown, copy / page.parent.relative_to(docs))).as_posix()


def build(repository: Path, out: Path) -> None:
    docs = repository / "docs"
    with TemporaryDirectory() as scratch:
        copy, settings = Path(scratch, "docs"), Path(scratch, "mkdocs.yml")
        shutil.copytree(docs, copy)
        shutil.copy(_SETTINGS.with_suffix(".css"), copy)
        for page in docs.rglob("*.md"):
            text = for_the_site(page.read_text(encoding="utf-8"), partial(_link_on_the_site, repository, copy, page))
            (copy / page.relative_to(docs)).write_text(text, encoding="utf-8")
        nav = json.dumps(navigation(docs), ensure_ascii=False)
        settings.write_text(f"{_SETTINGS.read_text(encoding='utf-8')}\nnav: {nav}\n", encoding="utf-8")
        command = [sys.executable, "-m", "zensical", "build", "--strict", "--config-file", str(settings)]
        built = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if built.returncode:
            raise BrokenSiteError(click.unstyle(built.stdout))
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(Path(scratch, "site"), out)


if __name__ == "__main__":
    root = Path(__file__).resolve().parents[1]
    try:
        build(root, root / "build" / "site")
    except BrokenSiteError as error:
        sys.exit(str(error))
