"""replace: the slices that the batch holds are replaced, and the others stay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Append, Overwrite, Relation, Replace, Write, select_all, total_rows
from contractforge.errors import DataError, SchemaError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.fingerprints import as_fingerprint_rows, slice_fingerprint, window_text
from contractforge.ingestion.modes.batch import Batch, Change, SliceCounts
from contractforge.ledger.rows import Counts, FingerprintKind
from contractforge.sql import build
from contractforge.sql.ranges import Range
from contractforge.sql.types import STRING

_BEFORE, _AFTER, _ACCEPTED, _READ = (f"{INTERNAL_PREFIX}{name}" for name in ("before", "after", "accepted", "read"))
_STAYING = f"{INTERNAL_PREFIX}staying"
_LISTED_SLICES = 20
_SORTED_FROM = 100_000
"""From this many rows on, a write is sorted by slice, so that each slice is in few files."""


def write(batch: Batch) -> Change:
    if nested := next((name for name in batch.keys if batch.table[name].type.is_nested), None):
        raise SchemaError(f"{nested} is {batch.table[nested].type}, which can't name a slice; derive a plain column")
    if batch.current:
        _require_named_slices(batch, batch.current)
    [deletions] = batch.count_where(batch.rows, [batch.is_deletion]) if batch.has_deletions else [0]
    counts = Counts(rows_inserted=batch.count - deletions, rows_deleted=deletions)
    if batch.is_replay:
        return _add_replayed_rows(batch, counts)
    if batch.scope.window and not batch.ingestion.replace_by:
        return _replace_window(batch, batch.scope.window, counts)
    return _replace_slices(batch, counts)


def _require_named_slices(batch: Batch, current: Relation) -> None:
    new = [name for name in batch.keys if name in batch.new_columns]
    if new and not batch.scope.is_everything and total_rows(batch.engine, current):
        raise SchemaError(
            f"the table's rows have no {', '.join(new)}, so they are in no slice and would stay beside their "
            "replacements; run a full refresh"
        )


def _new_rows(batch: Batch) -> exp.Select:
    rows = batch.as_table(batch.fresh_values(), batch.rows.name, build.negate(batch.is_deletion))
    if batch.count < _SORTED_FROM:
        return rows
    return rows.order_by(*(build.ordered(build.column(name)) for name in batch.keys))


def _distinct(batch: Batch, *origins: Relation) -> Relation:
    keys = build.columns(batch.keys)
    values = build.union_all(*(build.select(keys, origin.name) for origin in origins))
    return batch.engine.define(build.distinct(keys, values))


def _write(batch: Batch, counts: Counts, removed: Relation, *others: exp.Select) -> Write | None:
    """`removed` has the slice of every inserted row too, so that making the write twice gives the same table."""
    rows = batch.engine.define(_new_rows(batch))
    if not counts.rows_overwritten:
        joins_stored_rows = batch.is_replay or bool(others)
        return Append(rows, () if joins_stored_rows else batch.keys) if counts.rows_inserted else None
    inserted = build.union_all(build.select(build.columns(batch.table.names), rows.name), *others)
    return Replace(batch.with_removals(inserted, removed), batch.keys, is_flagged=True)


def _tally(batch: Batch, parts: Sequence[tuple[Relation, dict[str, exp.Expr]]]) -> Relation:
    """One row for each slice, with the sums of the counters that each part assigns to its rows."""
    keys = build.columns(batch.keys)
    zeros = dict.fromkeys((_BEFORE, _AFTER, _ACCEPTED, _READ, _STAYING), build.literal(0))
    rows = build.union_all(*(build.select(keys | zeros | ones, origin.name) for origin, ones in parts))
    sums = {name: build.call("sum", build.column(name)) for name in zeros}
    return batch.engine.materialize(build.select(keys | sums, rows, group_by=keys.values()))


def _replace_slices(batch: Batch, counts: Counts) -> Change:
    engine, scope, one = batch.engine, batch.scope, build.literal(1)
    parts = [(batch.rows, {_ACCEPTED: one, _AFTER: build.case((batch.is_deletion, 0), otherwise=1)})]
    parts += [(batch.keys_read, {_READ: one})] if batch.keys_read else []
    parts += [(_typed(batch, scope.slices), {})] if scope.slices else []
    named = slices = _tally(batch, parts)
    stored, stay = batch.current, scope.keeps
    if stay and scope.outdated:
        stay = build.all_of([stay, build.negate(scope.outdated)])
    if stored:
        if not scope.is_everything:
            stored = engine.define(batch.rows_with_match(batch.near(stored, named), named))
        sums = build.columns([_AFTER, _ACCEPTED, _READ])
        # A row that stays counts as accepted, or a replay would take the slice for an earlier delivery's.
        conditions = {_STAYING: stay, _AFTER: stay, _ACCEPTED: build.any_of(filter(None, [stay, scope.shared]))}
        staying = {name: build.case((holds, 1), otherwise=0) for name, holds in conditions.items() if stay and holds}
        slices = _tally(batch, [(named, sums), (stored, {_BEFORE: one} | staying)])

    has_rows = {name: build.operator(exp.GT, build.column(name), 0) for name in (_BEFORE, _ACCEPTED, _READ)}
    is_valid = build.all_of(build.is_not_null(build.column(name)) for name in batch.keys)
    stays = build.all_of([is_valid, has_rows[_READ], build.negate(has_rows[_ACCEPTED])])
    is_replaced = build.all_of([build.negate(stays), build.any_of([has_rows[_BEFORE], has_rows[_ACCEPTED]])])
    is_kept = build.all_of([stays, has_rows[_BEFORE]])
    totals = {
        "replaced": build.count_where(is_replaced),
        "kept": build.count_where(is_kept),
        "removed": build.call("sum", build.case((is_replaced, build.column(_BEFORE)))),
        "staying": build.call("sum", build.column(_STAYING)),
    }
    [found] = engine.fetch(build.select(totals, slices.name))
    counts.rows_overwritten = int(found["removed"] or 0) - int(found["staying"] or 0)
    replaced, kept = (engine.define(select_all(slices, where)) for where in (is_replaced, is_kept))
    if stored and scope.window and counts.rows_overwritten:
        _require_inside_the_window(batch, engine.define(batch.rows_with_match(stored, replaced)), scope.window)

    others = (
        [build.select(build.columns(batch.table.names), stored.name, where=stay)] if stored and found["staying"] else []
    )
    write = _write(batch, counts, replaced, *others)
    if stored and scope.is_everything and counts.rows_overwritten:
        _require_rows(batch, counts, "there are no rows", has_rows=bool(batch.count or found["kept"]))
        rows = build.select(build.columns(batch.table.names), engine.define(_new_rows(batch)).name)
        write = Overwrite(engine.define(build.union_all(rows, batch.rows_with_match(stored, kept))))
    listed = SliceCounts(found["replaced"], _listed(batch, replaced) if found["replaced"] else [])
    change = Change(write, counts, slices=listed, supersedes=named)
    if not found["kept"]:
        return change
    fingerprint = slice_fingerprint(batch.key_columns)
    kept_slices = as_fingerprint_rows(
        FingerprintKind.KEPT_SLICE, kept.name, fingerprint, origin=build.literal(batch.run_id)
    )
    what = "a slice" if found["kept"] == 1 else f"{found['kept']:,} slices"
    return replace(change, warnings=[_kept_warning(what)], fingerprint_rows=[engine.define(kept_slices)])


def _typed(batch: Batch, slices: Relation) -> Relation:
    values = {c.name: build.cast(build.column(c.name), c.type) for c in batch.key_columns}
    return batch.engine.define(build.select(values, slices.name))


def _kept_warning(what: str) -> str:
    return f"every new row of {what} was quarantined, so the stored rows stay until a later load or a replay"


def _listed(batch: Batch, replaced: Relation) -> list[tuple[dict[str, str | None], int, int]]:
    """The slices that lose the most rows. A stored row that stays is neither lost nor gained."""
    texts = {f"v{n}": build.as_text(build.column(c.name), c.type) for n, c in enumerate(batch.key_columns)}
    moving = {n: build.operator(exp.Sub, build.column(n), build.column(_STAYING)) for n in (_BEFORE, _AFTER)}
    replaced = batch.engine.define(build.select(build.columns(batch.keys) | moving, replaced.name))
    order = [
        build.ordered(build.column(_BEFORE), descending=True),
        *(build.ordered(build.column(n)) for n in batch.keys),
    ]
    first = build.select(build.columns([*batch.keys, _BEFORE, _AFTER]), replaced.name).order_by(*order)
    found = batch.engine.fetch(
        build.select(texts | build.columns([_BEFORE, _AFTER]), batch.engine.define(first.limit(_LISTED_SLICES)).name)
    )
    found.sort(key=lambda row: (-row[_BEFORE], [row[name] or "" for name in texts]))
    return [
        ({key: row[name] for key, name in zip(batch.keys, texts, strict=True)}, int(row[_BEFORE]), int(row[_AFTER]))
        for row in found
    ]


def _require_rows(batch: Batch, counts: Counts, cause: str, *, has_rows: bool) -> None:
    if counts.rows_overwritten and not (has_rows or batch.ingestion.allow_empty):
        raise DataError(
            f"{cause}, and the table would lose the {counts.rows_overwritten:,} that it has in their place; "
            "if that is right, set allow_empty: true"
        )


def _require_inside_the_window(batch: Batch, removed: Relation, window: Range) -> None:
    [outside] = batch.count_where(removed, [build.negate(build.is_true(window.holds()))])
    if outside:
        raise DataError(
            f"the slices of the window from {window.start} to {window.end} have {outside:,} stored rows outside it, "
            "which replacing them would lose. Leave out replace_by, so that each window replaces its own rows, or "
            "use a watermark in place of windows"
        )


def _in_window(batch: Batch, current: Relation, window: Range) -> Relation:
    column = current.schema[window.column.name]
    if column.type == window.column.type and column.type != STRING:
        current = batch.engine.narrow(current, column, window.start, window.end)
    return batch.engine.define(select_all(current, window.holds()))


def _replace_window(batch: Batch, window: Range, counts: Counts) -> Change:
    """The window is one slice. The write names it by the values that its column has, in the table and in the batch."""
    stored = _in_window(batch, batch.current, window) if batch.current else None
    before = total_rows(batch.engine, stored) if stored else 0
    if before and not batch.count and batch.keys_read and batch.count_where(batch.keys_read, [window.holds()])[0]:
        one_row = build.select(build.columns(batch.keys), batch.keys_read.name).limit(1)
        kept = as_fingerprint_rows(
            FingerprintKind.KEPT_SLICE,
            one_row,
            slice_fingerprint([]),
            origin=build.literal(batch.run_id),
            value=window_text(window),
        )
        return Change(
            None, counts, [_kept_warning("the window")], fingerprint_rows=[batch.engine.define(kept)], supersedes=window
        )
    counts.rows_overwritten = before
    _require_rows(
        batch, counts, f"the window from {window.start} to {window.end} has no rows", has_rows=batch.count > 0
    )
    write = _write(batch, counts, _distinct(batch, batch.rows, *filter(None, [stored])))
    name: dict[str, str | None] = {batch.keys[0]: f"{window.start} to {window.end}"}
    slices = SliceCounts(1, [(name, before, counts.rows_inserted)]) if write else SliceCounts(0, [])
    return Change(write, counts, slices=slices, supersedes=window)


def _add_replayed_rows(batch: Batch, counts: Counts) -> Change:
    """Add replayed rows to their slices. The slices in `scope.slices` first lose their outdated stored rows."""
    if not (batch.current and batch.scope.slices):
        return Change(_write(batch, counts, batch.rows), counts)
    engine, outdated = batch.engine, batch.scope.slices
    touched = engine.materialize(build.select(build.columns(batch.keys), _distinct(batch, batch.rows, outdated).name))
    stored = engine.define(batch.rows_with_match(batch.near(batch.current, touched), touched))
    counts.rows_overwritten = total_rows(batch.engine, engine.define(batch.rows_with_match(stored, outdated)))
    return Change(_write(batch, counts, touched, batch.rows_without_match(stored, batch.table.names, outdated)), counts)
