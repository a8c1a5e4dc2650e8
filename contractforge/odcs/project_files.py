"""What bundles need of their project: `project.yaml`, its environments, and the functions of filters and masks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.connections import contained_path
from contractforge.contracts.documents import SUFFIXES, without
from contractforge.contracts.functions import load_functions
from contractforge.contracts.project import Project
from contractforge.contracts.project_file import ProjectFile
from contractforge.errors import ContractError, UsageError
from contractforge.odcs.remainder import Values
from contractforge.odcs.yaml_text import dumped, filled, plain

PROJECT_FILE = "project.yaml"
_IN_EACH_BUNDLE = ("connections", "defaults")
_OF_AN_ENVIRONMENT = ("name", "evidence", "catalogs", "parameters")
"""The environment keys that are exported. Other keys are free-form, and may hold anything."""


def environment_values(written: Values) -> Values:
    return {key: plain(written[key]) for key in _OF_AN_ENVIRONMENT if key in written}


def carried_files(project: Project, bundles: Iterable[Bundle]) -> Values:
    """The project files that an export includes: path from the project's root to parsed values, or to SQL text."""
    files: Values = {}
    if project.file:
        known = {key: value for key, value in project.document.items() if key in ProjectFile.model_fields}
        files[PROJECT_FILE] = {"name": project.name} | filled(plain(without(known, *_IN_EACH_BUNDLE)))
    for key, reference in project.settings.environments.items():
        try:
            path = contained_path(reference, project.root, project.root)
        except ValueError as error:
            raise ContractError([project.locator.problem(["environments", key], str(error))]) from None
        document = project.read(path)
        files[project.shown(path)] = environment_values(document.get("environment") or document)
    for bundle in bundles:
        if bundle.access and (bundle.access.row_filters or bundle.access.column_masks):
            load_functions(bundle.root, bundle.environment)  # raises if a function's file is invalid
            for path in sorted((bundle.root / "functions").glob("*.sql")):
                files[project.shown(path)] = path.read_text(encoding="utf-8-sig")
    return files


def is_inside(path: str) -> bool:
    """Whether a path from a contract is relative, stays inside its folder, and has no hidden part."""
    return all(re.fullmatch(r"[^./\\:\x00-\x1f][^/\\:\x00-\x1f]{0,220}", part) for part in path.split("/"))


def texts_of(carried: Any, description: str | None) -> dict[str, str]:
    """The inverse of `carried_files`. Only the files that an export would carry are accepted."""
    if not isinstance(carried, dict):
        raise UsageError("the custom property contractforgeProject must map files to their content")
    settings = carried.get(PROJECT_FILE)
    if description and isinstance(settings, dict):
        carried = carried | {PROJECT_FILE: settings | {"description": description}}
    listed = settings.get("environments") if isinstance(settings, dict) else None
    references = listed.values() if isinstance(listed, dict) else ()
    named = {PurePosixPath(str(each).removeprefix("project://").replace("\\", "/")) for each in references}
    texts = {}
    for name, content in carried.items():
        path = PurePosixPath(name)
        is_function = path.parent.name == "functions" and path.suffix == ".sql" and isinstance(content, str)
        is_setting = (name == PROJECT_FILE or path in named) and path.suffix in SUFFIXES and isinstance(content, dict)
        if not is_inside(name) or not (is_function or is_setting):
            raise UsageError(f"the contract carries the file '{name}', which is no project's setting or function")
        as_json = path.suffix == ".json"
        texts[name] = content if is_function else json.dumps(content, indent=2) + "\n" if as_json else dumped(content)
    return texts
