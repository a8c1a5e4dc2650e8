"""Finding a person's identifier in a bad row's raw text, for when the subject column has no value."""

from __future__ import annotations

import base64
import csv
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from contractforge.contracts.file_options import file_options
from contractforge.contracts.ingestion import Ingestion
from contractforge.sql.types import BINARY, parse_type
from contractforge.subjects.keys import Form

_OWN_PREFIX, _LINE, _TYPES = "__cf_", "__cf_text", "__cf_types"
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_FIELD, _WORD = re.compile(r'[^,;|\t"\\{}\[\]]+'), re.compile(r'[^\s,;|:="\\{}\[\]]+')


def mixes_people(ingestion: Ingestion) -> bool:
    """Whether one record of the source becomes several rows. A bad row keeps its whole record."""
    return bool(ingestion.reshaping and any(step.explodes for step in ingestion.reshaping[1].arrays))


def candidates(ingestion: Ingestion, column: str, form: Form, payload: str) -> Iterator[tuple[str, Form]]:
    """The texts in a bad row's payload that may be its value of `column`."""
    record = json.loads(payload)
    read = {name: value for name, value in record.items() if not name.startswith(_OWN_PREFIX)}
    origin = _source_name(ingestion, column, read)
    if isinstance(line := record.get(_LINE), str):
        texts = (origin and _field_in_line(ingestion, line, origin, read)) or _all_tokens(line)
    elif origin and not mixes_people(ingestion):
        leaves = _leaves(read[origin])  # an object or an array where a plain value belongs is kept as its JSON
        texts = [text for leaf in leaves for text in (_all_tokens(leaf) if leaf.startswith(("{", "[")) else [leaf])]
    else:
        texts = [text for leaf in _leaves(read) for text in _all_tokens(leaf)]
    if not origin:
        texts += [text for content in _binary_values(record) for text in _all_tokens(content)]
    is_standardized = column.lower() in map(str.lower, ingestion.transform.standardize)
    for text in texts:
        yield text.strip(), Form.SIMILAR if is_standardized and form is Form.TEXT else form


def _binary_values(record: Mapping[str, Any]) -> Iterator[str]:
    """The record's binary values, such as a message's key and value, decoded from base64 to text."""
    for column in parse_type(record[_TYPES]).fields if record.get(_TYPES) else ():
        if column.type == BINARY and record.get(column.name):
            yield base64.b64decode(record[column.name]).decode(errors="replace")


def _source_name(ingestion: Ingestion, column: str, read: Mapping[str, Any]) -> str | None:
    """The source's name for the column. None if the contract computes the column."""
    shaped = ingestion.reshaping[1].made if ingestion.reshaping else []
    if column.lower() in map(str.lower, (*shaped, *ingestion.transform.derive, *ingestion.transform.composite_keys)):
        return None
    name = next((old for old, new in ingestion.column_mapping.items() if new.lower() == column.lower()), column)
    return next((each for each in read if each.lower() == name.lower()), None)


def _field_in_line(ingestion: Ingestion, line: str, origin: str, read: Mapping[str, Any]) -> list[str]:
    if ingestion.source.file_format != "csv" and line.lstrip().startswith("{"):
        found = re.findall(rf'"{re.escape(origin)}"\s*:\s*(?:{_QUOTED.pattern}|"?([^\s,}}\]]+))', line, re.I)
        return [_unescaped(quoted) or bare for quoted, bare in found]
    if ingestion.source.file_format != "csv" or ingestion.select_columns:  # the payload lacks the other columns
        return []
    options = file_options(ingestion.source)
    names = [name for name in read if name not in ingestion.source.read.path_schema]
    with suppress(csv.Error, ValueError, TypeError, StopIteration):
        fields = next(csv.reader([line], delimiter=options.sep, quotechar=options.quote))
        # Extra or missing fields may be on either side of the column.
        left = names.index(origin)
        right = left + len(fields) - len(names)
        return fields[max(min(left, right), 0) : max(left, right) + 1]
    return []


def _unescaped(quoted: str) -> str:
    with suppress(ValueError):
        return str(json.loads(f'"{quoted}"'))
    return quoted


def _all_tokens(text: str) -> list[str]:
    return [text, *map(_unescaped, _QUOTED.findall(text)), *_FIELD.findall(text), *_WORD.findall(text)]


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)
