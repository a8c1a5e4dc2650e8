"""The information_schema of MySQL and MariaDB."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

from contractforge.authoring.database.catalogs.base import Catalog, Listing
from contractforge.authoring.database.catalogs.misfits import Misfit, by_query
from contractforge.authoring.database.tables import ForeignKey, SourceColumn, SourceName, SourceTable, TableKind
from contractforge.errors import SourceRefusedError
from contractforge.sources.databases.mysql_settings import mysql_settings
from contractforge.sql.types import DATETIME_KINDS, MAX_PRECISION, SMALLINT, Kind

_SYSTEM_SCHEMAS = ("information_schema", "performance_schema", "mysql", "sys")


def _literal(text: str) -> str:
    """A string literal in hexadecimal, since the server's settings decide what a backslash means."""
    return f"_utf8mb4 X'{text.encode().hex()}'"


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


class MysqlCatalog(Catalog):
    text_type = "CHAR"

    @cached_property
    def _database_name(self) -> str:
        [(name,)] = self.database.rows("SELECT DATABASE()")
        return _text(name) or ""

    def _name(self, schema: str, table: str) -> SourceName:
        return SourceName("" if schema == self._database_name else schema, table)

    def _catalog_rows(self, name: SourceName, view: str, values: str, order: str = "1") -> list[list[Any]]:
        wanted = [name.schema or self._database_name, name.table]
        rows = self.database.rows(
            f"SELECT TABLE_SCHEMA, TABLE_NAME, {values} FROM information_schema.{view} "
            f"WHERE TABLE_SCHEMA = {_literal(wanted[0])} AND TABLE_NAME = {_literal(wanted[1])} ORDER BY {order}"
        )
        # The server may compare the names without regard to letter case.
        return [texts[2:] for row in rows if (texts := list(map(_text, row)))[:2] == wanted]

    def listing(self) -> Listing:
        rows = self.database.rows("SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM information_schema.TABLES")
        tables = {
            self._name(schema, table): TableKind.VIEW if kind == "VIEW" else TableKind.TABLE
            for schema, table, kind in (map(_text, row) for row in rows)
            if schema not in _SYSTEM_SCHEMAS and kind != "SEQUENCE"
        }
        return Listing(tables, self._database_name)

    def declared(self, name: SourceName) -> SourceTable:
        if not (found := self._catalog_rows(name, "TABLES", "TABLE_TYPE, TABLE_COMMENT")):
            raise SourceRefusedError("it has just been dropped")
        is_view = found[0][0] == "VIEW"
        values = "COLUMN_NAME, COLUMN_TYPE, IS_NULLABLE, COLUMN_COMMENT, EXTRA"
        columns = tuple(
            SourceColumn(column, native.lower(), is_view or nullable == "YES", comment, "on update" in extra.lower())
            for column, native, nullable, comment, extra in self._catalog_rows(
                name, "COLUMNS", values, "ORDINAL_POSITION"
            )
        )
        indexes: dict[str, list[str]] = defaultdict(list)
        values = "INDEX_NAME, COLUMN_NAME, NON_UNIQUE"
        for index, column, repeats in self._catalog_rows(name, "STATISTICS", values, "SEQ_IN_INDEX"):
            indexes[index] += [] if int(repeats) else [column]
        # A part of an index that is an expression has no column.
        keys = {index: tuple(parts) for index, parts in indexes.items() if parts and all(parts)}
        comment = None if is_view else found[0][1]
        return SourceTable(
            name, columns, keys.get("PRIMARY", ()), tuple(keys.values()), self._foreign_keys(name), comment
        )

    def _foreign_keys(self, name: SourceName) -> tuple[ForeignKey, ...]:
        values = "CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME"
        pairs: dict[tuple[str, SourceName], list[tuple[str, str]]] = defaultdict(list)
        for constraint, schema, table, own, other in self._catalog_rows(
            name, "KEY_COLUMN_USAGE", values, "ORDINAL_POSITION"
        ):
            if table:
                pairs[constraint, self._name(schema, table)].append((own, other))
        return tuple(
            ForeignKey(tuple(own for own, _ in both), parent, tuple(other for _, other in both))
            for (_, parent), both in sorted(pairs.items())
        )

    @cached_property
    def _zero_dates_are_null(self) -> bool:
        return mysql_settings(self.source).zero_dates_are_null

    def with_types(self, table: SourceTable) -> SourceTable:
        table = super().with_types(table)
        may_be_null = DATETIME_KINDS if self._zero_dates_are_null else ()
        columns = (replace(each, nullable=each.nullable or each.type.kind in may_be_null) for each in table.columns)
        return replace(table, columns=tuple(columns))

    def misfits(self, table: SourceTable) -> dict[str, Misfit]:
        possible = [(column.name, misfit) for column in table.columns for misfit in self._possible_misfits(column)]
        return by_query(self.database, self.quoted(table.name), possible)

    def _possible_misfits(self, column: SourceColumn) -> list[Misfit]:
        value, to = self.database.quoted(column.name), column.type
        if (size := re.match(r"decimal\((\d+)", column.native_type)) and int(size[1]) > MAX_PRECISION:
            too_long = (
                f"ABS({value}) >= 1{'0' * (to.precision - to.scale)}.0 OR {value} <> TRUNCATE({value}, {to.scale})"
            )
            return [Misfit(f"numbers too long for {to}", too_long)]
        if to.kind is Kind.BOOLEAN and column.native_type.startswith("tinyint"):
            return [Misfit("numbers other than 0 and 1", f"{value} NOT IN (0, 1)", SMALLINT)]
        if to.kind not in DATETIME_KINDS or column.native_type.startswith("year"):
            return []
        # Compared as text, since date functions treat invalid dates differently in each server and SQL mode.
        text = f"CAST({value} AS CHAR)"
        has_zero = f"{text} LIKE '0000-%' OR {text} LIKE '____-00-%' OR {text} LIKE '____-__-00%'"
        if self._zero_dates_are_null:
            has_zero = f"({has_zero}) AND {text} REGEXP '[1-9]'"
        last_day = f"DAY(LAST_DAY(CONCAT(LEFT({text}, 8), '01')))"
        return [
            Misfit("zero dates", has_zero),
            Misfit(
                "dates that don't exist", f"SUBSTRING({text}, 9, 2) > '28' AND SUBSTRING({text}, 9, 2) > {last_day}"
            ),
        ]

    def exact_text(self, value: str) -> str:
        return f"CAST(CONVERT({value} USING utf8mb4) AS BINARY)"
