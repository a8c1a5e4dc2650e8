"""The pieces of Markdown that the reference's pages share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from scripts.headings import anchor_of, title_of

_DOCS = Path(__file__).parents[2] / "docs"


def code(words: Iterable[object]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A column without any text is left out."""
    columns = [column for column in zip(head, *rows, strict=True) if any(column[1:])]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in zip(*columns, strict=True)]
    return "\n".join([lines[0], "|" + "---|" * len(columns), *lines[1:]]) if lines else ""


def link(text: str, page: str, heading: str) -> str:
    return f"[{text}]({page}#{anchor_of(heading)})"


def explained_in(topics: str) -> str:
    """`topics` has the names of pages in docs/, separated by spaces."""
    links = (f"[{title_of(_DOCS / f'{name}.md')}](../{name}.md)" for name in topics.split())
    return f"See {', '.join(links)}."


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
