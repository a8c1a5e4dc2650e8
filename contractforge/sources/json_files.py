"""JSON files, one record to a line or all in one array."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError, suggestion
from contractforge.sources.text_files import open_text
from contractforge.sql.types import STRING, Column, Kind, Schema, SqlType, array, struct
from contractforge.storage.locations import Location


def is_one_document(file: Location, options: FileOptions) -> bool:
    """Whether a record spans lines. The file is asked, since a wrong `multiLine` makes Spark lose rows silently."""
    with open_text(file, options) as text:
        first = next((line.strip() for line in text if line.strip()), "{}")
    return first.startswith("[") or first.count("{") > first.count("}")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


def find_fault(files: Sequence[Location], options: FileOptions) -> None:
    """Raise for the first malformed record. Engines report one without its place, or with its values."""
    for file in files:
        whole = is_one_document(file, options)
        with open_text(file, options) as text:
            for number, record in enumerate([text.read()] if whole else text):
                try:
                    parsed = json.loads(record.rstrip() or "{}", object_pairs_hook=_without_repeats)
                except json.JSONDecodeError as error:
                    raise DataError(f"{file.name}:{number + error.lineno}: not valid JSON: {error.msg}") from None
                except KeyError as error:
                    raise DataError(f"{file.name}:{number + 1}: an object has the key {error} twice") from None
                if not all(isinstance(item, dict) for item in (parsed if isinstance(parsed, list) else [parsed])):
                    raise DataError(f"{file.name}:{number + 1}: expected JSON objects, one to a line or in one array")


def text_leaves(sql_type: SqlType, path: str) -> SqlType:
    if sql_type.kind is Kind.STRUCT:
        _check_names(sql_type.names, f"{path}.")
    items = tuple(text_leaves(item, path) for item in sql_type.items)
    return replace(sql_type, items=items) if sql_type.is_nested else STRING


def _check_names(names: Sequence[str], prefix: str = "") -> None:
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(name.lower(), name) != name:
            raise DataError(f"the JSON keys {prefix}{seen[name.lower()]} and {prefix}{name} differ only in letter case")


def with_text_leaves(schema: Schema) -> Schema:
    """Values are read as text and cast afterwards, because a JSON reader would round 1.5 into an integer column."""
    _check_names(schema.names)
    return Schema.of(Column(column.name, text_leaves(column.type, column.name)) for column in schema)


def spelled_as_found(wanted: Schema, found: Schema, warnings: list[str], prefix: str = "") -> Schema:
    """JSON readers match keys by letter case, and a contract's names don't."""
    _check_names(found.names, prefix)
    columns = []
    for column in wanted:
        if actual := found.find(column.name):
            column = Column(actual.name, _spelled(column.type, actual.type, warnings, f"{prefix}{column.name}."))
        elif found.columns:
            warnings.append(
                f"no record has {prefix}{column.name}, which read.schema lists.{suggestion(column.name, found.names)}"
            )
        columns.append(column)
    return Schema.of(columns)


def _spelled(wanted: SqlType, found: SqlType, warnings: list[str], prefix: str) -> SqlType:
    if wanted.kind is found.kind is Kind.STRUCT:
        return struct(spelled_as_found(Schema(wanted.fields), Schema(found.fields), warnings, prefix))
    if wanted.kind is found.kind is Kind.ARRAY:
        return array(_spelled(wanted.items[0], found.items[0], warnings, prefix))
    return wanted
