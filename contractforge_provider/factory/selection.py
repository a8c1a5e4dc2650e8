"""Choosing some of a project's bundles."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Entry
from contractforge.errors import UsageError

Selectors = str | Sequence[str]


def _tags(entry: Entry) -> set[str]:
    """A tag with a value is chosen by its key, its value, or `key=value`."""
    if (bundle := entry.bundle) is None:
        return set()
    found: set[str] = set()
    table = bundle.annotations.table.tags if bundle.annotations else None
    for tags in filter(None, (bundle.ingestion.tags, bundle.operations and bundle.operations.tags, table)):
        if isinstance(tags, Mapping):
            found |= {form for key, value in tags.items() for form in (key, str(value), f"{key}={value}")}
        else:
            found |= set(map(str, tags if isinstance(tags, list) else [tags]))
    return found


def _matches(selector: str, entry: Entry, root: Path) -> bool:
    kind, _, value = selector.partition(":")
    if kind == "folder":
        return entry.files.folder.is_relative_to(root / value)
    if kind == "layer":
        return entry.layer == value.lower()
    if kind == "tag":
        return value in _tags(entry)
    if kind == "bundle":
        return entry.stem == value
    raise UsageError(f"'{selector}' is not a selector; write folder:..., layer:..., tag:... or bundle:...")


def selected(graph: Graph, root: Path, select: Selectors, exclude: Selectors) -> Graph:
    select, exclude = ([given] if isinstance(given, str) else list(given) for given in (select, exclude))

    def is_chosen(entry: Entry) -> bool:
        # An invalid bundle's tags or layer may be unknown. It is kept then, so that its failure shows.
        unknown = ("tag:",) + ("layer:",) * (entry.layer is None) if entry.bundle is None else ()
        wanted = not select or any(_matches(each, entry, root) or each.startswith(unknown) for each in select)
        return wanted and not any(_matches(each, entry, root) for each in exclude)

    if not (stems := {stem for stem, entry in graph.entries.items() if is_chosen(entry)}):
        raise UsageError(f"no bundle is left by select={select} and exclude={exclude}")
    return graph.only(stems)
