"""What was stored under a column's former name: the watermark, quarantined rows and the table's older versions."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from sqlglot import exp

from contractforge.engines.base import QueryEngine, Relation
from contractforge.ingestion.bad_values import known_in
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ledger.column_lineage import ColumnLineage, NameChanges, Step, trail
from contractforge.ledger.history import History
from contractforge.ledger.predicates import among
from contractforge.ledger.rows import StateRow
from contractforge.sql import build
from contractforge.sql.types import Column, Schema, struct
from contractforge.storage.altered import gathered, recorded_changes
from contractforge.storage.base import Table
from contractforge.storage.properties import has_column_mapping

FINGERPRINTED_AS = "printed_as"
"""A key in the state: the former name under which a renamed column was fingerprinted at the watermark."""
_PAYLOAD = "record_payload"


def may_have_been_altered(history: History, table: Table) -> bool:
    """Renames and drops in place need column mapping, so without it no query is spent on looking for them."""
    return history.tables.store.capabilities.replaces_schemas or has_column_mapping(table.info.properties)


class FormerNames:
    """Translates stored state and rows to the column names that `table` has after this load."""

    def __init__(self, engine: QueryEngine, history: History, table: Table | None) -> None:
        self._engine, self._history, self._table = engine, history, table
        self._lineage = ColumnLineage(history)
        self._pending = {change.old.name.lower(): change.new for change in recorded_changes(table)}

    @cached_property
    def _steps(self) -> list[Step]:
        return self._lineage.steps() if self._table and may_have_been_altered(self._history, self._table) else []

    def _new_names(self, names: Sequence[str], later: Sequence[NameChanges]) -> dict[str, str | None]:
        return {name: trail(name, [*later, self._pending])[-1] for name in names}

    def _new_name(self, name: str) -> str:
        """A column's name after this load. If the table lacks `name`, another bundle may have renamed the column."""
        is_known = self._table is None or name in self._table.schema or name.lower() in self._pending
        return self._new_names([name], [] if is_known else [step.new_names for step in self._steps])[name] or name

    def progress(self, state: StateRow) -> StateRow:
        """The state under the new names. An unreadable watermark or window record is left for its reader to refuse."""
        with suppress(ValueError, AttributeError, KeyError, TypeError):
            state = self._watermark(state) if state.watermark_value else state
            windows = json.loads(state.windows_json or "{}")
            if (column := windows.get("column")) and self._new_name(column) != column:
                return replace(state, windows_json=json.dumps(windows | {"column": self._new_name(column)}))
        return state

    def _watermark(self, state: StateRow) -> StateRow:
        parts, covered = json.loads(state.watermark_value or "{}"), json.loads(state.watermark_rows_columns or "{}")
        new = {name: self._new_name(name) for name in (*parts, *covered)}
        if all(name == new_name for name, new_name in new.items()) or len({new[name] for name in covered}) < len(
            covered
        ):
            covered = None  # where two columns merge, the fingerprints are outdated
        if covered:
            renamed = {new[n]: was if new[n] == n else {FINGERPRINTED_AS: n, **was} for n, was in covered.items()}
            state = replace(state, watermark_rows_columns=json.dumps(renamed))
        if list(value := {new[name]: part for name, part in parts.items()}) == list(parts):
            return state
        return replace(state, watermark_column=",".join(value), watermark_value=json.dumps(value))

    def version(self, version: int) -> Relation:
        """The table's rows as of that version, under today's column names."""
        assert self._table
        rows = self._engine.scan(self._table.as_of(version))
        later = [step.new_names for step in self._steps if (step.run.table_version_after or 0) > version]
        if not (later or self._pending):
            return rows
        _, values = gathered(rows.schema, self._new_names(rows.schema.names, later))
        return self._engine.define(build.select(values, rows.name))

    def quarantined(self, rows: exp.Select, columns: Schema) -> exp.Select:
        """Quarantine rows with their payloads under today's names. A rewritten payload keeps only these `columns`.

        A bad row's payload is reduced to its ordinary part, as by `known_in`.
        """
        known = known_in(build.column(_PAYLOAD))
        rows = build.select(build.columns(rows.named_selects) | {_PAYLOAD: known}, rows)
        is_altered = self._table and may_have_been_altered(self._history, self._table) and self._lineage.runs
        if not (is_altered or self._pending):
            return rows
        keys, run_id = build.call("json_object_keys", build.column(_PAYLOAD)), build.column("run_id")
        layouts: dict[tuple[tuple[str, str | None], ...], list[str]] = defaultdict(list)
        for found in self._engine.fetch(build.select({"run": run_id, "names": keys}, rows, group_by=[run_id, keys])):
            later = self._lineage.since(found["run"]) if is_altered else []
            new_names = self._new_names([name for name in found["names"] if name != DELETES], later)
            if any(old != new and (old in columns or (new or "") in columns) for old, new in new_names.items()):
                layouts[tuple(new_names.items())].append(found["run"])
        if not layouts:
            return rows
        branches = [
            (among("run_id", runs), _rewritten(dict(new_names), columns, keys)) for new_names, runs in layouts.items()
        ]
        payload = build.case(*branches, otherwise=build.column(_PAYLOAD))
        return build.select(build.columns(rows.named_selects) | {_PAYLOAD: payload}, rows)


def _rewritten(new_names: NameChanges, columns: Schema, keys: exp.Expr) -> exp.Expr:
    kept = {old: columns[new] for old, new in new_names.items() if new and new in columns}
    if not kept:
        return build.literal("{}")
    stored = struct(Column(old, column.type) for old, column in kept.items())
    record = build.call("from_json", build.column(_PAYLOAD), str(stored))
    pairs: list[exp.Expr] = []
    for column in dict.fromkeys(kept.values()):
        origins = sorted((old for old in kept if kept[old] == column), key=lambda old: old != column.name)
        values = [build.field(record, old) for old in origins]
        pairs += [build.literal(column.name), build.call("coalesce", *values) if values[1:] else values[0]]
    plain, flagged = (build.as_json(build.call("named_struct", *pairs, *flag)) for flag in ((), (DELETES, True)))
    return build.case((build.call("array_contains", keys, DELETES), flagged), otherwise=plain)
