"""Telling which of a whole source's rows an append has loaded, by their values alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Engine, Relation, count_rows
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.fingerprints import fingerprint
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome
from contractforge.sql import build
from contractforge.sql.types import Schema

_FINGERPRINT, _WHOLE, _HELD, _COPIES, _IS_STORED, _IS_UNSURE = (
    f"{INTERNAL_PREFIX}match_{name}" for name in ("print", "whole", "held", "copies", "is_stored", "is_unsure")
)


def without_stored_rows(
    engine: Engine, staged: Staged, stored: Relation, common: Sequence[str], columns: Sequence[str]
) -> Staged | None:
    """Match rows one for one with stored rows on the `common` columns, and give them the outcome ALREADY_LOADED.

    None if that would have to choose among rows that differ in the rest of the `columns`.
    """
    covered, names = Schema.of(stored.schema[name] for name in common), build.columns(staged.rows.schema.names)
    own, whole, copies = build.column(_FINGERPRINT), build.column(_WHOLE), build.column(_COPIES)
    fingerprints = {_FINGERPRINT: build.case((has_outcome(Outcome.CHECKED), fingerprint(staged.data, covered)))}
    others = Schema.of(staged.data[name] for name in columns if name not in common)
    fingerprints[_WHOLE] = fingerprint(staged.data, others)
    held = build.select({_HELD: fingerprint(stored.schema, covered)}, stored.name)
    counts = build.select(
        {_HELD: build.column(_HELD), _COPIES: build.count_rows()}, held, group_by=[build.column(_HELD)]
    )
    place = build.over(build.call("row_number"), [own], [build.ordered(staged.is_rejected)])
    least, greatest = (build.over(build.call(end, whole), [own]) for end in ("min", "max"))
    has_more = build.operator(exp.GT, build.over(build.count_rows(), [own]), copies)
    flags = {
        _IS_STORED: build.is_true(build.operator(exp.LTE, place, copies)),
        _IS_UNSURE: build.all_of([has_more, build.operator(exp.NEQ, least, greatest)]),
    }
    flagged = build.select(names | flags, build.select(names | fingerprints, staged.rows.name))
    rows = engine.materialize(build.join(flagged, counts, "h", build.equals(own, build.column(_HELD)), side="LEFT"))
    if others.columns and count_rows(engine, rows, build.column(_IS_UNSURE))[0]:
        return None
    settled = {
        **dict.fromkeys(staged.verdict_columns, True),
        OUTCOME: Outcome.ALREADY_LOADED.value,
    }
    values = {n: build.case((build.column(_IS_STORED), value), otherwise=names[n]) for n, value in settled.items()}
    return replace(staged, rows=engine.define(build.select(names | values, rows.name)))
