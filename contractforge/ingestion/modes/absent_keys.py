"""The current keys that the source no longer has. Each counts as a row that is read and deleted."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.engines.base import Relation, total_rows
from contractforge.errors import DataError
from contractforge.ingestion.fingerprints import as_fingerprint_rows, key_fingerprint
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ledger.rows import Counts, FingerprintKind
from contractforge.sql import build


def with_absent_keys(batch: Batch, current: Relation, source_keys: Relation) -> tuple[Batch, Change]:
    """The batch with its `absent` keys. A key with a row in the batch is not absent: the keys were read earlier."""
    engine, flag = batch.engine, batch.ingestion.mode.traits.current_flag
    counted = [build.is_not_null(build.column(key, "t")) for key in batch.keys]
    counted += [build.column(flag, "t")] if flag else []
    lacking = engine.define(batch.rows_without_match(batch.in_scope(current), batch.keys, source_keys, *counted))
    absent = engine.materialize(batch.rows_without_match(lacking, batch.keys, batch.rows))
    count = total_rows(batch.engine, absent)
    if not count:
        return batch, Change(None, Counts())
    _require_were_asked_for(batch, current, source_keys, counted)
    require_some_key_left(batch, current, count)
    counts = Counts(rows_read=count, rows_deleted=count, rows_expired=count if flag else 0)
    if batch.scope.mirrors:  # a key that returns is a change like any other
        return replace(batch, absent=absent), Change(None, counts)
    removed = engine.define(
        as_fingerprint_rows(FingerprintKind.ABSENT, absent.name, key_fingerprint(batch.table, batch.keys))
    )
    return replace(batch, absent=absent), Change(None, counts, fingerprint_rows=[removed])


def require_some_key_left(batch: Batch, current: Relation, absent: int) -> None:
    if batch.count or batch.ingestion.allow_empty:
        return
    flag, cause = batch.ingestion.mode.traits.current_flag, "read.changes" if batch.scope.mirrors else "detect_deletes"
    if batch.count_where(current, [build.column(flag) if flag else build.literal(True)]) == [absent]:
        raise DataError(
            f"the source has none of the table's {absent:,} keys, and no new row, so {cause} would empty "
            "the table; if that is right, set allow_empty: true"
        )


def _require_were_asked_for(batch: Batch, current: Relation, source_keys: Relation, counted: list[exp.Expr]) -> None:
    """Stop if a key is absent only because the API's first watermark has been raised past its row."""
    since, name = batch.scope.keys_since, next(iter(batch.ingestion.watermark_columns), None)
    if since is None or name is None or name not in current.schema:
        return
    start = build.try_cast(build.literal(since), current.schema[name].type)
    is_earlier = build.operator(exp.LT, build.column(name, "t"), start)
    unasked = batch.engine.define(batch.rows_without_match(current, batch.keys, source_keys, *counted, is_earlier))
    count = total_rows(batch.engine, unasked)
    if count:
        raise DataError(
            f"detect_deletes can't tell whether {count:,} of the table's keys are gone: their {name} is before the "
            "first watermark in source.incremental, so the API wasn't asked for them. Lower that value, or run a full "
            "refresh to drop them"
        )
