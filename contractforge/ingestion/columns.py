"""Follows column names from the source, through the mapping and the transforms, to the table."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion
from contractforge.contracts.mentions import Mention, in_expression, in_keys, in_list
from contractforge.contracts.quality import OnBadValue
from contractforge.errors import suggestion
from contractforge.sources import as_read, changes
from contractforge.sources.listed_files import FILE_NUMBER
from contractforge.sql.types import Column, Schema

INTERNAL_PREFIX = "__cf_"
COPY_PREFIX = f"{INTERNAL_PREFIX}copy_"
"""Starts the names of internal copies, which every step passes on: `delete_when`'s columns and a log's own."""
_FORBIDDEN = re.compile(r"[ \t\r\n,;{}()=]+")


def storable(name: str) -> str:
    return _FORBIDDEN.sub("_", name.strip())


def as_the_source_names_them(ingestion: Ingestion, table: Schema) -> Schema:
    """The table's columns that come from the source unaltered, under the source's names."""
    old_names, altered = {new.lower(): old for old, new in ingestion.column_mapping.items()}, altered_columns(ingestion)
    return Schema.of(
        Column(old_names.get(c.name.lower(), c.name), c.type) for c in table if c.name.lower() not in altered
    )


@dataclass(frozen=True)
class Naming:
    renamed: dict[str, str]
    """Name in the target to name in the source, for each selected column."""
    errors: list[Finding]
    warnings: list[Finding]


def absent(mentions: Iterable[Mention], names: Sequence[str], owner: str) -> Iterator[Finding]:
    known = {name.lower() for name in names}
    for path, name in mentions:
        if name.lower() not in known:
            subject = "such column" if path[-1] == name else f"column '{name}'"
            yield path, f"{owner} has no {subject}.{_as_a_list(name, known) or suggestion(name, names)}"


def _as_a_list(name: str, known: set[str]) -> str:
    is_list = all(part.strip().lower() in known for part in name.split(","))
    return f" For several, write a list: [{name}]" if is_list and "," in name else ""


def rename_columns(ingestion: Ingestion, source: Sequence[str]) -> Naming:
    """Apply `select_columns` and `column_mapping` to the source's column names."""
    errors = list(absent(in_list(["select_columns"], ingestion.select_columns), source, "the source"))
    spelled = {name.lower(): name for name in source}
    kept = [spelled.get(name.lower(), name) for name in ingestion.select_columns] or list(source)
    kept = [name for name in kept if name != FILE_NUMBER or not ingestion.source.tracks_files]
    if ingestion.reads_log:
        added = [] if ingestion.applies_log else [name for name in source if name in changes.COLUMNS]
        kept = [name for name in kept if name not in changes.COLUMNS] + added
    if ingestion.on_bad_value is OnBadValue.QUARANTINE:
        kept = [name for name in kept if not as_read.is_added(name)]
    owner = "select_columns" if ingestion.select_columns else "the source"
    errors += absent(in_keys(["column_mapping"], ingestion.column_mapping), kept, owner)
    mapping = {old.lower(): new for old, new in ingestion.column_mapping.items()}
    renamed: dict[str, str] = {}
    taken: dict[str, str] = {}
    warnings: list[Finding] = []
    for old in kept:
        wanted = mapping.get(old.lower(), old)
        new = storable(wanted)
        if is_reserved(ingestion, new):
            # An upstream table's technical columns are dropped.
            if not (ingestion.source.reads_warehouse and new.lower() in (*RESERVED_COLUMNS, "row_hash")):
                errors.append((["source"], f"the column name '{new}' is reserved; rename it in column_mapping"))
        elif new.lower() in taken:
            errors.append((["column_mapping"], _collision(ingestion, taken[new.lower()], old, new)))
        else:
            renamed[new], taken[new.lower()] = old, old
            if new != wanted:
                warnings.append((["source"], f"the column '{wanted}' is stored as '{new}', a name that Delta allows"))
    return Naming(renamed, errors, warnings)


def _collision(ingestion: Ingestion, first: str, second: str, new: str) -> str:
    message = f"'{first}' and '{second}' would both be named '{new}'"
    mapped = [name for name in ingestion.column_mapping if name.lower() in (first.lower(), second.lower())]
    if ingestion.source.file_format and len(mapped) == 1 and new.lower() in (first.lower(), second.lower()):
        return f"{message}. If each file has one or the other, add renamed_from: {mapped[0]} to {new} under columns"
    return message


def unaltered_origin(ingestion: Ingestion, source: Schema, name: str) -> Column | None:
    """The source column that becomes the table's column `name`, unless the shape or a transform changes it."""
    renamed = rename_columns(ingestion, source.names).renamed
    origin = next((old for new, old in renamed.items() if new.lower() == name.lower()), None)
    return None if origin is None or name.lower() in altered_columns(ingestion) else source.find(origin)


def follow_transforms(ingestion: Ingestion, shaped: Sequence[str]) -> tuple[list[str], list[Finding]]:
    """The column names after the transforms, given the names after the shape, and any errors."""
    transform, names = ingestion.transform, list(shaped)
    stage = "at this point the row"
    errors = list(absent(in_keys(["transform", "cast"], transform.cast), names, stage))
    errors += absent(in_keys(["transform", "standardize"], transform.standardize), names, stage)
    for name, text in transform.derive.items():
        errors += absent(in_expression(["transform", "derive", name], text), names, stage)
        _add(name, ["transform", "derive", name], names, errors)
    errors += absent(in_expression(["filter_expression"], ingestion.filter_expression), names, stage)
    for name, parts in transform.composite_keys.items():
        errors += absent(in_list(["transform", "composite_keys", name], parts), names, stage)
        _add(name, ["transform", "composite_keys", name], names, errors)
    dropped = set(map(str.lower, ingestion.drop_columns))
    if not (kept := [name for name in names if name.lower() not in dropped]) and dropped:
        errors.append((["drop_columns"], "this leaves no column"))
    return kept, errors


def is_reserved(ingestion: Ingestion, name: str) -> bool:
    reserved = (*RESERVED_COLUMNS, *ingestion.mode.added_columns, "")
    return name.lower() in reserved or name.lower().startswith(INTERNAL_PREFIX)


def _add(name: str, path: KeyPath, names: list[str], errors: list[Finding]) -> None:
    if storable(name) != name:
        errors.append((path, f"Delta can't store this name; call it '{storable(name)}'"))
    if name.lower() not in map(str.lower, names):
        names.append(name)
