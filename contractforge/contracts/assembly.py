"""Gathering a bundle's files into one map, in the format's load order: connection, siblings, defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from contractforge.contracts.connections import connection_block, contained_path, over_connection
from contractforge.contracts.defaults import defaults_for, with_defaults
from contractforge.contracts.documents import Block, Locator, Place, merged, without
from contractforge.contracts.operations import disagreements, lifted
from contractforge.contracts.project import SECTIONS, BundleFiles, Project
from contractforge.errors import ContractError, Problem


@dataclass
class Draft:
    """A bundle before validation. `data` is the ingestion contract, with each sibling under its section's name."""

    stem: str
    folder: Path
    root: Path
    file: str = ""
    data: Block = field(default_factory=Block)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    unreadable: set[str] = field(default_factory=set)
    """Parts that failed to load. What follows from their absence is not reported as well."""
    is_from_files: bool = True

    @property
    def locator(self) -> Locator:
        return Locator(self.data, self.file)


def draft_from_files(files: BundleFiles, project: Project) -> Draft:
    draft = Draft(
        files.stem, files.folder, project.root if project.file else files.folder, project.shown(files.main_file)
    )
    if "ingestion" not in files.sections:
        draft.errors.append(Problem(f"there is no {files.stem}.ingestion.yaml beside this file", draft.file))
        draft.unreadable.add("ingestion")
    for section in SECTIONS:
        paths = files.sections.get(section, [])
        for extra in paths[1:]:
            draft.errors.append(
                Problem(f"{paths[0].name} is the same part of the bundle; keep one", project.shown(extra))
            )
        try:
            if paths:
                _add_file(draft, section, project.read(paths[0]), project.shown(paths[0]))
        except ContractError as error:
            draft.errors += error.problems
            draft.unreadable.add(section)
    return _completed(draft, project, files.main_file)


def draft_from_values(stem: str, values: Mapping[str, Any], project: Project) -> Draft:
    draft = Draft(stem, project.root, project.root, data=without(values), is_from_files=False)
    return _completed(draft, project, project.root / stem)


def _add_file(draft: Draft, section: str, document: Block, shown: str) -> None:
    if section == "ingestion":
        wrapped = document.get("ingestion")
        draft.data = (
            merged(wrapped, without(document, "ingestion")) if isinstance(wrapped, Mapping) else without(document)
        )
    elif document or section not in draft.data:
        # A file of nothing but comments counts as absent, so that it can't remove what earlier runs set.
        draft.data[section] = document or None
        draft.data.places[section] = Place(shown, 1, "")


def _completed(draft: Draft, project: Project, file: Path) -> Draft:
    draft.data = without(draft.data, "_metadata")
    _merge_connection(draft, project)
    for section in SECTIONS[1:]:
        if isinstance(block := draft.data.get(section), Mapping):
            draft.data[section] = _unwrapped(section, block)
            if section == "operations":
                draft.errors += [
                    draft.locator.problem([section, key], "is given twice, with different values")
                    for key in disagreements(block)
                ]
    from_project = Path(project.root.name) / project.shown(file)
    draft.data = with_defaults(draft.data, defaults_for(from_project, project.document.get("defaults") or {}))
    return draft


def _unwrapped(section: str, block: Mapping[str, Any]) -> Block:
    inner = block.get(section)
    result = merged(inner, without(block, section)) if isinstance(inner, Mapping) else block
    return without(lifted(result) if section == "operations" else result, "_metadata")


def _merge_connection(draft: Draft, project: Project) -> None:
    source = draft.data.get("source")
    if not isinstance(source, Mapping) or (source.get("type") != "connection" and "connection_path" not in source):
        return
    try:
        if source.get("type") not in (None, "connection"):
            raise ValueError("goes with type: connection")
        if not isinstance(source.get("connection_path"), str):
            raise ValueError("a connection source needs the path of its connection file")
        document = project.read(contained_path(source["connection_path"], draft.folder, draft.root))
    except ValueError as error:
        draft.errors.append(draft.locator.problem(["source", "connection_path"], str(error)))
        draft.unreadable.add("source")
    except ContractError as error:
        draft.errors += error.problems
        draft.unreadable.add("source")
    else:
        connection, errors, warnings = connection_block(document)
        draft.errors += errors
        draft.warnings += warnings
        draft.data["source"] = over_connection(source, connection)
