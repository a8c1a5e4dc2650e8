"""Merges a bundle's files into one map, in the format's load order: connection, siblings, project defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from contractforge.contracts import query_file
from contractforge.contracts.connections import connection_block, contained_path, over_connection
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
    """Parts that failed to load. Errors that only follow from a missing part are not reported."""
    is_from_files: bool = True

    @property
    def locator(self) -> Locator:
        return Locator(self.data, self.file)


def draft_from_files(files: BundleFiles, project: Project) -> Draft:
    root = project.root if project.file else files.folder
    draft = Draft(files.stem, files.folder, root, project.shown(files.main_file))
    if "ingestion" not in files.sections:
        draft.errors.append(Problem(f"there is no {files.stem}.ingestion.yaml beside this file", draft.file))
        draft.unreadable.add("ingestion")
    for section in SECTIONS:
        paths = files.sections.get(section, [])
        for extra in paths[1:]:
            message = f"{paths[0].name} is the same part of the bundle; keep one"
            draft.errors.append(Problem(message, project.shown(extra)))
        try:
            if paths:
                _add_file(draft, section, project.read(paths[0]), project.shown(paths[0]))
        except ContractError as error:
            draft.errors += error.problems
            draft.unreadable.add(section)
    return _with_connection_and_defaults(draft, project, files.main_file)


def draft_from_values(stem: str, values: Mapping[str, Any], project: Project) -> Draft:
    draft = Draft(stem, project.root, project.root, data=without(values), is_from_files=False)
    return _with_connection_and_defaults(draft, project, project.root / stem)


def _add_file(draft: Draft, section: str, document: Block, shown: str) -> None:
    if section == "ingestion":
        is_wrapped = isinstance(document.get("ingestion"), Mapping)
        draft.data = merged(document["ingestion"], without(document, "ingestion")) if is_wrapped else without(document)
    elif document or section not in draft.data:
        # A file with only comments counts as absent, so that it can't remove what earlier runs set.
        draft.data[section] = document or None
        draft.data.places[section] = Place(shown, 1, "")


def _with_connection_and_defaults(draft: Draft, project: Project, file: Path) -> Draft:
    draft.data = without(draft.data, "_metadata")
    _merge_connection(draft, project)
    _read_query_file(draft, project)
    for section in SECTIONS[1:]:
        if isinstance(block := draft.data.get(section), Mapping):
            draft.data[section] = _unwrapped(section, block)
            if section == "operations":
                conflicts = (([key], "is given twice, with different values") for key in disagreements(block))
                draft.errors += draft.locator.problems(conflicts, section)
    from_project = Path(project.root.name) / project.shown(file)
    draft.data = _with_defaults(draft.data, _defaults_for(from_project, project.document.get("defaults") or {}))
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


def _read_query_file(draft: Draft, project: Project) -> None:
    source = draft.data.get("source")
    if not isinstance(source, Mapping) or query_file.KEY not in source or "source" in draft.unreadable:
        return
    try:
        draft.data["source"] = query_file.with_query_read(source, draft.folder, draft.root, project)
    except ValueError as error:
        draft.errors.append(draft.locator.problem(["source", query_file.KEY], str(error)))
        draft.unreadable.add("source")


def _defaults_for(file: Path, defaults: Mapping[str, Any]) -> Block:
    """The defaults, overlaid by those of the adapter whose `contracts/<adapter>/` folder holds the file."""
    result, adapters = without(defaults, "adapters"), defaults.get("adapters") or {}
    for parent, folder in pairwise(file.parts[:-1]):
        if parent == "contracts" and adapters.get(folder):
            result = merged(result, adapters[folder])
    return result


def _layer_key(by_layer: Mapping[str, Any], layer: str) -> str | None:
    keys = {key.lower(): key for key in by_layer}
    return keys.get(layer) or keys.get("default")


def _with_defaults(bundle: Mapping[str, Any], defaults: Mapping[str, Any]) -> Block:
    layer = str(bundle.get("layer") or "bronze").lower()
    fallback, target = Block(), Block()
    for key in ("mode", "schema_policy", "on_quality_fail"):
        value = defaults.get(key)
        if isinstance(value, Mapping):
            if chosen := _layer_key(value, layer):
                fallback.take(key, value, chosen)
        elif value is not None:
            fallback.take(key, defaults)
    for key in ("catalog", "schema"):
        if defaults.get(key) is not None:
            target.take(key, defaults)
    schemas = defaults.get("schemas") or {}
    if (chosen := _layer_key(schemas, layer)) and (chosen.lower() == layer or "schema" not in target):
        target.take("schema", schemas, chosen)
    if isinstance(bundle.get("target"), Mapping):
        fallback["target"] = target
    if defaults.get("annotations"):
        fallback.take("annotations", defaults)
    if defaults.get("operations"):
        fallback.take("operations", defaults)
        fallback["operations"] = lifted(defaults["operations"])
    return merged(fallback, bundle)
