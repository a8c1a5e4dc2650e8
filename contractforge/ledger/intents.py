"""An intent: all the evidence of a load, stored before its commit so that any later run can publish it."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from pydantic_core import to_json

from contractforge.contracts.names import TableName
from contractforge.formats import require_readable
from contractforge.ledger.rows import IntentRow, QualityRow, RunRow, SchemaChangeRow, StateRow, schema_of
from contractforge.ledger.tables import ControlTables, R
from contractforge.sql.types import Kind

INTENT_FORMAT = 1
_FROM_TEXT: dict[Kind, Callable[[str], date]] = {Kind.TIMESTAMP: datetime.fromisoformat, Kind.DATE: date.fromisoformat}


@dataclass
class Intent:
    id: str
    sequence: int
    run: RunRow
    state: StateRow
    quality: list[QualityRow] = field(default_factory=list)
    schema_changes: list[SchemaChangeRow] = field(default_factory=list)
    has_rejected_rows: bool = False
    other_states: list[StateRow] = field(default_factory=list)
    """In a restore, or a load that replaces all rows, the new states of the other bundles that load the table."""
    format: int = INTENT_FORMAT

    def as_row(self) -> IntentRow:
        return IntentRow(
            **self.run.identity,
            intent_id=self.id,
            table_incarnation=self.run.table_incarnation or "",
            sequence=self.sequence,
            intent_json=to_json(self, inf_nan_mode="null").decode(),
        )


def intent_of(row: IntentRow) -> Intent:
    """Keys that this release doesn't know are ignored, and those that an earlier one lacked get their defaults."""
    stored = json.loads(row.intent_json)
    require_readable(f"the intent of run {row.run_id}", stored.get("format"), INTENT_FORMAT)
    return Intent(
        id=stored["id"],
        sequence=stored["sequence"],
        run=_row(RunRow, stored["run"]),
        state=_row(StateRow, stored["state"]),
        quality=[_row(QualityRow, each) for each in stored.get("quality", ())],
        schema_changes=[_row(SchemaChangeRow, each) for each in stored.get("schema_changes", ())],
        has_rejected_rows=stored.get("has_rejected_rows", False),
        other_states=[_row(StateRow, each) for each in stored.get("other_states", ())],
    )


def _row(kind: type[R], stored: dict[str, Any]) -> R:
    values = {column.name: stored[column.name] for column in schema_of(kind) if column.name in stored}
    for column in schema_of(kind):
        if column.type.kind in _FROM_TEXT and values.get(column.name):
            values[column.name] = _FROM_TEXT[column.type.kind](values[column.name])
    return kind(**values)


def pending_table(tables: ControlTables, intent_id: str) -> TableName:
    """Holds a run's rejected rows from before its commit until they are in the quarantine."""
    return tables.name(f"pending_{intent_id}")
