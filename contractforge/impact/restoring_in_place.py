"""What stops a restore in Unity Catalog, where only the rows go back and the table keeps today's columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contractforge.contracts.modes import TECHNICAL_TYPES
from contractforge.errors import RestoreError
from contractforge.ledger.column_lineage import NameChanges
from contractforge.sql.types import Schema
from contractforge.storage.base import Table
from contractforge.storage.versions import commits_from

_MOVING_COLUMNS = {"RENAME COLUMN": "renamed", "DROP COLUMNS": "dropped"}


def require_same_columns(table: Table, version: int, then: Schema, steps: Sequence[NameChanges]) -> None:
    """`then` is the schema of that version, and `steps` are the renames and drops that loads have made since."""
    causes = list(_recorded(steps)) or list(_differences(then, table.schema)) or list(_unrecorded(table, version))
    if causes:
        raise RestoreError(
            f"the columns of {table.info.name} have changed since that run ({'; '.join(causes)}), and on Databricks a "
            "restore can't change them back. Nothing was changed. Restore to a run from after that change, or correct "
            "the source and load it again"
        )


def _recorded(steps: Sequence[NameChanges]) -> Iterator[str]:
    for new_names in steps:
        for old, new in new_names.items():
            yield f"{old} was renamed to {new}" if new else f"{old} was dropped"


def _differences(then: Schema, now: Schema) -> Iterator[str]:
    for column in then:
        if (found := now.find(column.name)) is None:
            yield f"{column.name} is gone"
        elif found.type != column.type:
            yield f"{column.name} was {column.type} and is {found.type}"
    # Another later column can stay as null. A null in one of these would misstate which rows are current.
    if added := [name for name in now.names if name not in then and name.lower() in TECHNICAL_TYPES]:
        yield f"the write mode's {', '.join(added)} came later"


def _unrecorded(table: Table, version: int) -> Iterator[str]:
    """A killed load or another tool may have given a column's name to another column."""
    for commit in commits_from(table, version + 1):
        if verb := _MOVING_COLUMNS.get(commit["operation"]):
            yield f"version {commit['version']} {verb} a column"
