"""In a table that several bundles load, no bundle may add a column again that another renames or drops."""

from __future__ import annotations

from collections.abc import Iterable

from contractforge.errors import SchemaError
from contractforge.ingestion.renaming.former_names import may_have_been_altered
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.column_lineage import ColumnLineage
from contractforge.ledger.rows import RunRow
from contractforge.storage.base import Table


def changes_in_contract(record: RunRecord, run: RunRow | None) -> set[tuple[str, str | None]]:
    """The renames and drops in a run's contract, as the old name and the new one in lower case."""
    contract = (record.ledger.contract(run.contract_digest) if run else None) or {}
    keys: set[tuple[str, str | None]] = {(name.lower(), None) for name in contract.get("drop_columns", ())}
    for new, column in contract.get("columns", {}).items():
        keys |= {(old.lower(), new.lower()) for old in column.get("renamed_from", ())}
    return keys


def require_no_retired_columns(record: RunRecord, table: Table | None, names: Iterable[str]) -> None:
    """Stop a load that would add a column that another bundle has renamed or dropped.

    The name is free again once that bundle is removed, or has loaded without its `renamed_from` or `drop_columns`.
    """
    lacking = [name.lower() for name in names if table and name not in table.schema]
    if not (table and lacking and may_have_been_altered(record.history, table)) or record.run.full_refresh:
        return
    lineage, others = ColumnLineage(record.history), record.other_writers()
    for step in (step for step in reversed(lineage.steps()) if step.run.bundle != record.run.bundle):
        stem = step.run.bundle
        last = next(run for run in reversed(lineage.runs) if run.bundle == stem and run.read_rows_of_its_own)
        is_removed = any(run.bundle == stem for run in others.removed)
        for old in (name for name in lacking if name in step.new_names):
            new = step.new_names[old]
            if (old, new and new.lower()) in changes_in_contract(record, last) and not is_removed:
                remedy = f"Call it {new} here too, with column_mapping" if new else "Put it in drop_columns here too"
                raise SchemaError(
                    f"the bundle {stem} has {f'renamed {old} to {new}' if new else f'dropped {old}'} in "
                    f"{record.run.target_table}, and this load would add it again, so nothing was written. {remedy}"
                )
