"""The timeline of each key in a batch. Its events are stored versions, the stored deletions and the batch's rows."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.engines.base import Relation
from contractforge.ingestion import log_columns
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.modes.batch import Batch
from contractforge.sql import build
from contractforge.sql.types import BIGINT, INT, TIMESTAMP, Schema

ORDER, PHASE, POSITION, AT, IS_DELETE, IS_LATE, IS_KEPT, _NEXT = (
    f"{INTERNAL_PREFIX}{name}"
    for name in ("order", "phase", "position", "at", "is_delete", "is_late", "is_kept", "next")
)
DELETED = "DELETE"
# Among events with one sequence value, stored events come before incoming ones.
_STORED, _INCOMING, _STORED_AFTER_INCOMING = 0, 1, 2

is_incoming = build.equals(build.column(PHASE), _INCOMING)


def start_time(batch: Batch) -> exp.Expr:
    if batch.is_in_log_order:
        return build.call("coalesce", build.column(log_columns.CHANGED_AT), batch.run_time)
    effective = batch.ingestion.scd2_effective_from_column
    return build.column(effective) if effective else build.literal(batch.run_time)


def over_events(batch: Batch, function: exp.Expr, *, backwards: bool = False, within: tuple[str, ...] = ()) -> exp.Expr:
    """A window function over each key's events, in their order."""
    order = [
        build.ordered(build.column(name), descending=backwards, nulls_first=not backwards)
        for name in (ORDER, PHASE, POSITION)
    ]
    return build.over(function, build.columns([*batch.keys, *within]).values(), order)


def changes_from_previous(batch: Batch) -> dict[str, exp.Expr]:
    """For each compared column, whether it differs from the event before."""
    values = {name: build.comparable(build.column(name), batch.table[name].type) for name in batch.compared}
    return {
        name: build.negate(build.operator(exp.NullSafeEQ, value, over_events(batch, build.call("lag", value))))
        for name, value in values.items()
    }


def follows_a_version(batch: Batch) -> exp.Expr:
    return build.is_true(build.negate(over_events(batch, build.call("lag", build.column(IS_DELETE)))))


def deletion_fingerprint(schema: Schema, keys: Sequence[str], moment: str, table: str | None = None) -> exp.Expr:
    texts = [build.as_text(build.column(key, table), schema[key].type) for key in keys]
    texts.append(build.as_text(build.column(moment, table), TIMESTAMP))
    return build.call("sha2", build.call("concat_ws", "\x1f", *texts), 256)


