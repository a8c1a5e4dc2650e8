"""A PostgreSQL table's changes as a source."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, Literal

from contractforge.airflow_connections import Connection
from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding, Name, Word
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import Limits, Log
from contractforge.sources import changes
from contractforge.sources.base import UNKNOWN_UNTIL_READ, Shape, SourceKind
from contractforge.sources.connected import ConnectionKeys, TakesConnection
from contractforge.sources.databases.kinds import DatabaseSource
from contractforge.sources.postgres_log.names import SLOT_NAME, SLOT_NAME_RULE
from contractforge.sources.request import Probing, Reading, SourceRows
from contractforge.sql.types import Schema, parse_schema

_ONE_TABLE = "the log has the changes of tables, and not of a query; name one table, and use filter_expression"


class PostgresLog(TakesConnection, SourceKind):
    keeps_position: ClassVar[bool] = True

    url: Name | None = None
    table: Name | None = None
    query: Name | None = None
    slot: Name | None = None
    publication: Name | None = None
    on_lost_value: Word[Literal["fail", "skip"]] = "fail"

    @property
    def log(self) -> Log:
        return Log.CHANGES

    @property
    def how_to_start_over(self) -> str:
        return "give source.slot a new name, which takes a new snapshot and keeps a history, or run a full refresh"

    @property
    def extras(self) -> tuple[str, ...]:
        return ("postgres-cdc",)

    @property
    def job_refusal(self) -> str:
        return (
            "a Databricks job lacks the driver that reads PostgreSQL's log; load the table on the embedded or the "
            "spark engine"
        )

    @property
    def as_postgres(self) -> DatabaseSource:
        """The `postgres` source of the same table."""
        shared = {key: getattr(self, key) for key in ("url", "table", "conn_id", "read", "options", "auth")}
        return DatabaseSource.model_construct(type="postgres", **shared)

    def errors(self) -> Iterator[Finding]:
        if self.query or self.option("query") or (self.table or "").lstrip().startswith("("):
            yield ["query" if self.query else "table" if self.table else "options"], _ONE_TABLE
        elif self.option("dbtable"):
            yield ["options"], "write dbtable as the source's own key, table"
        else:
            yield from (
                (path, text.replace("a postgres ", f"a {self.kind} ")) for path, text in self.as_postgres.errors()
            )
        if self.slot and not (PLACEHOLDER.search(self.slot) or SLOT_NAME.fullmatch(self.slot)):
            yield ["slot"], SLOT_NAME_RULE

    def honoured_keys(self) -> dict[str, set[str]]:
        blocks = {"read": {"ddl"}, "auth": {"username", "password"}, "limits": {"timeout_seconds"}}
        return blocks | {"options": set(self.options)}

    def connection_keys(self, connection: Connection) -> ConnectionKeys:
        return self.as_postgres.connection_keys(connection)

    def dataset(self, root: Path) -> tuple[str, str] | None:
        return self.as_postgres.dataset(root)

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        if not self.read.ddl:
            return UNKNOWN_UNTIL_READ
        added = () if bundle.ingestion.mode.is_keyed else changes.COLUMNS
        return Shape.of(Schema((*parse_schema(self.read.ddl), *added)))

    def read_rows(self, reading: Reading) -> SourceRows:
        from contractforge.sources.postgres_log.reading import LogKeys, read_log

        timeout, skips = (self.limits or Limits()).timeout_seconds, self.on_lost_value == "skip"
        return read_log(LogKeys(self.as_postgres, self.slot, self.publication, timeout, skips), reading)

    def probe(self, probing: Probing) -> str:
        from contractforge.sources.postgres_log.probing import probe_log

        return probe_log(self.as_postgres, self.slot, self.publication, probing)
