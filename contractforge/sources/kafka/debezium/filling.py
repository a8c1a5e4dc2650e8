"""Fills in a value that the database did not log, from the key's earlier change or from the table's row."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.sources import as_read, changes
from contractforge.sources.changes import ChangeKind
from contractforge.sql import build
from contractforge.sql.fitting import fits

LACKS = "__cf_u"
"""The `token` of each column whose value a change lacks."""
UNFILLED = "__cf_unfilled"
"""The name of a column whose value could not be filled in."""
_KNOWN, _STORED = "__cf_known_", "__cf_stored_"


def token(index: int) -> str:
    return f"({index})"


def filled(
    engine: Engine, rows: Relation, names: Sequence[str], keys: Sequence[str] | None, stored: Relation | None
) -> exp.Select:
    """The rows with their unlogged values filled in. Without `keys`, no value is looked up.

    An unlogged value is never null, so a null result means that it was not found.
    """
    lacks = {
        name: build.is_true(build.call("contains", build.column(LACKS), token(index)))
        for index, name in enumerate(names)
    }
    outputs = build.columns(name for name in rows.schema.names if name != LACKS)
    if not keys or not all(key in rows.schema for key in keys):
        unfilled = build.case(*((condition, name) for name, condition in lacks.items()))
        return build.select(outputs | {UNFILLED: unfilled}, rows.name)
    key = list(build.columns(keys).values())
    order = [build.ordered(build.column(name)) for name in (changes.POSITION, changes.STEP)]
    known = {
        _KNOWN + str(index): build.over(build.count_where(build.negate(lacks[name])), key, order)
        for index, name in enumerate(names)
    }
    counted = engine.define(build.select(build.columns(rows.schema.names) | known, rows.name))
    counted = _with_stored(engine, counted, names, keys, stored)
    is_write = build.negate(build.equals(build.column(changes.CHANGE), ChangeKind.DELETE.value))
    faults = []
    for index, name in enumerate(names):
        column, count = rows.schema[name], build.column(_KNOWN + str(index))
        written = build.call("first_value", build.case((is_write, build.column(name))))
        earlier = build.case(
            (build.equals(count, 0), build.column(_STORED + str(index))),
            otherwise=build.over(written, [*key, count], order),
        )
        outputs[column.name] = build.case((lacks[name], earlier), otherwise=build.column(name))
        if text := rows.schema.find(as_read.text_of(name)):
            outputs[text.name] = build.case((lacks[name], build.cast(earlier, text.type)), otherwise=outputs[text.name])
        faults.append((build.all_of([lacks[name], build.is_null(earlier)]), name))
    return build.select(outputs | {UNFILLED: build.case(*faults)}, counted.name)


def _with_stored(
    engine: Engine, rows: Relation, names: Sequence[str], keys: Sequence[str], stored: Relation | None
) -> Relation:
    def is_alike(name: str) -> bool:
        if not (stored and name in stored.schema):
            return False
        own, other = rows.schema[name].type, stored.schema[name].type
        return fits(other, own) or (name in keys and fits(own, other))

    has_key = all(map(is_alike, keys))
    values = {
        _STORED + str(index): build.cast(
            build.column(name, "s") if has_key and is_alike(name) else exp.Null(), rows.schema[name].type
        )
        for index, name in enumerate(names)
    }
    query = build.select(build.columns(rows.schema.names, "r") | values, rows.name, alias="r")
    if stored and has_key:
        same_key = build.all_of(build.equals(build.column(key, "r"), build.column(key, "s")) for key in keys)
        query = build.join(query, stored.name, "s", same_key, side="LEFT")
    return engine.define(query)
