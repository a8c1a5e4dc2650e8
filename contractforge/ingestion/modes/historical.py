"""historical (SCD type 2): the versions of each changed key are computed again, and replace the stored versions."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Append, Relation, Replace, total_rows
from contractforge.errors import QualityError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.history_mirror import with_latest_rows_current
from contractforge.ingestion.modes.history_presence import with_presence
from contractforge.ingestion.modes.timeline import (
    AT,
    DELETED,
    IS_DELETE,
    IS_KEPT,
    IS_LATE,
    ORDER,
    PHASE,
    POSITION,
    Timeline,
    changes_from_previous,
    deletion_fingerprint,
    follows_a_version,
    is_incoming,
    over_events,
    start_time,
)
from contractforge.ingestion.text_order import require_sortable
from contractforge.ledger.rows import Counts
from contractforge.quality.uniqueness import count_duplicates
from contractforge.sql import build
from contractforge.sql.types import STRING

_BASE, _CHANGES, _IS_UPDATE, _EXPIRES = (
    f"{INTERNAL_PREFIX}{name}" for name in ("base", "changes", "is_update", "expires")
)


def write(batch: Batch) -> Change:
    change = _own_change(batch)
    if batch.current and batch.scope.mirrors:
        change = with_latest_rows_current(batch, batch.current, change)
    return with_presence(batch, batch.current, change) if batch.current and batch.scope.source_keys else change


def _own_change(batch: Batch) -> Change:
    if not batch.count:
        return Change(None, Counts())
    _require_sortable_sequence(batch)
    if batch.current is None:
        return _first_versions(batch) if _has_one_row_a_key(batch) else _write_timelines(batch)
    changed = _rows_of_changed_keys(batch, batch.near(batch.current, batch.rows))
    if not total_rows(batch.engine, changed):
        return Change(None, Counts(rows_unchanged=batch.count))
    return _write_timelines(replace(batch, rows=changed, current=batch.near(batch.current, changed)))


def _has_one_row_a_key(batch: Batch) -> bool:
    keys = build.select(build.columns(batch.keys), batch.rows.name)
    may_repeat = batch.ingestion.sequence_column or batch.is_in_log_order
    return not may_repeat or not count_duplicates(batch.engine, keys)[0]


def _first_versions(batch: Batch) -> Change:
    """In a new table, a key's only row is its current version, and its deletion changes nothing."""
    is_version = build.negate(batch.is_deletion)
    [count] = batch.count_where(batch.rows, [is_version])
    fresh = {"valid_from": start_time(batch), "is_current": build.literal(True)}
    values = batch.fresh_values() | {batch.table[name].name: value for name, value in fresh.items()}
    append = Append(batch.engine.define(batch.as_table(values, batch.rows.name, is_version)), batch.keys)
    return Change(append if count else None, Counts(rows_inserted=count, rows_unchanged=batch.count - count))


def _rows_of_changed_keys(batch: Batch, current: Relation) -> Relation:
    """Leaves out each key whose rows all repeat a stored version. This join is cheaper than the timeline's sorts."""
    order, names = next(iter(batch.ingestion.version_columns), None), batch.rows.schema.names
    flagged = build.select(build.columns(names) | {IS_DELETE: batch.is_deletion}, batch.rows.name)
    is_that_version = (
        build.equals(build.column(order, "s"), build.column(order, "t")) if order else build.column("is_current", "t")
    )
    is_unmatched = build.is_null(build.column(batch.keys[0], "t"))
    is_change = build.any_of([build.column(IS_DELETE, "s"), is_unmatched, batch.differs("s", "t")])
    on = build.all_of([batch.same_key("s", "t"), is_that_version])
    by_key = order or batch.is_in_log_order
    news = build.select(build.columns(batch.keys if by_key else names, "s"), flagged, alias="s", where=is_change)
    news = build.join(news, current.name, "t", on, side="LEFT")
    if by_key:
        keys = build.columns(batch.keys)
        news = batch.rows_with_match(batch.rows, build.distinct(keys, news))
    return batch.engine.materialize(news)


