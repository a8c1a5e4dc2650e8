"""JSON files, one record to a line or all in one array."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import DataError, suggestion
from contractforge.file_formats.file_faults import OR_QUARANTINE, FileFaultError, too_long
from contractforge.file_formats.nesting import MAX_DEPTH, TOO_DEEP
from contractforge.file_formats.text_files import open_text
from contractforge.sql.types import STRING, Column, Kind, Schema, SqlType, array, struct
from contractforge.storage.locations import Location

_SPACE = re.compile(r"[ \t\r\n]*")
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_NOT_JSON = {"```": "a Markdown code fence", "//": "a comment", "/*": "a comment", "#": "a comment", "<": "HTML or XML"}
_READ_EXACTLY = (Kind.BIGINT, Kind.DOUBLE, Kind.BOOLEAN)


class Record(NamedTuple):
    line: int
    fields: dict[str, Any]
    text: str


def is_one_document(file: Location, options: FileOptions) -> bool:
    """Whether a record spans lines. This is detected, since a wrong `multiLine` makes Spark lose rows silently."""
    with open_text(file, options) as text:
        first = next((line.strip() for line in text if line.strip()), "{}")
    if first.startswith("["):
        return True
    outside_strings = _STRING.sub("", first)
    return outside_strings.count("{") > outside_strings.count("}")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_int=float)


def _values(text: str) -> Iterator[tuple[int, Any, int]]:
    """Each top-level value, or each item of a top-level array, as (start, value, end)."""

    def past_space(start: int) -> int:
        return found.end() if (found := _SPACE.match(text, start)) else start

    at = past_space(0)
    if not text.startswith("[", at):
        while at < len(text):
            yield at, *(value := _decoded(text, at))
            at = past_space(value[1])
        return
    at = past_space(at + 1)
    while not text.startswith("]", at):
        yield at, *(value := _decoded(text, at))
        at = past_space(value[1])
        if not text.startswith((",", "]"), at):
            raise json.JSONDecodeError("Expecting ',' delimiter", text, at)
        if text[at] == "," and text.startswith("]", at := past_space(at + 1)):
            raise json.JSONDecodeError("Illegal trailing comma before end of array", text, at)
    if (at := past_space(at + 1)) < len(text):
        raise json.JSONDecodeError("Extra data", text, at)


class _BadRecordError(Exception):
    """Its arguments are the record's offset and the message."""


def _decoded(text: str, at: int) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, at)
    except KeyError as error:
        raise _BadRecordError(at, f"an object has the key {error} twice") from None
    except RecursionError:
        raise _BadRecordError(at, f"the record {TOO_DEEP}") from None


def _hint(error: json.JSONDecodeError) -> str:
    if error.doc[: error.pos].rstrip().endswith(",") and error.doc.startswith(("}", "]"), error.pos):
        return "; remove the comma after the last item"
    found = (what for start, what in _NOT_JSON.items() if error.doc.startswith(start, error.pos))
    return next((f"; this is {what}" for what in found), "")


def records(file: Location, options: FileOptions, limit: int | None = None) -> Iterator[Record]:
    """`limit` is the most bytes that a record may have."""
    whole = is_one_document(file, options)
    with open_text(file, options, newline=None) as content:
        for first, text in enumerate([content.read()] if whole else content, 1):
            line, counted = first, 0
            try:
                for start, value, end in _values(text.rstrip("\n")):
                    line, counted = line + text.count("\n", counted, start), start
                    if limit and (end - start > limit or len(text[start:end].encode()) > limit):
                        raise too_long(file, line, limit)
                    if not isinstance(value, dict):
                        raise FileFaultError(file, line, "expected JSON objects, one to a line or in one array")
                    yield Record(line, value, text[start:end])
            except json.JSONDecodeError as error:
                fault = f"not valid JSON: {error.msg}{_hint(error)}{'' if whole else f'. {OR_QUARANTINE}'}"
                raise FileFaultError(file, first + error.lineno - 1, fault) from None
            except _BadRecordError as error:
                raise FileFaultError(file, first + text.count("\n", 0, error.args[0]), error.args[1]) from None


