"""Each transaction's net effect, for a key that two rows may share until the transaction commits.

`SET id = id + 1` logs: delete 1, insert 2, delete 2, insert 3. Key 2's last change is a deletion, of the row that had
the key before. So a row that is both inserted and deleted is left out, and the deletions that remain come first.
"""

from __future__ import annotations

from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.sources.changes import CHANGE, POSITION, STEP, ChangeKind
from contractforge.sources.postgres_log.change_rows import WHOLE_ROW
from contractforge.sql import build
from contractforge.sql.types import BIGINT

_TRUNCATIONS, _BALANCE, _RANK = (f"{CHANGE}_{name}" for name in ("truncations", "balance", "rank"))


def _is_a(kind: ChangeKind) -> exp.Expr:
    return build.equals(build.column(CHANGE), kind.value)


def net_changes(engine: Engine, rows: Relation) -> Relation:
    names, in_order = build.columns(rows.schema.names), [build.ordered(build.column(STEP))]
    truncations = build.over(build.count_where(_is_a(ChangeKind.TRUNCATE)), [build.column(POSITION)], in_order)
    counted = build.select(names | {_TRUNCATIONS: truncations}, rows.name)

    same_row = list(build.columns([POSITION, _TRUNCATIONS, WHOLE_ROW]).values())
    is_insert, is_deletion = _is_a(ChangeKind.INSERT), _is_a(ChangeKind.DELETE)
    inserts, deletions = (build.over(build.count_where(each), same_row) for each in (is_insert, is_deletion))
    measures = {
        _BALANCE: build.operator(exp.Sub, inserts, deletions),
        _RANK: build.over(build.call("row_number"), [*same_row, build.column(CHANGE)], in_order),
    }
    measured = build.select(names | build.columns([_TRUNCATIONS]) | measures, counted)

    balance, rank = build.column(_BALANCE), build.column(_RANK)
    remains = build.case(
        (is_insert, build.operator(exp.LTE, rank, balance)),
        (is_deletion, build.operator(exp.LTE, build.operator(exp.Add, rank, balance), 0)),
        otherwise=True,
    )
    phase = build.case((is_deletion, 1), (is_insert, 2), otherwise=0)
    step = build.operator(exp.Add, build.operator(exp.Mul, build.column(_TRUNCATIONS), 3), phase)
    return engine.define(build.select(names | {STEP: build.cast(step, BIGINT)}, measured, where=remains))
