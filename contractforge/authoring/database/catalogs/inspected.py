"""Any other database, through SQLAlchemy's inspector."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from contractforge.authoring.database.catalogs.base import Catalog, Listing
from contractforge.authoring.database.catalogs.misfits import Misfit, by_reading
from contractforge.authoring.database.tables import ForeignKey, SourceColumn, SourceName, SourceTable, TableKind
from contractforge.errors import SourceRefusedError
from contractforge.redaction import without_values
from contractforge.sql.types import DATETIME_KINDS, Kind

_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "performance_schema", "mysql", "sys", "system", "guest")
_MAY_NOT_FIT = (Kind.DECIMAL, *DATETIME_KINDS)


def _if_supported(ask: Callable[..., Any], *arguments: Any) -> Any:
    """Call an inspector method. None if the dialect doesn't implement it."""
    try:
        return ask(*arguments)
    except NotImplementedError:
        return None


@contextmanager
def _as_refusal() -> Iterator[None]:
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except SQLAlchemyError as error:
        cause = without_values(str(getattr(error, "orig", error)))
        raise SourceRefusedError(f"the database's catalog can't be read: {cause}") from None


class InspectedCatalog(Catalog):
    @cached_property
    def _inspector(self) -> Any:
        return self.database.inspector()

    def _name(self, schema: str | None, table: str) -> SourceName:
        return SourceName("" if schema in (None, self._inspector.default_schema_name) else str(schema), table)

    def listing(self) -> Listing:
        with _as_refusal():
            inspector, tables = self._inspector, dict[SourceName, TableKind]()
            default = inspector.default_schema_name
            names = _if_supported(inspector.get_schema_names) or ()
            for schema in (None, *(name for name in names if name != default and name.lower() not in _SYSTEM_SCHEMAS)):
                for ask, kind in (
                    (inspector.get_table_names, TableKind.TABLE),
                    (inspector.get_view_names, TableKind.VIEW),
                    (inspector.get_materialized_view_names, TableKind.VIEW),
                ):
                    tables |= {self._name(schema, table): kind for table in _if_supported(ask, schema) or ()}
        return Listing(tables, default or "")

    def declared(self, name: SourceName) -> SourceTable:
        """A unique index may be partial in a way that only its dialect knows, so only constraints count as keys."""
        with _as_refusal():
            inspector, table = self._inspector, (name.table, name.schema or None)
            columns = tuple(
                SourceColumn(each["name"], type(each["type"]).__name__.lower(), each["nullable"], each.get("comment"))
                for each in inspector.get_columns(*table)
            )
            primary = _if_supported(inspector.get_pk_constraint, *table) or {}
            unique = _if_supported(inspector.get_unique_constraints, *table) or ()
            foreign = _if_supported(inspector.get_foreign_keys, *table) or ()
            comment = _if_supported(inspector.get_table_comment, *table) or {}
        return SourceTable(
            name,
            columns,
            tuple(primary.get("constrained_columns") or ()),
            tuple(tuple(each["column_names"]) for each in unique),
            tuple(
                ForeignKey(
                    tuple(each["constrained_columns"]),
                    self._name(each["referred_schema"], each["referred_table"]),
                    tuple(each["referred_columns"]),
                )
                for each in foreign
                if len(each["constrained_columns"]) == len(each["referred_columns"])
            ),
            comment.get("text"),
        )

    def misfits(self, table: SourceTable) -> dict[str, Misfit]:
        doubtful = [column.name for column in table.columns if column.type.kind in _MAY_NOT_FIT]
        return by_reading(self.database.client(), table.name, doubtful)

    def first_rows(self, name: SourceName, columns: list[str], count: int) -> list[Any]:
        """SQLAlchemy builds the query, since LIMIT differs between dialects."""
        import sqlalchemy

        table = sqlalchemy.table(name.table, *map(sqlalchemy.column, columns), schema=name.schema or None)
        with _as_refusal():
            return list(self._inspector.bind.execute(sqlalchemy.select(table).limit(count)))
