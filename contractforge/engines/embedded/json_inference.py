"""The schema of JSON records, by Spark's rules: fields in name order, and text where kinds are mixed."""

from __future__ import annotations

import json
from functools import reduce
from typing import Any

from contractforge.engines.embedded.failures import duckdb_errors
from contractforge.engines.embedded.json_patterns import records_within
from contractforge.engines.embedded.session import Session
from contractforge.errors import DataError
from contractforge.file_formats.nesting import MAX_DEPTH
from contractforge.spark_sql import quote_text
from contractforge.sql import types
from contractforge.sql.types import Column, Kind, Schema, SqlType

RECORDS_IN_A_ROUND = (1024, 8192)
"""After this many records that may not fit the inferred type, the files are read again with the wider type.

Under a LIMIT of over 10,000, DuckDB would read with one thread.
"""
_MAY_PASS_64_BITS = r"[:,\[]\s*-?(?:9\d{18}|\d{20})"
_START_OF_VALUE = r'"(?:[^"\\]|\\.)*"|true|false|null|NaN|-?(?:Infinity|\d)|[\[{]'
_STRICT_JSON = rf"(?:(?:,\s*)?(?:{_START_OF_VALUE})|[\s.eE+:\]}}])*"
"""DuckDB also accepts a comma after the last item, and `nan` and `inf` in any letter case, which Python doesn't."""
_NUMBERS = (Kind.BIGINT, Kind.DECIMAL, Kind.DOUBLE)


def _parsed(record: str) -> Any:
    def integer(digits: str) -> int | str:
        """An integer too long for a decimal stays text. Python also refuses to convert thousands of digits."""
        return int(digits) if len(digits.removeprefix("-")) <= types.MAX_PRECISION else digits

    try:
        return json.loads(record, parse_int=integer)
    except json.JSONDecodeError as error:
        raise DataError(f"not valid JSON: {error.msg}") from None


def _type_of(value: Any, depth: int = 0) -> SqlType:
    if depth > MAX_DEPTH + 1:  # enough to tell that it is too deep
        return types.STRING
    if isinstance(value, dict):
        return types.struct(Column(key, _type_of(item, depth + 1)) for key, item in value.items())
    if isinstance(value, list):
        return types.array(reduce(_common, (_type_of(item, depth + 1) for item in value), types.VOID))
    if isinstance(value, int) and not isinstance(value, bool):
        digits = len(str(abs(value)))
        if -(2**63) <= value < 2**63:
            return types.BIGINT
        return types.decimal(digits, 0) if digits <= types.MAX_PRECISION else types.STRING
    return {bool: types.BOOLEAN, float: types.DOUBLE, str: types.STRING}.get(type(value), types.VOID)


def _common(left: SqlType, right: SqlType) -> SqlType:
    if left == right or types.VOID in (left, right):
        return right if left == types.VOID else left
    if left.kind in _NUMBERS and right.kind in _NUMBERS:
        exact = types.DOUBLE not in (left, right)
        return types.decimal(max(left.precision or 20, right.precision or 20), 0) if exact else types.DOUBLE
    if left.kind is right.kind is Kind.ARRAY:
        return types.array(_common(left.items[0], right.items[0]))
    if left.kind is right.kind is Kind.STRUCT:
        fields = {field.name: field.type for field in left.fields}
        for field in right.fields:
            fields[field.name] = _common(fields.get(field.name, types.VOID), field.type)
        return types.struct(Column(*field) for field in fields.items())
    return types.STRING


def _storable(found: SqlType) -> SqlType | None:
    """Null becomes text. An object that never has a field has no type, and is left out."""
    if found.kind is Kind.ARRAY:
        element = _storable(found.items[0])
        return types.array(element) if element else None
    if found.kind is Kind.STRUCT:
        fields = [(field.name, _storable(field.type)) for field in sorted(found.fields, key=lambda field: field.name)]
        kept = [Column(name, storable) for name, storable in fields if storable]
        return types.struct(kept) if kept else None
    return types.STRING if found == types.VOID else found


def _records_query(objects: str, skipped: str | None, limit: int | None) -> str:
    """Selects one record of each structure, and every record with a number that may exceed 64 bits.

    Records that only DuckDB accepts get groups of their own, so that Python parses one and refuses it.
    """
    where = f"WHERE NOT regexp_full_match(json, {quote_text(skipped)})" if skipped else ""
    return (
        f"SELECT any_value(json), count(*) FROM (FROM {objects} {where} {f'LIMIT {limit}' if limit else ''})"
        f" GROUP BY json_structure(json), regexp_full_match(json, {quote_text(_STRICT_JSON)}),"
        f" CASE WHEN regexp_matches(json, '{_MAY_PASS_64_BITS}') THEN json END"
    )


def infer_json_schema(session: Session, objects: str) -> Schema:
    """`objects` is a table function that gives each record's text as `json`. All records are used, not a sample.

    Finding a record's structure is slow, so each round skips the records that fit the type inferred so far.
    """
    found, skipped = types.struct(()), None
    for limit in (*RECORDS_IN_A_ROUND, None):
        with duckdb_errors():
            groups = session.execute(_records_query(objects, skipped, limit))
        found = reduce(_common, (_type_of(_parsed(record)) for record, _ in groups), found)
        if found.kind is not Kind.STRUCT:
            raise DataError("expected JSON objects, one to a line or all in one array")
        if limit is None or sum(count for _, count in groups) < limit:
            break
        skipped = records_within(found)
    storable = _storable(found)
    return Schema(storable.fields if storable else ())
