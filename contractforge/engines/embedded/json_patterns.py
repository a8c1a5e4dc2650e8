"""A regular expression for the JSON records that a type already holds, which inference can skip.

It is applied only to records that DuckDB has parsed, so it needn't check every comma or the spelling of numbers. It
matches none with a comma after the last item, or with `nan` or `inf`, which DuckDB accepts and inference must refuse.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict

from contractforge.sql.types import Kind, SqlType

# RE2 has about 2.7 MB for an automaton's states. Past that, it matches 20 times slower than JSON is inferred.
_MAX_AUTOMATON_BYTES = 2_400_000
_INT64 = r"-?(?:\d{1,18}|[1-8]\d{18})\b"
_SCALARS = {
    Kind.BOOLEAN: "true|false",
    Kind.BIGINT: _INT64,
    Kind.DOUBLE: rf"{_INT64}|-?\d+[.eE][-+\deE]+",
    Kind.STRING: r'"(?:[^"\\]|\\.)*"|true|false|[-+.\deE]+',
}
_DIGITS_BESIDE_BIGINT = 20
"""A decimal with fewer digits widens to this many when it meets a small integer."""


def records_within(found: SqlType) -> str | None:
    """A pattern that matches only records which fit the type, with keys missing or in any order.

    None if the type has too many keys.
    """
    pattern = rf"\s*{_value(found)}\s*"
    return pattern if _automaton_bytes(pattern.encode()) <= _MAX_AUTOMATON_BYTES else None


def _automaton_bytes(pattern: bytes) -> int:
    """An estimate: a state for each byte of the pattern, with a pointer for each distinct byte and some overhead."""
    return len(pattern) * (len(set(pattern)) + 20) * 8


def _value(found: SqlType) -> str:
    if found.kind is Kind.STRUCT:
        keys: dict[SqlType, list[str]] = defaultdict(list)
        for field in found.fields:
            spellings = dict.fromkeys(json.dumps(field.name, ensure_ascii=escaped) for escaped in (False, True))
            keys[field.type] += map(re.escape, spellings)
        members = "|".join(rf"(?:{'|'.join(names)})\s*:\s*{_value(each)}" for each, names in keys.items())
        pattern = rf"\{{(?:[\s,]*(?:{members}))*\s*\}}" if members else r"\{\s*\}"
    elif found.kind is Kind.ARRAY:
        pattern = rf"\[(?:[\s,]*{_value(found.items[0])})*\s*\]"
    elif found.kind is Kind.DECIMAL and found.precision >= _DIGITS_BESIDE_BIGINT:
        pattern = rf"-?\d{{1,{found.precision}}}\b"
    else:
        pattern = _SCALARS.get(found.kind, "null")
    return f"(?:{pattern}|null)"
