"""Tables that a catalog knows by name, and that are read and changed with SQL alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from datetime import timedelta
from functools import cached_property
from itertools import chain
from typing import Any, Self

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError, PrivilegeError, SqlError
from contractforge.sql import build, statements
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import Column, Schema, SqlType
from contractforge.storage import alterations, retention
from contractforge.storage.base import (
    INCARNATION_PROPERTY,
    Marker,
    Read,
    Table,
    TableInfo,
    newest_marker,
    numbered_up_to,
    only_keep_rows,
)
from contractforge.storage.checkpoints import USUAL_RETENTION_PROPERTY

_RECENT_COMMITS = 8


def _definitions(columns: Sequence[Column]) -> str:
    return ", ".join(f"{statements.name(column.name)} {spark_sql(build.type_node(column.type))}" for column in columns)


class NamedTable(ABC):
    location = None

    def __init__(self, name: TableName, in_catalog: TableName) -> None:
        self._name = name
        self.in_catalog = in_catalog
        self.earlier_version: int | None = None
        """Set by `as_of`."""

    @abstractmethod
    def _query(self, sql: str) -> list[dict[str, Any]]: ...

    @abstractmethod
    def _change(self, sql: str) -> list[dict[str, Any]]: ...

    @abstractmethod
    def exists(self) -> bool: ...

    @property
    @abstractmethod
    def schema(self) -> Schema: ...

    @property
    @abstractmethod
    def info(self) -> TableInfo: ...

    @property
    def properties(self) -> Mapping[str, str]:
        return self.info.properties

    def incarnation_in_the_log(self) -> str:
        """The incarnation as a load records it. The table id in Unity Catalog's REST API is not Delta's id."""
        stored = self.properties.get(INCARNATION_PROPERTY)
        return stored or str(self._query(f"DESCRIBE DETAIL {self.in_catalog.quoted}")[0]["id"])

    def assume(self, schema: Schema) -> None:
        """Use this schema without asking the catalog."""
        self.__dict__["schema"] = schema

    def _history(self, limit: int) -> list[dict[str, Any]]:
        return self._query(f"DESCRIBE HISTORY {self.in_catalog.quoted} LIMIT {limit}")

    @cached_property
    def _recent_commits(self) -> list[dict[str, Any]]:
        """One statement gives the version and, usually, the last load's commit marker."""
        return self._history(_RECENT_COMMITS)

    @cached_property
    def version(self) -> int | None:
        try:
            return int(self._recent_commits[0]["version"])
        except (SqlError, PrivilegeError):
            return None

    def is_latest(self) -> bool:
        """Whether nobody has committed since `version` was first read."""
        return self.version is None or self.version == self._history(1)[0]["version"]

    def history(self) -> Iterator[dict[str, Any]]:
        below = (self.version or 0) + 1
        for limit in (_RECENT_COMMITS, 100, 2**31 - 1):
            commits = self._recent_commits if limit == _RECENT_COMMITS else self._history(limit)
            yield from (commit for commit in commits if commit["version"] < below)
            if len(commits) < limit:
                return
            below = min(below, commits[-1]["version"])

    def marker(self, at_most: int | None = None) -> Marker:
        return newest_marker(self.history(), numbered_up_to(at_most))  # SQL can't read a transaction's number

    def has_the_rows_of(self, version: int) -> bool:
        return self.version is not None and only_keep_rows(self.history(), self.version - version)

    def as_of(self, version: int) -> Self:
        earlier = copy(self)
        earlier.version = earlier.earlier_version = version
        return earlier

    def create(self, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str]) -> Self:
        statement = f"CREATE TABLE {self.in_catalog.quoted} ({_definitions(schema.columns)}) USING DELTA"
        statement += f" PARTITIONED BY ({statements.names(partition_columns)})" if partition_columns else ""
        try:
            self.alter(statement + (f" TBLPROPERTIES ({statements.pairs(properties)})" if properties else ""))
        except ContractForgeError:
            if not self.exists():
                raise
        return self

    def drop(self) -> None:
        self._change(f"DROP TABLE IF EXISTS {self.in_catalog.quoted}")

    def delete_rows(self, where: exp.Expr) -> int:
        [done] = self._change(f"DELETE FROM {self.in_catalog.quoted} WHERE {spark_sql(where)}")
        return int(done["num_affected_rows"])

    def vacuum(self, hours: int | None) -> int | None:
        """Sets the table's retention property for the vacuum, since newer Delta ignores `RETAIN`."""
        self.restore_retention()  # an earlier vacuum may have been killed
        usual = retention.of_files(self.info.properties)
        span = usual if hours is None else timedelta(hours=hours)
        if changes := retention.lengthened(self.info.properties, span):
            self.set_properties(changes)
        if not retention.has_every_tombstone(self.info.properties, span):
            return 0  # VACUUM would date a file without a tombstone by when it was written
        if span < usual:
            written = self.info.properties.get(retention.FILES_PROPERTY, retention.interval(usual))
            self.set_properties({retention.FILES_PROPERTY: retention.interval(span), USUAL_RETENTION_PROPERTY: written})
        try:
            self._change(f"VACUUM {self.in_catalog.quoted}")
        finally:
            self.restore_retention()
        return None

    def restore_retention(self) -> bool:
        """Restore the retention that a vacuum shortened. Returns whether it had been shortened."""
        if usual := self.info.properties.get(USUAL_RETENTION_PROPERTY):
            self.set_properties({retention.FILES_PROPERTY: usual, USUAL_RETENTION_PROPERTY: ""})
        return bool(usual)

    def alter(self, statement: str) -> None:
        self._change(statement)
        self.refresh()

    def refresh(self) -> None:
        for known in ("info", "schema", "version", "described", "detail", "properties", "_recent_commits"):
            self.__dict__.pop(known, None)

    def add_columns(self, columns: Sequence[Column]) -> None:
        for statement in alterations.adding(self.in_catalog, self.schema, columns):
            self.alter(statement)

    def explain(self, statement: str) -> str:
        """The statement's plan, or the error that planning gives. The statement is not run."""
        return str(self._query(f"EXPLAIN {statement}"))

    def cluster_by(self, columns: Sequence[str]) -> None:
        by = f"({statements.names(columns)})" if columns else "NONE"
        self.alter(f"ALTER TABLE {self.in_catalog.quoted} CLUSTER BY {by}")

    def column_tags(self, column: str) -> dict[str, str | None]:
        """Only Unity Catalog has column tags."""
        name, text = self.in_catalog, statements.text
        rows = self._query(
            f"SELECT tag_name, tag_value FROM {statements.name(name.catalog)}.information_schema.column_tags WHERE "
            f"schema_name = {text(name.schema)} AND table_name = {text(name.table)} "
            f"AND lower(column_name) = {text(column.lower())}"
        )
        return {row["tag_name"]: row["tag_value"] or "" for row in rows}

    def set_description(self, column: str | None, text: str) -> None:
        self.alter(statements.comments(self.in_catalog, {column: text})[0])

    def set_properties(self, properties: Mapping[str, str]) -> None:
        retentions = {retention.FILES_PROPERTY, retention.LOG_PROPERTY}
        if retentions & set(properties):  # Delta compares both, using the default for an omitted one
            properties = {key: value for key, value in self.info.properties.items() if key in retentions} | {
                **properties
            }
        self.alter(f"ALTER TABLE {self.in_catalog.quoted} SET TBLPROPERTIES ({statements.pairs(properties)})")

    def _select(self, read: Read) -> str:
        order = ", ".join(f"{statements.name(name)} DESC" for name in read.newest_by)
        query = f"SELECT * FROM {self.in_catalog.quoted} WHERE {spark_sql(read.where)}"
        return f"{query} ORDER BY {order} LIMIT 1" if order else query + f" LIMIT {read.limit}" * bool(read.limit)

    def read_rows(
        self, where: exp.Expr, newest_by: Sequence[str] = (), limit: int | None = None
    ) -> list[dict[str, Any]]:
        return self._query(self._select(Read(where, tuple(newest_by), limit)))


