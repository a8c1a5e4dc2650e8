"""Which of a key's changes in a log are applied. The others count as deduplicated, and no rule judges them.

Within a transaction only a key's last change counts. A history then takes every change. The other modes take the last
one and, if that is rejected, the last accepted one too, so that the table doesn't depend on when the loads ran.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Engine
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.log_columns import POSITION, STEP
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome
from contractforge.quality.uniqueness import count_duplicates
from contractforge.sql import build

_ACCEPTED, _RANK, _IS_APPLIED = (f"{INTERNAL_PREFIX}{name}" for name in ("accepted", "rank", "is_applied"))


def _competes(keys: Sequence[str]) -> exp.Expr:
    return build.all_of([has_outcome(Outcome.CHECKED), *(build.is_not_null(build.column(key)) for key in keys)])


def _is_last(group: Sequence[str]) -> exp.Expr:
    """Rows at the same place in the log tie, and then fail as duplicates."""
    newest_first = [build.ordered(build.column(name), descending=True) for name in (POSITION, STEP)]
    return build.equals(build.over(build.call("rank"), build.columns(group).values(), newest_first), 1)


def without_superseded(engine: Engine, staged: Staged, keys: Sequence[str], *, keeps_history: bool) -> Staged:
    place = build.columns([*keys, POSITION, STEP])
    rows = build.select(place | {_ACCEPTED: staged.is_accepted}, staged.rows.name, where=_competes(keys))
    group = [*keys, POSITION] if keeps_history else keys
    if not count_duplicates(engine, build.select(build.columns(group), rows))[0]:
        return staged
    is_applied = _is_last(group)
    if not keeps_history and staged.count(engine, staged.is_rejected):
        is_committed = build.all_of([build.column(_ACCEPTED), _is_last([*keys, POSITION])])
        rows = build.select(place | {_ACCEPTED: is_committed}, rows)
        accepted_at = build.case((build.column(_ACCEPTED), build.column(POSITION)))
        last_accepted_at = build.over(build.call("max", accepted_at), build.columns(keys).values())
        is_applied = build.any_of([is_applied, build.is_true(build.equals(accepted_at, last_accepted_at))])
    judged = build.select(place | {_IS_APPLIED: is_applied}, rows)
    superseded = build.select(
        place | {OUTCOME: build.literal(Outcome.CHECKED.value)},
        judged,
        where=build.negate(build.column(_IS_APPLIED)),
        group_by=place.values(),
    )
    passed = dict.fromkeys(staged.verdict_columns, True)
    constants = {**passed, OUTCOME: Outcome.DEDUPLICATED.value}
    return replace(staged, rows=engine.update(staged.rows, constants, engine.materialize(superseded)))


def with_last_flag(engine: Engine, staged: Staged, keys: Sequence[str]) -> tuple[Staged, exp.Expr]:
    """The checked changes that have a key, and a condition that is true for each key's last change."""
    values = build.columns(staged.rows.schema.names) | {_RANK: _is_last(keys)}
    rows = engine.define(build.select(values, staged.rows.name, where=_competes(keys)))
    return replace(staged, rows=rows), build.column(_RANK)
