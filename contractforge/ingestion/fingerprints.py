"""Hashes of rows, keys and slices, and rows for the fingerprints control table, which holds no plain value of a key."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping

from sqlglot import exp

from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ledger.rows import FingerprintKind
from contractforge.sql import build
from contractforge.sql.fitting import conformed, fits, with_new_fields
from contractforge.sql.ranges import Range
from contractforge.sql.types import BIGINT, STRING, Column, Schema


def slice_fingerprint(columns: Iterable[Column], table: str | None = None) -> exp.Expr:
    """The hash of a slice's values. Column names don't count, so that the columns can be renamed."""
    return _hashed(build.as_text(build.column(column.name, table), column.type) for column in columns)


def key_fingerprint(schema: Schema, keys: Iterable[str], table: str | None = None) -> exp.Expr:
    """The hash of a key, which survives renaming, reordering and widening its columns. `schema` is the table's."""
    names = set(map(str.lower, keys))
    return _hashed(build.shortest_text(build.column(c.name, table), c.type) for c in schema if c.name.lower() in names)


def _hashed(texts: Iterable[exp.Expr]) -> exp.Expr:
    return build.call("sha2", build.call("concat_ws", "\x1f", "", *texts), 256)


def as_fingerprint_rows(
    kind: FingerprintKind,
    rows: str | exp.Query,
    fingerprint: exp.Expr,
    *,
    count: int = 1,
    origin: exp.Expr | None = None,
    value: exp.Expr | None = None,
) -> exp.Select:
    """One row of the fingerprints table for each of `rows`. A `count` of -1 cancels an earlier row."""
    outputs = {
        "kind": build.literal(kind.value),
        "row_fingerprint": fingerprint,
        "row_count": build.cast(build.literal(count), BIGINT),
        "origin_run_id": build.cast(origin or exp.Null(), STRING),
        "sequence_value": build.cast(value or exp.Null(), STRING),
    }
    return build.select(outputs, rows)


def uncancelled(found: exp.Select) -> exp.Select:
    """The fingerprints whose counts add up to more than zero, each once."""
    identity = build.columns(["row_fingerprint", "origin_run_id"])
    totals = {
        "n": build.call("sum", build.column("row_count")),
        "sequence_value": build.call("max", build.column("sequence_value")),
    }
    summed = build.select(identity | totals, found, group_by=identity.values())
    return build.select(
        build.columns([*identity, "sequence_value"]), summed, where=build.operator(exp.GT, build.column("n"), 0)
    )


def window_text(window: Range) -> exp.Expr:
    return build.literal(json.dumps([window.start, window.end]))


def window_of(text: str, column: Column) -> Range:
    return Range(column, *json.loads(text))


def fingerprint(data: Schema, covered: Schema, former: Mapping[str, str] | None = None) -> exp.Expr:
    """A row's hash over the `covered` columns, in their types. Their order, nulls and new fields don't count.

    A renamed column counts under its name in `former`, whose keys are in lower case.
    """
    parts, names = [], {c.name: (former or {}).get(c.name.lower(), c.name).lower() for c in covered}
    for column in sorted(covered, key=lambda column: names[column.name]):
        value, found = build.column(column.name), data[column.name].type
        if found != column.type and fits(column.type, found) and not found.is_nested:
            text = build.as_text(build.try_cast(value, column.type), column.type)
        else:
            text = (
                build.as_text(conformed(value, found, column.type), column.type)
                if fits(found, with_new_fields(column.type, found))
                else build.as_text(value, found)
            )
        parts.append(build.call("concat", f"{names[column.name]}=", text))
    return _hashed(parts)


def with_deletion_suffix(value: exp.Expr) -> exp.Expr:
    """A fingerprint that differs between a deletion and a row with the same values."""
    return build.call("concat", value, build.case((build.column(DELETES), "-"), otherwise=""))