def fault_of_line(text: str) -> str | None:
    """Why a line is not a valid record, without quoting the line. None if it is valid."""
    try:
        is_record = all(isinstance(value, dict) for _, value, _ in list(_values(text)))
    except json.JSONDecodeError:
        return "the line is not valid JSON"
    except _BadRecordError:
        return "the line repeats a key, or is nested too deep"
    return None if is_record else "the line is not a JSON object"


def find_fault(files: Sequence[Location], options: FileOptions, limit: int | None = None) -> None:
    """Raise for the first malformed record. The engines' own errors omit the line, or quote its values."""
    for file in files:
        for _ in records(file, options, limit):
            pass


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [inner for each in nested for inner in (each.values() if isinstance(each, dict) else each)]
    return any(isinstance(each, dict | list) for each in level)


def find_too_deep(files: Sequence[Location], options: FileOptions, schema: Schema | None) -> None:
    """Raise for the first record that is nested too deep in a column of `schema`, or without one, in any column."""
    for file in files:
        for record in records(file, options):
            for key, value in record.fields.items():
                if (schema is None or key in schema) and _is_too_deep(value):
                    remedy = "to keep it as JSON text, declare it as string in read.schema"
                    raise FileFaultError(file, record.line, f"'{key}' {TOO_DEEP}; {remedy}")


def text_leaves(sql_type: SqlType, path: str) -> SqlType:
    if sql_type.kind is Kind.STRUCT:
        _check_names(sql_type.names, f"{path}.")
    items = tuple(text_leaves(item, path) for item in sql_type.items)
    return replace(sql_type, items=items) if sql_type.is_nested else STRING


def _check_names(names: Sequence[str], prefix: str = "") -> None:
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(name.lower(), name) != name:
            raise DataError(
                f"the JSON keys {prefix}{seen[name.lower()]} and {prefix}{name} differ only in letter case; "
                "to load the other keys, list them in read.schema"
            )


def with_text_leaves(schema: Schema) -> Schema:
    """Values are read as text and cast afterwards, because a JSON reader would round 1.5 into an integer column."""
    _check_names(schema.names)
    return Schema.of(Column(column.name, text_leaves(column.type, column.name)) for column in schema)


def reader_schema(wanted: Schema, found: Schema, prefix: str = "") -> Schema:
    """The types to ask a JSON reader for: text, except where the inferred type is the wanted one and needs no cast.

    A decimal type asks for text that keeps every digit.
    """

    _check_names(wanted.names, prefix)

    def typed(to: SqlType, given: SqlType | None, path: str) -> SqlType:
        if to.kind is Kind.STRUCT:
            return struct(reader_schema(Schema(to.fields), Schema(given.fields if given else ()), f"{path}."))
        if to.kind is Kind.ARRAY:
            return array(typed(to.items[0], given.items[0] if given and given.kind is Kind.ARRAY else None, path))
        if to.kind is Kind.MAP:
            return replace(to, items=(STRING, typed(to.items[1], None, path)))
        return to if to.kind is Kind.DECIMAL or (to == given and to.kind in _READ_EXACTLY) else STRING

    types = {column.name: column.type for column in found}
    return Schema.of(
        Column(column.name, typed(column.type, types.get(column.name), prefix + column.name)) for column in wanted
    )


def with_text_decimals(schema: Schema) -> Schema:
    """The types of the rows that a reader gives for `reader_schema`."""

    def typed(to: SqlType) -> SqlType:
        return STRING if to.kind is Kind.DECIMAL else replace(to, items=tuple(map(typed, to.items)))

    return Schema.of(Column(column.name, typed(column.type)) for column in schema)


def spelled_as_found(wanted: Schema, found: Schema, warnings: list[str], prefix: str = "") -> Schema:
    """The wanted schema in the letter case of the file's keys.

    JSON readers are case-sensitive, and contracts aren't.
    """
    _check_names([name for name in found.names if name in wanted], prefix)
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
