"""Renaming and dropping columns at the start of a load. The rest of the load sees the table under the new names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import alters_columns
from contractforge.engines.base import count_rows
from contractforge.errors import SchemaError, UsageError, suggestion
from contractforge.ingestion.renaming import column_changes
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ingestion.renaming.retired_columns import changes_in_contract, require_no_retired_columns
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.schema_policy import as_schema_changes
from contractforge.ingestion.writer import Writer
from contractforge.ledger.column_lineage import DROP, RENAME, ColumnLineage
from contractforge.ledger.intents import Intent
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import SchemaChangeRow
from contractforge.plurals import counted
from contractforge.sql import build
from contractforge.sql.fitting import conformed
from contractforge.sql.types import Column, Schema, parse_type
from contractforge.storage.altered import AlteredTable, ColumnChange
from contractforge.storage.base import Table
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.properties import COLUMN_MAPPING_PROPERTY, has_column_mapping


class PendingChanges:
    """The renames and drops that a contract still has to make. Call `record.at_table` first."""

    def __init__(self, bundle: Bundle, table: Table, record: RunRecord) -> None:
        self._bundle, self._table, self._record = bundle, table, record
        self.changes = column_changes.plan_column_changes(
            bundle.ingestion, table.info, self._was_applied, full_refresh=record.run.full_refresh
        )

    @cached_property
    def _applied(self) -> set[tuple[str, str | None]]:
        """The renames and drops that earlier loads made.

        Read only if the table's columns leave that open, so a key that stays in the contract costs no query.
        """
        history = self._record.history
        made = {(old, new and new.lower()) for s in ColumnLineage(history).steps() for old, new in s.new_names.items()}
        return made | changes_in_contract(self._record, history.last_reading_run())

    def _was_applied(self, old: str, new: str | None) -> bool:
        return (old, new and new.lower()) in self._applied

    def refusals(self, protected: Mapping[str, str], capabilities: Capabilities) -> list[str]:
        keeps_one = sum(change.new is None for change in self.changes) < len(self._table.schema.columns)
        is_possible = keeps_one or (self._record.run.full_refresh and capabilities.replaces_schemas)
        return [
            *["this would drop every column that the table has; first load once with the new ones"] * (not is_possible),
            *column_changes.table_refusals(self._bundle.ingestion, self._table.info, self.changes, capabilities),
            *column_changes.access_refusals(self.changes, protected, capabilities),
        ]

    def warnings(self, capabilities: Capabilities) -> Iterator[str]:
        ingestion, table = self._bundle.ingestion, self._table
        findings: list[tuple[Sequence[str | int], str]] = [
            (["columns", new, "renamed_from"], message)
            for old, new, message in column_changes.idle_renames(ingestion, table.schema, self.changes)
            if not self._was_applied(old, new)
        ]
        for index, name in enumerate(ingestion.drop_columns):
            hint = "" if name in table.schema else suggestion(name, table.schema.names)
            if hint and not self._was_applied(name.lower(), None):
                findings.append((["drop_columns", index], f"the table has no {name}.{hint}"))
        yield from map(str, self._bundle.problems(findings))
        if self.changes and not capabilities.replaces_schemas and not has_column_mapping(table.info.properties):
            yield f"renaming or dropping a column turns on {COLUMN_MAPPING_PROPERTY}, which the table's readers need"


def altered(writer: Writer, pinned: Pinned) -> Table | None:
    """The table with this load's renames and drops applied. Raises if the load must not make them."""
    if pinned.table is None or isinstance(pinned.table, AlteredTable):
        return pinned.table
    table, record, ingestion = _with_changes(writer, pinned, pinned.table), writer.record, writer.bundle.ingestion
    require_no_retired_columns(record, table, [*ingestion.watermark_columns, *ingestion.window_columns])
    record.with_new_names = FormerNames(writer.engine, record.history, table).progress
    return table


def _with_changes(writer: Writer, pinned: Pinned, table: Table) -> Table:
    bundle, record, capabilities = writer.bundle, writer.record, writer.store.capabilities
    made = [] if capabilities.replaces_schemas else _unrecorded(pinned.undecided, table.schema)
    if not (made or alters_columns(bundle.ingestion) or record.run.full_refresh):
        return table
    pending = PendingChanges(bundle, table, record)
    view = AlteredTable(table, pending.changes, _composed(made, pending.changes))
    if record.run.is_replay and view.recorded:  # a replay reads no source and checks no consumers
        names = ", ".join(change.old.name for change in view.recorded)
        raise UsageError(f"the next load renames or drops {names} in {bundle.target}; run it before a replay")
    if refusals := pending.refusals(writer.protected, capabilities) or list(_conflicts(writer, view)):
        record.schema_changes = as_schema_changes(view.recorded, view.schema)
        lines = "\n".join(f"  {refusal}" for refusal in refusals)
        raise SchemaError(f"the columns of {bundle.target} can't be changed, and nothing was written:\n{lines}")
    record.warnings += [warning for warning in pending.warnings(capabilities) if warning not in record.warnings]
    return view.as_table() if view.recorded else table


def _conflicts(writer: Writer, view: AlteredTable) -> Iterator[str]:
    """Refusals for merges of two columns that would lose a value. A full refresh keeps no stored value anyway."""
    for change in () if writer.record.run.full_refresh else view.pending:
        if change.new and change.merges:
            kind = view.schema[change.new].type
            old, new = conformed(build.column(change.old.name), change.old.type, kind), build.column(change.new)
            clash = build.all_of([build.is_not_null(old), build.is_not_null(new), build.differs(old, new, kind)])
            if count := count_rows(writer.engine, writer.engine.scan(view.stored), clash)[0]:
                rows = counted(count, "row")
                found = f"the table has both {change.old.name} and {change.new}, and they differ in {rows}"
                yield f"{found}. {column_changes.keep_one(change)}"


def _unrecorded(unfinished: Iterable[Intent], schema: Schema) -> list[ColumnChange]:
    """Renames and drops that an unfinished run made in place. The evidence lacks them, since it never committed."""
    made: dict[str, ColumnChange] = {}
    for intent in unfinished:
        for row in intent.schema_changes:
            if row.change_type in (RENAME, DROP) and _is_made(row, intent.schema_changes, schema):
                old = Column(row.previous_name or row.column_name, parse_type(row.target_type or "string"))
                made[old.name] = ColumnChange(old, row.previous_name and row.column_name)
    return list(made.values())


def _is_made(row: SchemaChangeRow, beside: Sequence[SchemaChangeRow], schema: Schema) -> bool:
    if (old := row.previous_name) is None:
        return row.column_name not in schema
    if row.column_name not in schema.names:
        return False
    # In a chain of renames, the new name may still belong to a column that is itself about to be renamed.
    ahead = [other for other in beside if other is not row and other.previous_name == row.column_name]
    is_reused = any(other.column_name == old for other in beside)
    return all(_is_made(other, beside, schema) for other in ahead) and (is_reused or old not in schema.names)


def _composed(made: Sequence[ColumnChange], pending: Sequence[ColumnChange]) -> list[ColumnChange]:
    new_names, passed = {change.old.name: change.new for change in pending}, {change.new for change in made}
    earlier = [ColumnChange(change.old, change.new and new_names.get(change.new, change.new)) for change in made]
    return earlier + [change for change in pending if change.old.name not in passed]
