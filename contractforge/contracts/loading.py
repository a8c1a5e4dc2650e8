"""Loading the bundles at a path. One invalid bundle never stops the others from loading."""

from __future__ import annotations

import glob
import os
import re
from collections import defaultdict
from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from contractforge.contracts.assembly import draft_from_files, draft_from_values
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import MAX_BYTES
from contractforge.contracts.names import TableName
from contractforge.contracts.project import BundleFiles, Project, bundle_at, find_root, project_file_in
from contractforge.contracts.table_refs import TableRefs, layer_and_target
from contractforge.contracts.validation import intact_parts, validated
from contractforge.errors import ContractError, Problem, UsageError, suggestion

_TARGET_TABLE = re.compile(rb"""\btarget["']?\s*:.*?\btable["']?\s*:\s*["']?([\w-]+)""", re.S)


@dataclass(frozen=True)
class Entry:
    """A bundle found on disk: either the valid `bundle`, or the `problems` that make it invalid."""

    files: BundleFiles
    bundle: Bundle | None
    problems: tuple[Problem, ...] = ()
    layer: str | None = None
    target: TableName | None = None
    graph_problems: tuple[Problem, ...] = ()
    """The `problems` that involve other bundles, so that loading this bundle alone would not find them."""
    has_sla: bool = False
    intact: Bundle | None = None
    """The valid parts of an invalid bundle, such as its owners, SLA and PII. It is never run."""
    unreadable: frozenset[str] = frozenset()
    """The invalid parts that `intact` lacks: section names, `source` or `target`."""

    @property
    def facts(self) -> Bundle | None:
        return self.bundle or self.intact

    @property
    def stem(self) -> str:
        return self.files.stem

    def require(self) -> Bundle:
        if self.bundle is None:
            raise ContractError(self.problems)
        return self.bundle

    def broken_by(self, problem: Problem) -> Entry:
        return replace(
            self,
            bundle=None,
            intact=self.facts,
            problems=(*self.problems, problem),
            graph_problems=(*self.graph_problems, problem),
        )

    def likely_table(self) -> str:
        """The target's table name, guessed from a file that doesn't parse, so that its readers still wait for it."""
        with suppress(OSError), self.files.main_file.open("rb") as file:
            if match := _TARGET_TABLE.search(file.read(MAX_BYTES)):
                return match[1].decode().lower()
        return self.stem.lower()


