"""Turns a log's TRUNCATE, and the start of a snapshot, into a deletion of each key that it ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Engine, Relation, select_all, total_rows
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.log_columns import CHANGE, CHANGED_AT, POSITION, STEP, is_a
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome
from contractforge.sources.changes import ChangeKind, Snapshot
from contractforge.sql import build
from contractforge.sql.types import BIGINT

_PLACE = (POSITION, STEP)
_PREVIOUS = (f"{INTERNAL_PREFIX}previous_position", f"{INTERNAL_PREFIX}previous_step")


def as_deletions(
    engine: Engine, staged: Staged, keys: Sequence[str], earlier: Sequence[exp.Select], snapshot: Snapshot | None
) -> Staged:
    """`earlier` are queries for the keys that earlier loads left in the table or in the quarantine."""
    truncates = staged.count(engine, is_a(ChangeKind.TRUNCATE))
    if not (truncates or snapshot):
        return staged
    cuts = _cuts(engine, staged, snapshot)
    deletions = engine.materialize(_not_written_again(staged, keys, _ended_keys(staged, keys, earlier, cuts)))
    if not truncates and not total_rows(engine, deletions):
        return staged
    known = {
        **build.columns(deletions.schema.names),
        **dict.fromkeys(staged.verdict_columns, build.literal(True)),
        CHANGE: build.literal(ChangeKind.DELETE.value),
        OUTCOME: build.literal(Outcome.CHECKED.value),
        DELETES: build.literal(True),
    }
    rows = staged.rows
    made = build.select(
        {c.name: build.cast(known.get(c.name, exp.Null()), c.type) for c in rows.schema}, deletions.name
    )
    read = select_all(rows, build.negate(is_a(ChangeKind.TRUNCATE)))
    return replace(staged, rows=engine.materialize(build.union_all(read, made)))


def _cuts(engine: Engine, staged: Staged, snapshot: Snapshot | None) -> Relation:
    """The cuts: each log position at which the source table was empty, with the previous cut's position."""
    names = build.columns([*_PLACE, CHANGED_AT])
    found: exp.Query = build.select(names, staged.rows.name, where=is_a(ChangeKind.TRUNCATE))
    if snapshot:
        place = (build.cast(build.literal(number), BIGINT) for number in (snapshot.position, -1))
        values = zip(names, (*place, build.literal(snapshot.taken_at)), strict=True)
        found = build.union_all(found, exp.select(*(exp.alias_(value, name, quoted=True) for name, value in values)))
    order = [build.ordered(build.column(name)) for name in _PLACE]
    previous = {
        alias: build.over(build.call("lag", build.column(name)), [], order)
        for alias, name in zip(_PREVIOUS, _PLACE, strict=True)
    }
    return engine.materialize(build.select(names | previous, found))


def _comes_before(cut: Sequence[str]) -> exp.Expr:
    """Whether the change (alias `e`) comes before the position and step in these two columns of the cut (`c`)."""
    (position, step), (cut_position, cut_step) = build.columns(_PLACE, "e").values(), build.columns(cut, "c").values()
    is_earlier_step = build.all_of([build.equals(position, cut_position), build.operator(exp.LT, step, cut_step)])
    return build.is_true(build.any_of([build.operator(exp.LT, position, cut_position), is_earlier_step]))


def _ended_keys(staged: Staged, keys: Sequence[str], earlier: Sequence[exp.Select], cuts: Relation) -> exp.Select:
    """The first cut ends the keys of earlier loads. Each cut ends those that were written since the cut before it."""
    typed = {key: build.try_cast(build.column(key, "e"), staged.data[key].type) for key in keys}
    outputs = typed | build.columns([*_PLACE, CHANGED_AT], "c")
    is_written = build.all_of([has_outcome(Outcome.CHECKED), build.negate(staged.is_deletion)])
    written = build.select(build.columns([*keys, *_PLACE]), staged.rows.name, where=is_written)
    is_next = build.all_of([_comes_before(_PLACE), build.negate(_comes_before(_PREVIOUS))])
    is_first = build.is_null(build.column(_PREVIOUS[0], "c"))
    parts = [build.join(build.select(outputs, written, alias="e"), cuts.name, "c", is_next)]
    parts += [build.join(build.select(outputs, each, alias="e"), cuts.name, "c", is_first) for each in earlier]
    names, has_key = build.columns(outputs), build.all_of(build.is_not_null(build.column(key)) for key in keys)
    return build.distinct(names, build.union_all(*parts), where=has_key)


def _not_written_again(staged: Staged, keys: Sequence[str], ended: exp.Select) -> exp.Select:
    """Leaves out keys that the same transaction writes again, since no reader ever saw them missing."""
    rows = build.select(build.columns([*keys, *_PLACE]), staged.rows.name, where=has_outcome(Outcome.CHECKED))
    same = [build.equals(build.column(name, "d"), build.column(name, "e")) for name in (*keys, POSITION)]
    is_later = build.operator(exp.GT, build.column(STEP, "e"), build.column(STEP, "d"))
    is_unmatched = build.is_null(build.column(POSITION, "e"))
    unmatched = build.select(build.columns(ended.named_selects, "d"), ended, alias="d", where=is_unmatched)
    return build.join(unmatched, rows, "e", build.all_of([*same, is_later]), side="LEFT")
