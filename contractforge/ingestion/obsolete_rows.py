"""The quarantined rows that a load makes obsolete, so that no replay brings back a replaced slice or a deleted key."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.contracts.mentions import columns_in
from contractforge.engines.base import Relation, total_rows
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.fingerprints import as_fingerprint_rows, key_fingerprint, slice_fingerprint, uncancelled
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.quarantine import payload_fields
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ledger.history import History
from contractforge.ledger.predicates import among
from contractforge.ledger.rows import FingerprintKind
from contractforge.sql import build
from contractforge.sql.ranges import Range
from contractforge.sql.types import Column, Schema

_RUN, _FINGERPRINT = f"{INTERNAL_PREFIX}run", f"{INTERNAL_PREFIX}print"


def obsolete_rows(batch: Batch, change: Change, history: History, former: FormerNames) -> Relation | None:
    """OBSOLETE fingerprint rows. Each applies to the rows with that fingerprint that earlier loads rejected."""
    engine, source_keys, superseded = batch.engine, batch.scope.source_keys, change.supersedes
    is_everything = batch.scope.is_everything
    if batch.ingestion.applies_changes:  # the load has judged the latest row of each of its keys
        source_keys, superseded, is_everything = None, batch.scope.changed_keys, not batch.scope.changed_keys
    if (
        batch.is_replay
        or not (superseded or source_keys or (is_everything and batch.ingestion.keys))
        or not history.has_rejected_rows()
    ):
        return None
    rows = engine.define(_candidates(batch, history, former))
    names, parts = [_RUN, _FINGERPRINT], []
    if is_everything:
        parts.append(build.select(build.columns(names), rows.name))
    elif isinstance(superseded, Range):
        parts.append(build.select(build.columns(names), rows.name, where=superseded.holds()))
    elif superseded:
        parts.append(build.select(build.columns(names), batch.rows_with_match(rows, superseded)))
    if source_keys:
        has_key = [build.is_not_null(build.column(key, "t")) for key in batch.keys]
        parts.append(batch.rows_without_match(rows, names, source_keys, *has_key))
    found = build.union_all(*parts)
    if batch.ingestion.keys:  # each load would find the same deleted keys again
        found = _not_yet_obsolete(found, history.fingerprints(engine, FingerprintKind.OBSOLETE))
    distinct = build.distinct(build.columns(names), found)
    made: exp.Query = as_fingerprint_rows(
        FingerprintKind.OBSOLETE, distinct, build.column(_FINGERPRINT), origin=build.column(_RUN)
    )
    if batch.scope.released_runs and isinstance(superseded, Relation):
        made = build.union_all(made, _released(batch, superseded, history))
    if source_keys:
        made = build.union_all(made, _absent_before_loading(batch, rows, source_keys, history))
    obsolete = engine.materialize(made)
    return obsolete if total_rows(engine, obsolete) else None


def _absent_before_loading(batch: Batch, rejected: Relation, source_keys: Relation, history: History) -> exp.Select:
    """ABSENT fingerprint rows for keys that were only in the quarantine, and that the source now lacks.

    Otherwise a half-delivered source would lose such a key's row for good.
    """
    assert batch.current
    engine, has_key = batch.engine, [build.is_not_null(build.column(key, "t")) for key in batch.keys]
    gone = engine.define(batch.rows_without_match(rejected, batch.keys, source_keys, *has_key))
    fingerprint = key_fingerprint(batch.table, batch.keys)
    unstored = batch.rows_without_match(gone, batch.keys, batch.current)
    fingerprints = build.select({_FINGERPRINT: fingerprint}, unstored, group_by=[fingerprint])
    known = build.column("row_fingerprint")
    new = build.select(build.columns([_FINGERPRINT]), fingerprints, where=build.is_null(known))
    earlier = uncancelled(history.fingerprints(engine, FingerprintKind.ABSENT))
    new = build.join(new, earlier, "m", build.equals(known, build.column(_FINGERPRINT)), side="LEFT")
    return as_fingerprint_rows(FingerprintKind.ABSENT, new, build.column(_FINGERPRINT))


def _released(batch: Batch, slices: Relation, history: History) -> exp.Select:
    """The fingerprint rows that cancel the KEPT_SLICE rows of `Scope.released_runs`."""
    kept = uncancelled(history.fingerprints(batch.engine, FingerprintKind.KEPT_SLICE))
    named = build.select({_FINGERPRINT: slice_fingerprint(batch.key_columns)}, slices.name)
    own = build.select(build.columns(["row_fingerprint", "origin_run_id"]), kept, where=_is_released(batch))
    found = build.join(own, named, "s", build.equals(build.column("row_fingerprint"), build.column(_FINGERPRINT)))
    return as_fingerprint_rows(
        FingerprintKind.KEPT_SLICE,
        found,
        build.column("row_fingerprint"),
        count=-1,
        origin=build.column("origin_run_id"),
    )


def _is_released(batch: Batch) -> exp.Expr:
    runs = sorted(batch.scope.released_runs)
    return among("origin_run_id", runs) if runs else build.literal(False)


def _candidates(batch: Batch, history: History, former: FormerNames) -> exp.Select:
    """The quarantined rows that may become obsolete.

    Rows that match `Scope.keeps` are spared, unless replaying them would replace their whole slice.
    """
    engine, keeps = batch.engine, batch.scope.keeps
    named = dict.fromkeys([*batch.key_columns, *(batch.table[name] for name in (columns_in(keeps) if keeps else ()))])
    rows = _keys_in_payloads(former.quarantined(history.all_quarantined(engine), Schema.of(named)), list(named))
    if keeps is None:
        return rows
    identity = ["origin_run_id", "row_fingerprint"]
    kept = uncancelled(history.fingerprints(engine, FingerprintKind.KEPT_SLICE))
    waiting = build.select(build.columns(identity), kept, where=build.negate(_is_released(batch)))
    own = [build.column(_RUN, "t"), slice_fingerprint(batch.key_columns, "t")]
    same = build.all_of(build.equals(value, build.column(name, "m")) for value, name in zip(own, identity, strict=True))
    goes = build.any_of([build.negate(keeps), build.is_not_null(build.column(identity[0], "m"))])
    selected = build.select(build.columns([*batch.keys, _RUN, _FINGERPRINT], "t"), rows, alias="t", where=goes)
    return build.join(selected, waiting, "m", same, side="LEFT")


def _keys_in_payloads(quarantined: exp.Select, key: Sequence[Column]) -> exp.Select:
    origin = {_RUN: build.column("run_id"), _FINGERPRINT: build.column("row_fingerprint")}
    return build.select(payload_fields(key) | origin, quarantined)


def _not_yet_obsolete(rows: exp.Query, obsolete: exp.Select) -> exp.Select:
    pairs = {_RUN: "origin_run_id", _FINGERPRINT: "row_fingerprint"}
    same = build.all_of(build.equals(build.column(own), build.column(theirs)) for own, theirs in pairs.items())
    unrecorded = build.select(build.columns(pairs), rows, where=build.is_null(build.column("row_fingerprint")))
    return build.join(unrecorded, obsolete, "m", same, side="LEFT")
