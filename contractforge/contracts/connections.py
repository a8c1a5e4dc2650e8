"""Connection files: finding one safely, and merging a source over it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from contractforge.contracts.documents import Block, Locator, merged, without
from contractforge.errors import Problem

_PROJECT = "project://"
_FORBIDDEN = ("target", "mode", "quality", "quality_rules", "on_quality_fail", "access", "grants", "merge_keys")
_DATASET_KEYS = (
    ("table",),
    ("query",),
    ("query_file",),
    ("options", "dbtable"),
    ("options", "query"),
    ("incremental", "watermark_column"),
    ("read", "partition_column"),
    ("read", "lower_bound"),
    ("read", "upper_bound"),
)


def contained_path(reference: str, folder: Path, root: Path) -> Path:
    """The file that `reference` names: under `root` if it starts with project://, else under `folder`."""
    base, relative = (root, reference.removeprefix(_PROJECT)) if reference.startswith(_PROJECT) else (folder, reference)
    written = PureWindowsPath(relative)
    if written.anchor or ".." in written.parts or "://" in relative or "\0" in relative:
        raise ValueError(f"'{reference}' must be project://... or inside this folder: no absolute path and no '..'")
    path = base / written.as_posix()
    if not path.resolve().is_relative_to(base.resolve()):
        raise ValueError(f"'{reference}' is a link that leads outside its folder")
    if not path.is_file():
        raise ValueError(f"'{reference}' does not exist")
    return path


def connection_block(document: Block) -> tuple[Block, list[Problem], list[Problem]]:
    """The source map of a connection file, with the file's errors and warnings."""
    wrapped = isinstance(document.get("source"), Mapping)
    block = merged(without(document, "source"), document["source"]) if wrapped else document
    at = Locator(block)
    misplaced = "belongs in an ingestion contract, not in a connection file"
    errors = [at.problem([key], misplaced) for key in _FORBIDDEN if key in block]
    if block.get("type") == "connection":
        errors.append(at.problem(["type"], "a connection file can't point to another connection"))
    too_specific = "describes one dataset; move it to the ingestion contract that reads it"
    warnings = [at.problem(path, too_specific) for path in _DATASET_KEYS if _has_key(block, path)]
    return without(block, "_metadata", *_FORBIDDEN), errors, warnings


def _has_key(node: Any, path: tuple[str, ...]) -> bool:
    return not path or (isinstance(node, Mapping) and path[0] in node and _has_key(node[path[0]], path[1:]))


def over_connection(source: Mapping[str, Any], connection: Block) -> Block:
    result = merged(connection, without(source, "type", "connection_path"))
    result.take("connection", source, "connection_path")
    if "type" not in result and "connector" in result:
        result["type"] = "connector"
    return result
