"""What the control tables remember of replication slots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from contractforge.contracts.bundle import Bundle
from contractforge.ingestion.progress.position import read_position, stored_position
from contractforge.ledger.history import History
from contractforge.workspace import Workspace

KIND = "postgres_cdc"


@dataclass(frozen=True)
class SlotRecord:
    """The last load through a slot."""

    slot: str
    publication: str | None
    bundle: str | None
    target_table: str
    evidence_home: tuple[str, str]
    at: datetime


def current_position(bundle: Bundle, workspace: Workspace) -> Mapping[str, Any] | None:
    """The position that the bundle's next load would start from. None if another kind of source saved it."""
    if not workspace.may_have_tables:
        return None
    table, tables = workspace.store.open(bundle.target), workspace.ledger(bundle.evidence_home).tables
    history = History(tables, str(bundle.target), table.info.incarnation if table else None, bundle.stem)
    if (text := stored_position(history.state(), history)) is None:
        return None
    kind, position = read_position(text)
    return position if kind == bundle.ingestion.source.kind else None


def slot_records(project: str | None, homes: Iterable[tuple[str, str]], workspace: Workspace) -> dict[str, SlotRecord]:
    """Slot name to its last load, for each slot that the project has used."""
    records = []
    for home in dict.fromkeys(homes) if workspace.may_have_tables else ():
        for state in workspace.ledger(home).positions(project, KIND):
            kind, position = read_position(str(state.position_json))
            if kind == KIND and (slot := position.get("slot")):
                place = state.bundle, state.target_table, home
                records.append(SlotRecord(slot, position.get("publication"), *place, state.updated_at_utc))
    return {record.slot: record for record in sorted(records, key=lambda record: record.at)}
