"""Choosing some of a project's bundles, with selectors in the style of dbt's."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Entry
from contractforge.errors import Problem, UsageError, suggestion

Selectors = str | Sequence[str]
_WITH_RELATIVES = re.compile(r"(?:(?P<up>[0-9]{0,4})\+)?(?P<core>.+?)(?:\+(?P<down>[0-9]{0,4}))?", re.S)
_KINDS = ("folder", "layer", "tag", "bundle")


def _listed(given: Selectors) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def needs_whole_graph(*given: Selectors) -> bool:
    """Whether a selector depends on other bundles than the one that it is asked about."""
    return any(not re.fullmatch(r"\w+:[^+\s,]*", each) for selectors in given for each in _listed(selectors))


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


def _relatives(stems: set[str], neighbours: Callable[[str], set[str]], depth: str | None) -> set[str]:
    """`depth` is the number beside a `+`: empty for no limit, and None where there is no `+`."""
    found, fresh, steps = set(stems), stems, 0
    while depth is not None and fresh and (not depth or steps < int(depth)):
        fresh, steps = {each for stem in fresh for each in neighbours(stem)} - found, steps + 1
        found |= fresh
    return found


class _Selection:
    def __init__(self, graph: Graph, root: Path) -> None:
        self._graph, self._root = graph, root
        self.warnings: list[Problem] = []

    def stems(self, selectors: Selectors, *, keeps_unknown: bool) -> set[str]:
        """Spaces join selectors and commas intersect them, unless a tag or folder really has that name."""
        found: set[str] = set()
        for text in _listed(selectors):
            is_one_name = text.partition(":")[0] in _KINDS and self._matching(text)
            for word in [text] if is_one_name else text.split() or [text]:
                parts = [word] if is_one_name else list(filter(None, word.split(","))) or [word]
                found |= set.intersection(*(self._with_relatives(part, keeps_unknown) for part in parts))
        return found

    def _with_relatives(self, selector: str, keeps_unknown: bool) -> set[str]:
        match = None if self._matching(selector) else _WITH_RELATIVES.fullmatch(selector)
        up, core, down = match.groups() if match else (None, selector, None)
        if not (stems := self._matching(core)):
            self._report_unmatched(core)
        if keeps_unknown:  # An invalid bundle's tags or layer may be unknown. It is kept, so that its failure shows.
            invalid = (entry for entry in self._graph.entries.values() if entry.bundle is None)
            stems |= {e.stem for e in invalid if core.startswith(("tag:",) + ("layer:",) * (e.layer is None))}
        upstream = self._graph.upstream
        dependants = _relatives(stems, lambda stem: {each for each in upstream if stem in upstream[each]}, down)
        return _relatives(stems, upstream.__getitem__, up) | dependants

    def _matching(self, selector: str) -> set[str]:
        return {stem for stem, entry in self._graph.entries.items() if self._matches(selector, entry)}

    def _matches(self, selector: str, entry: Entry) -> bool:
        kind, _, value = selector.partition(":")
        if kind == "folder" and value:
            return entry.files.folder.is_relative_to(self._root / value)
        if kind == "layer" and value:
            return entry.layer == value.lower()
        if kind == "tag" and value:
            return value in _tags(entry)
        if kind == "bundle" and value:
            return entry.stem == value
        tables = [entry.target, entry.facts and entry.facts.written_target] if "." in selector else []
        names = [entry.stem, *(str(table) for table in tables if table)]
        return any(name == selector or fnmatchcase(name.lower(), selector.lower()) for name in names)

    def _report_unmatched(self, selector: str) -> None:
        kind, colon, _ = selector.partition(":")
        if colon and kind not in _KINDS:
            raise UsageError(
                f"'{selector}' is not a selector; write a bundle's name, folder:..., layer:..., tag:... or bundle:..."
            )
        if not colon and "*" not in selector:
            hint = suggestion(selector, self._graph.entries)
            folder = (
                f" For the folder, write folder:{selector}" if selector and (self._root / selector).is_dir() else ""
            )
            raise UsageError(f"no bundle here is named '{selector}'.{hint or folder}")
        self.warnings.append(Problem(f"the selector '{selector}' matches no bundle"))


def selected(graph: Graph, root: Path, select: Selectors, exclude: Selectors) -> Graph:
    selection = _Selection(graph, root)
    wanted = selection.stems(select, keeps_unknown=True) if select else set(graph.entries)
    if not (stems := wanted - selection.stems(exclude or (), keeps_unknown=False)):
        raise UsageError(f"no bundle is left by select={_listed(select)} and exclude={_listed(exclude)}")
    return replace(graph.only(stems), warnings=graph.warnings + ([] if graph.is_partial else selection.warnings))
