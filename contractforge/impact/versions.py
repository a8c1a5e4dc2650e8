"""Reading an earlier version of a table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from contractforge.engines.base import QueryEngine, Relation, select_all
from contractforge.errors import ContractForgeError, JobError, PrivilegeError, RestoreError
from contractforge.storage.base import Table


def rows_at(engine: QueryEngine, table: Table, version: int) -> Relation:
    """Reads every row now, because a count alone can be answered from the log even after a vacuum."""
    with reading_version(table, version):
        rows = engine.scan(table.as_of(version))
        return engine.materialize(select_all(rows))


@contextmanager
def reading_version(table: Table, version: int) -> Iterator[None]:
    try:
        yield
    except (JobError, PrivilegeError):  # Databricks is out of reach, or refuses the caller
        raise
    except ContractForgeError as error:
        raise RestoreError(
            f"version {version} of {table.info.name} can't be read: its files have been vacuumed, or its log has "
            f"expired. Nothing was changed. (The engine said: {str(error)[:200]})"
        ) from None