class Loader:
    """Loads the bundles of the project that holds `path`, and knows which of them `path` selects."""

    def __init__(self, path: str | Path, env: str | None = None) -> None:
        self.path = _resolved_path(Path(path))
        self._single = bundle_at(self.path) if not self.path.is_dir() or _names_a_bundle(self.path) else None
        self.project = Project(self._single.folder if self._single else self.path, env)
        self._refs = TableRefs(self.project)
        self._entries: dict[Path, Entry] = {}
        self._left_out: set[str] = set()

    @property
    def names_one_bundle(self) -> bool:
        return self._single is not None

    def keep_only(self, stems: Container[str]) -> None:
        """Narrow the selection to these stems."""
        self._left_out = {files.stem for files in self.project.bundle_files if files.stem not in stems}

    def chooses(self, bundle: Path) -> bool:
        if bundle.name in self._left_out:
            return False
        return bundle == self._single.path if self._single else bundle.parent.is_relative_to(self.path)

    def substitute(self, entry: Entry) -> None:
        self._entries[entry.files.path] = entry

    def entry(self, files: BundleFiles) -> Entry:
        if files.path not in self._entries:
            self._entries[files.path] = self._load(files)
        return self._entries[files.path]

    def _load(self, files: BundleFiles) -> Entry:
        draft = draft_from_files(files, self.project)
        operations = draft.data.get("operations")
        has_sla = isinstance(operations, Mapping) and bool(operations.get("freshness_sla_minutes"))
        try:
            bundle = validated(draft, self.project, self._refs)
        except ContractError as error:
            layer, target = layer_and_target(draft.data) or (None, None)
            if target and self.project.environment:
                target = replace(target, catalog=self.project.environment.real_catalog(target.catalog))
            intact, unreadable = intact_parts(draft, self.project, self._refs)
            return Entry(files, None, error.problems, layer, target, (), has_sla, intact, unreadable)
        return Entry(files, bundle, (), bundle.ingestion.layer, bundle.target, has_sla=has_sla)

    def chosen(self, stems: Container[str] | None = None) -> list[Entry]:
        """One entry for each stem under the path, or only for `stems`."""
        if self._single:
            return [self.entry(self._single)]
        by_stem: dict[str, list[BundleFiles]] = defaultdict(list)
        for files in self.project.bundle_files:
            if (stems is None or files.stem in stems) and self.chooses(files.path):
                by_stem[files.stem].append(files)
        if not by_stem:
            raise UsageError(f"no bundle (a <name>.ingestion.yaml file) in {self.path}")
        return [self._unique_entry(same_stem) for same_stem in by_stem.values()]

    def _unique_entry(self, same_stem: list[BundleFiles]) -> Entry:
        entry = self.entry(same_stem[0])
        for other in same_stem[1:]:
            message = f"{self.project.shown(other.main_file)} has the same name, '{other.stem}'; rename one of them"
            entry = entry.broken_by(Problem(message, self.project.shown(entry.files.main_file)))
        return entry

    def single(self) -> Entry:
        """The one bundle that the path names."""
        entries = self.chosen()
        if len(entries) > 1:
            raise UsageError(f"{self.path} holds {len(entries)} bundles; name one, such as {entries[0].files.path}")
        return entries[0]

    def may_write(self, table: TableName) -> list[Entry]:
        """The bundles that load the table, and the invalid bundles that seem to."""
        entries = map(self.entry, self.project.mentioning(table.table))
        return [e for e in entries if (e.target == table if e.target else e.likely_table() == table.table)]

    def writers_of(self, table: TableName) -> list[Bundle]:
        return [entry.bundle for entry in self.may_write(table) if entry.bundle]


def _names_a_bundle(path: Path) -> bool:
    """Whether a folder's path means the bundle of the same name, as when that folder holds only the bundle's data."""
    return bundle_at(path) is not None and next(path.rglob("*.ingestion.*"), None) is None


def project_folder(folder: Path) -> Path:
    """The folder itself or, at the top of a repository, the project in its `contracts/`."""
    inner = folder / "contracts"
    holds_project = project_file_in(inner) or (
        (inner / ".contractforge").is_dir() and not (folder / ".contractforge").is_dir()
    )
    return inner if holds_project and not find_root(folder) else folder


def _resolved_path(given: Path) -> Path:
    path = given.parent.resolve() / given.name if given.name not in ("", "..") else given.resolve()
    if path == project_file_in(path.parent):
        return path.parent
    if path.is_dir():
        return project_folder(path.resolve())
    if bundle_at(path) is None:
        if root := find_root(path.parent):
            named = [file.parent / path.name for file in sorted(root.rglob(f"{glob.escape(path.name)}.ingestion.*"))]
            if len(named) == 1:
                where = os.path.relpath(named[0])
                raise UsageError(f"{given} is neither a bundle nor a folder. Did you mean '{where}'?")
        stems = {file.name.split(".")[0] for file in path.parent.glob("*")} - {path.name}
        raise UsageError(f"{given} is neither a bundle nor a folder.{suggestion(path.name, stems)}")
    return path


def load_bundle(path: str | Path, env: str | None = None) -> Bundle:
    """The bundle at `path`, which is its folder and stem or one of its files."""
    return Loader(path, env).single().require()


def bundle_from_values(stem: str, values: Mapping[str, Any], project: Project) -> Bundle:
    return validated(draft_from_values(stem, values, project), project, TableRefs(project))