def read_together(reads: Sequence[tuple[NamedTable, Read]]) -> list[list[dict[str, Any]]]:
    """The rows of each read, from one UNION ALL. The tables share the result's columns, matched by type."""
    slots: list[dict[tuple[SqlType, int], str]] = []
    for table, _ in reads:
        used: Counter[SqlType] = Counter()
        slots.append({})
        for column in table.schema:
            slots[-1][column.type, used[column.type]] = column.name
            used[column.type] += 1
    aliases = {slot: f"c{number}" for number, slot in enumerate(dict.fromkeys(chain(*slots)))}
    parts = []
    for number, ((table, read), names) in enumerate(zip(reads, slots, strict=True)):
        outputs = (f"{statements.name(names[s]) if s in names else 'NULL'} AS {alias}" for s, alias in aliases.items())
        parts.append(f"SELECT {number} AS part, {', '.join(outputs)} FROM ({table._select(read)}) AS q")
    answers: list[list[dict[str, Any]]] = [[] for _ in reads]
    for row in reads[0][0]._query(" UNION ALL ".join(parts)):
        answers[row["part"]].append({name: row[aliases[slot]] for slot, name in slots[row["part"]].items()})
    return answers


def by_name(table: Table) -> NamedTable:
    """For a caller that knows that the table is in a catalog."""
    assert isinstance(table, NamedTable)
    return table
