"""Appending to and reading the control tables, safely beside other writers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TypeVar

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError, EvidenceError
from contractforge.evidence.rows import CTRL_SCHEMA_VERSION, ROW_TYPES, Row, StepRow, schema_of
from contractforge.retries import on_conflict
from contractforge.sql import build
from contractforge.storage.base import Store, Table, Transaction

R = TypeVar("R", bound=Row)
_PROPERTIES = {"contractforge.ctrl_schema_version": str(CTRL_SCHEMA_VERSION), "delta.checkpointInterval": "20"}


def matching(**values: build.Scalar) -> exp.Expr:
    return build.all_of(
        build.is_null(build.column(name)) if value is None else build.equals(build.column(name), value)
        for name, value in values.items()
    )


class Evidence:
    """The control tables of one catalog and schema. They are only ever appended to."""

    def __init__(self, store: Store, home: tuple[str, str]) -> None:
        self.store = store
        self._home = home
        self._all_exist = False
        self.witness: Callable[[Sequence[Row]], None] = lambda rows: None
        """Is given the rows of each append."""

    def name(self, suffix: str) -> TableName:
        return TableName(*self._home, f"ctrl_ingestion_{suffix}")

    def _current(self, kind: type[Row]) -> Table:
        """The table, created if it is missing, and given the columns that it lacks."""
        name, schema = self.name(kind.table), schema_of(kind)
        table = self.store.open(name) or self.store.create(name, schema, _PROPERTIES)
        existing = table.schema
        if missing := [column for column in schema if column.name not in existing]:
            table.add_columns(missing)
        return table

    def write(self, kind: type[Row], action: Callable[[Table], None]) -> None:
        try:
            # Dashboards query tables that may have no row yet, so the first write creates them all.
            if not self._all_exist and self.store.open(self.name(StepRow.table)) is None:
                for each in ROW_TYPES:
                    on_conflict(self._current, each)
            self._all_exist = True
            on_conflict(lambda: action(self._current(kind)))
        except ContractForgeError as error:
            raise EvidenceError(f"{self.name(kind.table)} could not be written: {error}") from None

    def append(self, rows: Sequence[Row], once: Transaction | None = None) -> None:
        if rows:
            self.write(type(rows[0]), lambda table: table.append_rows([asdict(row) for row in rows], once))
            self.witness(rows)

    def read(self, kind: type[R], where: exp.Expr, newest_by: Sequence[str] = (), limit: int | None = None) -> list[R]:
        table = self.store.open(self.name(kind.table))
        if table is None:
            return []
        existing, names = table.schema, schema_of(kind).names
        if any(name not in existing for name in [*newest_by, *(column.name for column in where.find_all(exp.Column))]):
            return []  # an adopted table that this product has not yet written to
        rows = table.read_rows(where, newest_by, limit)
        return [kind(**{name: row.get(name) for name in names}) for row in rows]  # type: ignore[arg-type]
