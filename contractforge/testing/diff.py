"""How a table's rows differ from the expected ones. Order doesn't count, and duplicates do."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from contractforge.errors import suggestion
from contractforge.sql.types import Kind, Schema, SqlType
from contractforge.testing.model import Row
from contractforge.testing.values import as_json, names_in, typed

_TOLERANCES = {Kind.DOUBLE: 1e-12, Kind.FLOAT: 1e-6}
_MOST_LINES = 20


@dataclass(frozen=True)
class Changed:
    key: Row
    cells: Mapping[str, tuple[Any, Any]]
    """Column to its expected value and the table's."""


@dataclass(frozen=True)
class Diff:
    missing: Sequence[Row] = ()
    unexpected: Sequence[Row] = ()
    changed: Sequence[Changed] = ()

    def __bool__(self) -> bool:
        return bool(self.missing or self.unexpected or self.changed)

    def lines(self) -> Iterator[str]:
        changed = [
            f"{shown(each.key)}: {name} is {shown(found)}, expected {shown(wanted)}"
            for each in self.changed
            for name, (wanted, found) in each.cells.items()
        ]
        for label, texts in (
            ("~ changed   ", changed),
            ("- missing   ", list(map(shown, self.missing))),
            ("+ unexpected", list(map(shown, self.unexpected))),
        ):
            yield from (f"{label} {text}" for text in texts[:_MOST_LINES])
            if len(texts) > _MOST_LINES:
                yield f"{label} and {len(texts) - _MOST_LINES:,} more"


@dataclass(frozen=True)
class _Unfit:
    """An expected value that its column's type can't hold, and that therefore equals no actual value."""

    written: Any
    type: SqlType

    def __str__(self) -> str:
        return f"{as_json(self.written)} (no valid {self.type})"


def shown(value: Any) -> str:
    """A value as it could be typed in the tests file. Text is quoted, so that spaces and the word null show."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(shown, value)) + "]"
    if isinstance(value, date):
        return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else str(value)
    if isinstance(value, _Unfit):
        return str(value)
    return as_json(value.decode(errors="backslashreplace") if isinstance(value, bytes) else value)


def unknown_columns(expected: Sequence[Row], schema: Schema) -> list[str]:
    unknown = (name for name in names_in(expected) if name not in schema)
    return [f"the table has no column '{name}'.{suggestion(name, schema.names)}" for name in unknown]


def compare(expected: Sequence[Row], found: Sequence[Row], schema: Schema, keys: Sequence[str]) -> Diff:
    """Each expected row is compared in the columns that it names. `keys` pair up the rows that differ."""
    wanted = [
        {schema[name].name: _as_type(value, schema[name].type) for name, value in row.items()} for row in expected
    ]
    actual = sorted(({c.name: _as_type(row[c.name], c.type) for c in schema} for row in found), key=shown)
    partner = _matching([[at for at, row in enumerate(actual) if not _differing(e, row, schema)] for e in wanted])
    matched, key = set(partner.values()), [schema[name].name for name in keys if name in schema]
    extra = [row for at, row in enumerate(actual) if at not in partner]
    missing, changed = [], []
    for row in (row for at, row in enumerate(wanted) if at not in matched):
        its_key = {name: row[name] for name in key if name in row}
        same_key = [
            each for each in extra if key and len(its_key) == len(key) and not _differing(its_key, each, schema)
        ]
        if same_key:
            extra.remove(closest := min(same_key, key=lambda each: len(_differing(row, each, schema))))
            cells = {name: (row[name], closest[name]) for name in _differing(row, closest, schema)}
            changed.append(Changed(its_key, cells))
        else:
            missing.append(row)
    named = [name for name in schema.names if name in (*key, *names_in(wanted))] if names_in(wanted) else schema.names
    return Diff(missing, [{name: row[name] for name in named} for row in extra], changed)


def _as_type(value: Any, to: SqlType) -> Any:
    try:
        return typed(value, to)
    except ValueError:
        return _Unfit(value, to)


def _differing(wanted: Row, row: Row, schema: Schema) -> list[str]:
    return [name for name, value in wanted.items() if not _equal(value, row[name], schema[name].type)]


def _equal(left: Any, right: Any, of: SqlType) -> bool:
    if left is None or right is None or isinstance(left, _Unfit) or isinstance(right, _Unfit):
        return left is right
    if of.kind in _TOLERANCES:  # a sum's last digits depend on the order of the rows
        return math.isclose(left, right, rel_tol=_TOLERANCES[of.kind]) or (math.isnan(left) and math.isnan(right))
    if of.kind is Kind.ARRAY:
        return len(left) == len(right) and all(_equal(a, b, of.items[0]) for a, b in zip(left, right, strict=True))
    if of.kind is Kind.MAP:
        return left.keys() == right.keys() and all(_equal(left[key], right[key], of.items[1]) for key in left)
    if of.kind is Kind.STRUCT:
        return all(_equal(left[field.name], right[field.name], field.type) for field in of.fields)
    return bool(left == right)


def _matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """A maximum bipartite matching, from actual row to expected row.

    With a greedy match, an expected row that names few columns could take a more precise row's only match.
    """
    partner: dict[int, int] = {}
    taken: dict[int, int] = {}
    for start in range(len(candidates)):
        reached_from, queue, free = dict[int, int](), [start], None
        while queue and free is None:
            wanted = queue.pop()
            for row in (each for each in candidates[wanted] if each not in reached_from):
                reached_from[row] = wanted
                if row not in partner:
                    free = row
                    break
                queue.append(partner[row])
        while free is not None:
            wanted = partner[free] = reached_from[free]
            taken[wanted], free = free, taken.get(wanted)
    return partner