def _write_timelines(batch: Batch) -> Change:
    timeline, counts = Timeline(batch), Counts()
    events = timeline.events()
    classified = timeline.classify(events)
    if (policy := batch.ingestion.scd2_late_arriving_policy) != "apply":
        [late] = batch.count_where(classified, [build.all_of([build.column(IS_LATE), build.column(IS_KEPT)])])
        if late and policy == "reject":
            raise QualityError(
                f"{late:,} rows are older than their key's current version, and the late policy is reject"
            )
        if late:
            counts.rows_late_ignored, classified = late, timeline.classify(events, build.negate(build.column(IS_LATE)))

    versions = batch.engine.materialize(_with_validity(batch, _timed_events(batch, classified)))
    is_delete = build.column(IS_DELETE)
    deletes = build.all_of([is_incoming, is_delete])
    updates = build.all_of([is_incoming, build.negate(is_delete), build.column(_IS_UPDATE)])
    found = batch.count_where(versions, [deletes, updates, is_incoming, build.column(_EXPIRES)])
    counts.rows_deleted, counts.rows_updated, written, counts.rows_expired = found
    counts.rows_inserted = written - counts.rows_deleted - counts.rows_updated
    counts.rows_unchanged = batch.count - written - counts.rows_late_ignored
    if not written:
        return Change(None, counts)
    kept_rows = batch.as_table(build.columns(batch.table.names), versions.name, build.negate(is_delete))
    # Window functions have shuffled the keys. Sorted, each file holds a narrow key range that later loads can skip.
    # A key's versions stay in order too: where their times and sequence values tie, nothing else says which came first.
    order = [build.ordered(build.column(name), nulls_first=True) for name in (*batch.keys, ORDER, PHASE, POSITION)]
    rows = batch.engine.define(kept_rows.order_by(*order))
    tombstones = []
    if counts.rows_deleted and batch.deletions:
        kept = {
            "row_fingerprint": deletion_fingerprint(batch.table, batch.keys, AT),
            "sequence_value": build.cast(build.column(ORDER), STRING),
        }
        tombstones.append(batch.engine.define(build.select(kept, versions.name, where=deletes)))
    return Change(
        Replace(rows, batch.keys) if batch.current else Append(rows, batch.keys), counts, fingerprint_rows=tombstones
    )


def _require_sortable_sequence(batch: Batch) -> None:
    name = next(iter(batch.ingestion.version_columns), None)
    if name and batch.table[name].type == STRING:
        relations = filter(None, [batch.rows, batch.current])
        require_sortable(batch.engine, name, *(build.select({"text": build.column(name)}, r.name) for r in relations))


def _timed_events(batch: Batch, classified: Relation) -> exp.Select:
    """The kept events of the changed keys. Each gets its start time, and inherits the columns that the source lacks."""
    names, at, stored = classified.schema.names, build.column(AT), build.negate(is_incoming)
    # An incoming time is clamped between its neighbours' times, so that versions never overlap or run backwards.
    next_stored = over_events(batch, build.call("min", build.case((stored, at))), backwards=True)
    clamped = build.call("least", over_events(batch, build.call("max", at)), next_stored)
    stored_version = build.case((build.all_of([stored, build.negate(build.column(IS_DELETE))]), build.column(POSITION)))
    added = {
        AT: build.case((stored, at), otherwise=clamped),
        _BASE: over_events(batch, build.call("max", stored_version)),
        _CHANGES: build.over(build.count_where(is_incoming), build.columns(batch.keys).values()),
    }
    timed = build.select(build.columns(names) | added, classified.name, where=build.column(IS_KEPT))
    own = {*batch.fresh_values(), *(batch.table[name].name for name in batch.ingestion.mode.added_columns)}
    inherited = {
        name: over_events(batch, build.call("first", build.column(name)), within=(_BASE,))
        for name in batch.table.names
        if name not in own
    }
    return build.select(
        build.columns(names) | inherited, timed, where=build.operator(exp.GT, build.column(_CHANGES), 0)
    )


def _with_validity(batch: Batch, events: exp.Select) -> exp.Select:
    def neighbour(function: str, value: exp.Expr) -> exp.Expr:
        return over_events(batch, build.call(function, value))

    is_last = build.is_null(neighbour("lead", build.column(IS_DELETE)))
    listed = build.call(
        "concat_ws", ",", *(build.case((changed, name)) for name, changed in changes_from_previous(batch).items())
    )
    fresh = {
        "valid_from": build.column(AT),
        "valid_to": neighbour("lead", build.column(AT)),
        "is_current": is_last,
        "changed_columns": build.case(
            (build.is_true(neighbour("lead", build.column(IS_DELETE))), DELETED),
            (follows_a_version(batch), build.call("nullif", listed, "") if batch.compared else None),
        ),
    }
    is_touched = build.any_of([is_incoming, *(build.is_true(neighbour(side, is_incoming)) for side in ("lag", "lead"))])
    outputs = build.columns(events.named_selects)
    outputs |= {
        batch.table[name].name: build.case((is_touched, value), otherwise=build.column(name))
        for name, value in fresh.items()
    }
    outputs[_IS_UPDATE] = follows_a_version(batch)
    outputs[_EXPIRES] = build.all_of([build.is_true(build.column("is_current")), build.negate(is_last)])
    return build.select(outputs, events)
