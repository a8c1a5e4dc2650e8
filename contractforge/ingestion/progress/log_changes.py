"""Applying a source's log of changes. `SourcePosition` keeps the place in the log."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_origins import altered_columns, mapped_name
from contractforge.engines.base import Engine, Relation, total_rows
from contractforge.errors import DataError
from contractforge.ingestion import log_columns, quarantine
from contractforge.ingestion.columns import storable
from contractforge.ingestion.fingerprints import as_fingerprint_rows
from contractforge.ingestion.progress import truncations
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.exact_columns import exact_columns
from contractforge.ingestion.progress.position import read_position
from contractforge.ingestion.progress.superseded_changes import with_last_flag, without_superseded
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Outcome, Staged, has_outcome
from contractforge.ingestion.transforming.key_recipe import KeyRecipe
from contractforge.ledger.rows import FingerprintKind
from contractforge.sources.changes import ChangeKind, ChangesWanted, Snapshot
from contractforge.sources.request import SourceRows, Wanted
from contractforge.sql import build
from contractforge.sql.types import Schema
from contractforge.storage.base import Table

_SHAPING_KEYS = (
    "source.read.schema",
    "select_columns",
    "column_mapping",
    "shape",
    "transform",
    "filter_expression",
    "delete_when",
)


def _value_at(contract: Mapping[str, Any], path: str) -> object:
    value: Any = contract
    for key in path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


class LogChanges(Progress):
    def __init__(self, bundle: Bundle, engine: Engine, record: RunRecord, table: Table | None) -> None:
        self._bundle, self._ingestion, self._engine, self._record = bundle, bundle.ingestion, engine, record
        has_keys = table and all(key in table.schema for key in bundle.ingestion.keys)
        self._table = table if has_keys and not record.run.full_refresh else None
        self._snapshot: Snapshot | None = None

    def narrow(self, wanted: Wanted) -> Wanted:
        key_columns = [name.lower() for name in KeyRecipe(self._bundle).needed_columns]
        given = (self._stored_rows, self._note_held_log, self._has_column, self._position_before_a_rename)
        return replace(wanted, changes=ChangesWanted(key_columns, *given))

    def _has_column(self, name: str) -> bool:
        table, ingestion = self._table, self._ingestion
        return bool(table and ingestion.keys and storable(mapped_name(ingestion, name)) in table.schema)

    def _position_before_a_rename(self) -> Mapping[str, Any] | None:
        if not (self._table and self._ingestion.keys and (removed := self._record.other_writers().removed)):
            return None
        state = replace(self._record.history, bundle=removed[-1].bundle).state()
        if not (state and state.position_json):
            return None
        kind, position = read_position(state.position_json)
        return position if kind == self._ingestion.source.kind else None

    def _note_held_log(self, size: int) -> None:
        self._record.run.held_log_bytes = size

    def _current_rows(self, table: Table, outputs: Mapping[str, exp.Expr]) -> exp.Select:
        flag = self._ingestion.mode.traits.current_flag
        is_current = build.column(flag) if flag and flag in table.schema else None
        return build.select(outputs, self._engine.scan(table).name, where=is_current)

    def _stored_rows(self) -> Relation | None:
        """The current rows, in the columns that equal the source's.

        None if a rejected change may have left one stale.
        """
        ingestion, table, altered = self._ingestion, self._table, altered_columns(self._ingestion)
        if not (table and ingestion.keys) or altered.intersection(map(str.lower, ingestion.keys)):
            return None
        if self._record.history.has_rejected_rows():
            return None
        exact = exact_columns(self._bundle, self._record, table.schema.names)
        outputs = {origin: build.column(name) for origin, name in exact.items()}
        return self._engine.define(self._current_rows(table, outputs))

    def note_read(self, source: SourceRows) -> None:
        self._snapshot = source.snapshot
        self._record.run.changes_note = source.note or "the changes since the last load"
        if self._table and self._ingestion.keys and self._record.resumes_position and not source.snapshot:
            self._warn_of_an_edit()

    def _warn_of_an_edit(self) -> None:
        record, bundle = self._record, self._bundle
        last = record.history.last_key_check()
        if last is None or last.contract_digest == bundle.digest:
            return
        then = record.ledger.contract(last.contract_digest) or bundle.resolved
        if edited := [key for key in _SHAPING_KEYS if _value_at(then, key) != _value_at(bundle.resolved, key)]:
            record.warnings.append(
                f"the edit of {', '.join(edited)} reaches only the rows that change from now on; for the others, "
                f"{self._ingestion.source.how_to_start_over}"
            )

    def settle(self, staged: Staged) -> Staged:
        if log_columns.CHANGE not in staged.rows.schema:
            return staged
        engine, keys = self._engine, self._keys(staged)
        self._require_rows_in_a_snapshot(staged)
        if self._snapshot or staged.count(engine, log_columns.is_a(ChangeKind.TRUNCATE)):
            staged = truncations.as_deletions(engine, staged, keys, self._earlier_keys(keys), self._snapshot)
        return without_superseded(engine, staged, keys, keeps_history=self._ingestion.mode.traits.keeps_history)

    def _keys(self, staged: Staged) -> list[str]:
        return [staged.data[key].name for key in self._ingestion.keys]

    def _require_rows_in_a_snapshot(self, staged: Staged) -> None:
        """An empty snapshot may be of the wrong database. A TRUNCATE in the log leaves no such doubt."""
        if not (self._snapshot and self._table) or self._ingestion.allow_empty:
            return
        if total_rows(self._engine, staged.rows):
            return
        stored = self._current_rows(self._table, {"one": build.literal(1)})
        if count := total_rows(self._engine, stored):
            raise DataError(
                f"the source has no rows, so the table would lose all {count:,}; "
                "if that is right, set allow_empty: true"
            )

    def _earlier_keys(self, keys: list[str]) -> list[exp.Select]:
        if not (table := self._table):
            return []
        found, history = [self._current_rows(table, build.columns(keys))], self._record.history
        if history.has_rejected_rows():
            key = Schema.of(table.schema[name] for name in keys)
            rejected = FormerNames(self._engine, history, table).quarantined(history.quarantined(self._engine), key)
            fields = quarantine.payload_fields(key)
            found.append(build.select({name: fields[key[name].name] for name in keys}, rejected))
        return found

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        """In a history, make a rejected version obsolete if a later change follows it, so that it is never replayed."""
        if not (self._ingestion.mode.traits.keeps_history and log_columns.CHANGE in staged.rows.schema):
            return checkpoint
        if not staged.count(self._engine, staged.is_rejected):
            return checkpoint
        flagged, is_last = with_last_flag(self._engine, staged, self._keys(staged))
        followed, last = (
            quarantine.rejected_rows(flagged, self._ingestion, staged.data, where)
            for where in (build.negate(is_last), is_last)
        )
        own, other = (build.column("row_fingerprint", side) for side in "fl")
        fingerprints = build.select({"print": own}, followed, alias="f", where=build.is_null(other), group_by=[own])
        fingerprints = build.join(fingerprints, last, "l", build.equals(own, other), side="LEFT")
        made = as_fingerprint_rows(
            FingerprintKind.OBSOLETE, fingerprints, build.column("print"), origin=build.literal(self._record.run.run_id)
        )
        obsolete = self._engine.materialize(made)
        if not total_rows(self._engine, obsolete):
            return checkpoint
        return replace(checkpoint, fingerprint_rows=[*checkpoint.fingerprint_rows, obsolete])

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        if not self._ingestion.keys:
            return scope
        keys = build.columns(self._keys(staged))
        changed = build.distinct(keys, staged.rows.name, where=has_outcome(Outcome.CHECKED))
        return replace(scope, changed_keys=self._engine.define(changed))
