"""Checking a bundle's column renames and drops against its table, without reading a row."""

from __future__ import annotations

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import alters_columns
from contractforge.errors import GovernanceError, SchemaError
from contractforge.ingestion.altering import PendingChanges
from contractforge.ingestion.run_record import RunRecord
from contractforge.steps.load_guards import protected
from contractforge.storage.base import Table
from contractforge.workspace import Workspace


def require_changeable(bundle: Bundle, table: Table, workspace: Workspace, context: RunContext) -> None:
    if not (alters_columns(bundle.ingestion) or (context.full_refresh and bundle.ingestion.columns)):
        return
    record = RunRecord(bundle, context, workspace.engine_name, workspace.ledger(bundle.evidence_home))
    record.at_table(table)
    pending = PendingChanges(bundle, table, record)
    try:
        refusals = pending.refusals(protected(bundle, workspace), workspace.capabilities) if pending.changes else []
    except GovernanceError as error:
        refusals = [str(error)]
    if refusals:
        raise SchemaError(". ".join(refusals))