class Timeline:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        ingestion = batch.ingestion
        self._order = ingestion.scd2_sequence_by or ingestion.scd2_effective_from_column
        self._incoming = batch.engine.define(self._incoming_events())
        self._stored = self._stored_versions(batch.current) if batch.current else None

    def _order_value(self) -> exp.Expr:
        return build.column(self._order) if self._order else build.literal(0)

    def _event(self, values: dict[str, exp.Expr], **parts: exp.Expr | build.Scalar) -> dict[str, exp.Expr]:
        columns = {c.name: build.cast(values.get(c.name, exp.Null()), c.type) for c in self._batch.table}
        return columns | {
            ORDER: build.node(parts["order"]),
            PHASE: build.cast(build.node(parts["phase"]), INT),
            POSITION: build.cast(build.node(parts["position"]), BIGINT),
            AT: build.cast(build.node(parts["at"]), TIMESTAMP),
            IS_DELETE: build.node(parts["is_delete"]),
        }

    def _incoming_events(self) -> exp.Select:
        batch = self._batch
        event = self._event(
            batch.fresh_values(),
            order=self._order_value(),
            phase=_INCOMING,
            position=build.column(log_columns.POSITION) if batch.is_in_log_order else 0,
            at=start_time(batch),
            is_delete=batch.is_deletion,
        )
        return build.select(event, batch.rows.name)

    def _stored_versions(self, current: Relation) -> Relation:
        batch = self._batch
        keys = build.columns(batch.keys)
        touched = build.distinct(keys, batch.rows.name)
        rows = batch.rows_with_match(current, touched)
        order = [build.ordered(build.column(name)) for name in ("valid_from", "is_current", "valid_to")]
        order += [build.ordered(build.column(self._order), nulls_first=True)] if self._order else []

        def window(function: exp.Expr) -> exp.Expr:
            return build.over(function, keys.values(), order)

        # The position is even, which leaves the next number for the deletion that may close the version.
        position = build.operator(exp.Mul, window(build.call("row_number")), 2)
        next_from = window(build.call("lead", build.column("valid_from")))
        leaves_a_gap = build.call("coalesce", build.operator(exp.GT, next_from, build.column("valid_to")), True)
        says_deleted = build.is_true(build.equals(build.column("changed_columns"), DELETED))
        is_current, has_end = build.is_true(build.column("is_current")), build.is_not_null(build.column("valid_to"))
        added = {
            # A running maximum, so a later version stays later even if it was loaded before the sequence was set.
            ORDER: window(build.call("max", self._order_value())),
            POSITION: position,
            IS_DELETE: build.all_of([build.negate(is_current), has_end, build.any_of([leaves_a_gap, says_deleted])]),
            _NEXT: window(build.call("lead", self._order_value())),
        }
        return batch.engine.materialize(build.select(build.columns(batch.table.names) | added, rows))

    def _deletions(self, stored: Relation) -> exp.Select:
        """The stored deletions. A deletion has no row, so its order comes from its tombstone or its effective time."""
        batch = self._batch
        if batch.deletions and self._order:
            other, pick, phase = batch.deletions.name, "min", _STORED
            value = build.try_cast(build.column("sequence_value", "s"), batch.table[self._order].type)
            on = [
                build.equals(
                    build.column("row_fingerprint", "s"), deletion_fingerprint(batch.table, batch.keys, "valid_to", "t")
                )
            ]
        else:
            other, pick, phase, value = self._incoming.name, "max", _STORED_AFTER_INCOMING, build.column(ORDER, "s")
            on = [
                batch.same_key("s", "t"),
                build.literal(batch.ingestion.scd2_effective_from_column is not None),
                build.operator(exp.LT, build.column(AT, "s"), build.column("valid_to", "t")),
                build.call("coalesce", build.operator(exp.LT, value, build.column(_NEXT, "t")), True),
            ]
        on.append(build.operator(exp.GT, value, build.column(ORDER, "t")))
        kept = build.columns([*batch.keys, "valid_to", ORDER, POSITION], "t")
        outputs, is_deleted = kept | {_NEXT: build.call(pick, value)}, build.column(IS_DELETE, "t")
        grouped = build.select(outputs, stored.name, alias="t", where=is_deleted, group_by=kept.values())
        event = self._event(
            build.columns(batch.keys),
            order=build.call("coalesce", build.column(_NEXT), build.column(ORDER)),
            phase=build.case((build.is_null(build.column(_NEXT)), _STORED), otherwise=phase),
            position=build.operator(exp.Add, build.column(POSITION), 1),
            at=build.column("valid_to"),
            is_delete=True,
        )
        return build.select(event, build.join(grouped, other, "s", build.all_of(on), side="LEFT"))

    def _new_events(self, stored: Relation) -> exp.Select:
        """The incoming events, without the events that equal a stored version."""
        batch, names = self._batch, self._incoming.schema.names
        if self._order is None:
            return build.select(build.columns(names), self._incoming.name)
        same_order = build.equals(build.column(self._order, "s"), build.column(self._order, "t"))
        same_values, is_version = build.negate(batch.differs("s", "t")), build.negate(build.column(IS_DELETE, "s"))
        same = [batch.same_key("s", "t"), same_order, same_values, is_version]
        is_unmatched = build.is_null(build.column(POSITION, "t"))
        unmatched = build.select(build.columns(names, "s"), self._incoming.name, alias="s", where=is_unmatched)
        return build.join(unmatched, stored.name, "t", build.all_of(same), side="LEFT")

    def events(self) -> Relation:
        """Every event, with `IS_LATE`: true for an incoming event that comes before a stored one."""
        batch, names = self._batch, self._incoming.schema.names
        parts = [build.select(build.columns(names), self._incoming.name)]
        if stored := self._stored:
            version = self._event(
                build.columns(batch.table.names),
                order=build.column(ORDER),
                phase=_STORED,
                position=build.column(POSITION),
                at=build.column("valid_from"),
                is_delete=False,
            )
            parts = [self._new_events(stored), build.select(version, stored.name), self._deletions(stored)]
        stored_after = over_events(batch, build.call("max", build.case((is_incoming, 0), otherwise=1)), backwards=True)
        is_late = build.all_of([is_incoming, build.equals(stored_after, 1)])
        return batch.engine.define(build.select(build.columns(names) | {IS_LATE: is_late}, build.union_all(*parts)))

    def classify(self, events: Relation, where: exp.Expr | None = None) -> Relation:
        """Adds `IS_KEPT`: true for a stored event, and for an incoming event that changes its key."""
        batch = self._batch
        after_version = follows_a_version(batch)
        is_change = build.any_of([build.negate(after_version), *changes_from_previous(batch).values()])
        is_kept = build.case(
            (build.negate(is_incoming), True), (build.column(IS_DELETE), after_version), otherwise=is_change
        )
        return batch.engine.materialize(
            build.select(build.columns(events.schema.names) | {IS_KEPT: is_kept}, events.name, where=where)
        )
