"""Plans which columns a load renames and drops, and gives the reasons to refuse that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from contractforge.contracts.column_changes import renames, retired_names
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion
from contractforge.contracts.modes import Mode
from contractforge.errors import suggestion
from contractforge.ingestion.mode_change import keeps
from contractforge.sql.fitting import fits
from contractforge.sql.types import VOID, Column, Schema
from contractforge.storage.alterations import constraints_on
from contractforge.storage.altered import ColumnChange
from contractforge.storage.base import TableInfo
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.in_place import spare_name
from contractforge.storage.properties import COLUMN_MAPPING_PROPERTY, has_column_mapping

WasApplied = Callable[[str, str], bool]
"""Takes an old and a new name, and says whether an earlier load has applied that rename."""
HOW_TO_KEEP_VALUES_HIDDEN = (
    "To keep the values hidden throughout: (1) in the access contract, replace the row filter with one that takes no "
    "columns and passes only the loader, remove the masks that name this column, and apply that; (2) run this again; "
    "(3) apply the masks under the new names; (4) apply the row filter that the table is to have. "
    "'Rename or drop a protected column' in the docs shows each step"
)


def plan_column_changes(
    ingestion: Ingestion, table: TableInfo, was_applied: WasApplied, *, full_refresh: bool
) -> list[ColumnChange]:
    schema, renamed = table.schema, _renames(ingestion, table.schema, was_applied)
    technical, taken = _technical_columns(ingestion, schema), [change.old for change in renamed]
    unwanted = set(map(str.lower, ingestion.drop_columns))
    if full_refresh:  # it drops another mode's technical columns by its own rules
        declared = set(map(str.lower, [*(ingestion.columns or schema.names), *table.partition_columns]))
        unwanted = (unwanted | set(map(str.lower, schema.names)) - declared) - technical
    return renamed + [ColumnChange(c, None) for c in schema if c.name.lower() in unwanted and c not in taken]


def _renames(ingestion: Ingestion, schema: Schema, was_applied: WasApplied) -> list[ColumnChange]:
    """The renames in an order that can be carried out: each comes after the rename that frees its new name."""
    changes: dict[str, ColumnChange] = {}
    listed = [*renames(ingestion), *((spare_name(new), new) for old, new in renames(ingestion) if old == new.lower())]
    retired = retired_names(ingestion)

    def waiting() -> Iterator[tuple[Column, str]]:
        for old, new in listed:
            is_open = old not in changes and all(change.new != new for change in changes.values())
            if is_open and old in schema and schema[old].name != new:
                yield schema[old], new

    def is_free(old: Column, new: str) -> bool:
        if new not in schema or old.name.lower() == new.lower():
            return True
        return new.lower() in changes and not was_applied(old.name.lower(), new)

    while found := next(((old, new) for old, new in waiting() if is_free(old, new)), None):
        changes[found[0].name.lower()] = ColumnChange(*found)
    for old, new in waiting():
        if old.name.lower() in retired and not was_applied(old.name.lower(), new):
            changes[old.name.lower()] = ColumnChange(old, schema[new].name, merges=True)
    return list(changes.values())


def _technical_columns(ingestion: Ingestion, table: Schema) -> set[str]:
    """The technical columns of this mode and of earlier modes. A column that `columns` declares is never one."""
    declared = Schema.of(Column(name, VOID) for name in ingestion.columns)
    modes = [ingestion.mode, *(mode for mode in Mode if keeps(mode, table, declared))]
    return {*RESERVED_COLUMNS, *(name for mode in modes for name in mode.added_columns)}


def idle_renames(ingestion: Ingestion, table: Schema, changes: Sequence[ColumnChange]) -> Iterator[tuple[str, ...]]:
    """The declared renames that have no effect, each as its old name, its new name and a warning."""
    new_names, declared = {(change.new or "").lower() for change in changes}, set(map(str.lower, ingestion.columns))
    for old, new in renames(ingestion):
        if new.lower() in new_names or old == new.lower():
            continue
        if new not in table:
            hint = suggestion(old, (name for name in table.names if name.lower() not in declared))
            yield old, new, f"the table has no {old}, so {new} is a new column, and null in the stored rows.{hint}"
        elif old in table and old in declared:
            yield old, new, f"moves nothing: the table already has both {old} and {new}, and both are declared"


def _what(change: ColumnChange) -> str:
    return f"{change.old.name} can't be {f'renamed to {change.new}' if change.new else 'dropped'}"


def access_refusals(
    changes: Sequence[ColumnChange], protected: Mapping[str, str], capabilities: Capabilities
) -> Iterator[str]:
    """Refuse to change a column that a filter or mask uses.

    A change of letter case alone is allowed, except where columns are altered in place: that takes two renames.
    """
    guarded = [
        f"{_what(change)} while the {guard} depends on it"
        for change in changes
        if (guard := protected.get(change.old.name.lower()))
        and not (capabilities.replaces_schemas and change.old.name.lower() == (change.new or "").lower())
    ]
    yield from [*guarded, HOW_TO_KEEP_VALUES_HIDDEN] if guarded else ()


def table_refusals(
    ingestion: Ingestion, table: TableInfo, changes: Sequence[ColumnChange], capabilities: Capabilities
) -> Iterator[str]:
    technical = _technical_columns(ingestion, table.schema)
    for change in changes:
        old, host = change.old, table.schema[change.new] if change.new and change.merges else change.old
        if old.name.lower() in technical:
            yield f"{_what(change)}: it is a technical column. A full refresh drops those of an earlier mode"
        elif old.name in table.partition_columns and (change.merges or not change.new):
            yield f"{_what(change)}: the table is partitioned by it. Load into a new table"
        elif constraint := next(constraints_on(old.name, table.properties), None):
            yield f"{_what(change)} while the CHECK constraint {constraint} names it; drop that first"
        elif not fits(old.type, host.type):
            yield f"{_what(change)}: the table has both, and {old.type} doesn't fit {host.type}. {keep_one(change)}"
        elif capabilities.tables_by_path and has_column_mapping(table.properties):
            yield (
                f"{_what(change)} in a folder warehouse, since the table has {COLUMN_MAPPING_PROPERTY}. "
                "Use Spark's ALTER TABLE, or load into a new table"
            )


def keep_one(change: ColumnChange) -> str:
    old, new = change.old.name, change.new
    return (
        f"To keep {new} as it is, remove renamed_from and put {old} in drop_columns. To keep the values of {old}, "
        f"first load once with {new} in drop_columns"
    )
