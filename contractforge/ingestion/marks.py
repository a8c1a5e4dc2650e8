"""What a load records about keys, slices and quarantined rows beside the table. It holds hashes, never their values."""

from __future__ import annotations

import json
from collections.abc import Iterable

from sqlglot import exp

from contractforge.ledger.rows import Mark
from contractforge.sql import build
from contractforge.sql.ranges import Range
from contractforge.sql.types import BIGINT, STRING, Column


def slice_fingerprint(columns: Iterable[Column], table: str | None = None) -> exp.Expr:
    """Of a key or a slice. The columns' names don't count, so that they can be renamed."""
    texts = [build.as_text(build.column(column.name, table), column.type) for column in columns]
    return build.call("sha2", build.call("concat_ws", "\x1f", "", *texts), 256)


def marks(
    kind: Mark,
    rows: str | exp.Query,
    fingerprint: exp.Expr,
    *,
    count: int = 1,
    origin: exp.Expr | None = None,
    value: exp.Expr | None = None,
) -> exp.Select:
    """A row of the fingerprints table for each of the rows."""
    outputs = {
        "kind": build.literal(kind.value),
        "row_fingerprint": fingerprint,
        "row_count": build.cast(build.literal(count), BIGINT),
        "origin_run_id": build.cast(origin or exp.Null(), STRING),
        "sequence_value": build.cast(value or exp.Null(), STRING),
    }
    return build.select(outputs, rows)


def uncancelled(found: exp.Select) -> exp.Select:
    """The marks with a count of 1 that no mark of -1 has cancelled, each once."""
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
