"""Given rows as a log of changes, or as a topic's messages, in the order in which they are written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa
from pydantic import PrivateAttr

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import Resolve, fill
from contractforge.contracts.sources import Log
from contractforge.ingestion.columns import as_the_source_names_them
from contractforge.sources import changes
from contractforge.sources.arrow import read_batches
from contractforge.sources.base import SourceKind
from contractforge.sources.changes import ChangeKind
from contractforge.sources.kafka.columns import message_columns
from contractforge.sources.kafka.config import KafkaConfig
from contractforge.sources.request import Reading, SourceRows
from contractforge.sql.types import Schema, parse_schema
from contractforge.testing.columns import in_source, named_of_source, used_of_source
from contractforge.testing.given_source import stored_values
from contractforge.testing.model import Row
from contractforge.testing.tables import Known, Listed, as_arrow, schema_for
from contractforge.testing.values import cell


class GivenLog(SourceKind):
    is_in_memory = True
    kind_of_log: Log
    _rows: Any = PrivateAttr()

    @property
    def log(self) -> Log:
        return self.kind_of_log

    def read_rows(self, reading: Reading) -> SourceRows:
        ingestion = reading.bundle.ingestion
        has_log_columns = reading.wanted.changes if ingestion.mode.is_keyed else ingestion.reads_log
        rows = self._rows if has_log_columns else self._rows.drop_columns(changes.COLUMNS.names)
        if not rows.num_columns:
            return SourceRows(None)
        return read_batches(rows.to_batches() or [pa.RecordBatch.from_pylist([], rows.schema)], reading)


def given_log(ingestion: Ingestion, rows: Listed, existing: Listed | None, resolve: Resolve, now: datetime) -> GivenLog:
    source = ingestion.source
    assert source.log
    times = [now + timedelta(seconds=at) for at in range(len(rows.rows))]
    if isinstance(source, KafkaConfig) and source.log is Log.MESSAGES:
        schema, whole = _message_schema(source, rows), list(_messages(source, rows, times))
    else:
        usual = ChangeKind.UPDATE if ingestion.mode.is_keyed else ChangeKind.INSERT  # an update adds a new key too
        schema, whole = _table_schema(ingestion, rows, existing, resolve), list(_changes(rows, times, usual))
    found = GivenLog(type="dataframe", kind_of_log=source.log)
    found._rows = as_arrow(replace(rows, rows=whole), Schema.of([*schema, *changes.COLUMNS]))
    return found


def _with_defaults(row: Row, defaults: Row) -> Row:
    return {**row, **{name: value for name, value in defaults.items() if cell(row, name) is None}}


def _place(at: int, time: Any) -> Row:
    return {changes.POSITION: at, changes.STEP: at, changes.CHANGED_AT: time}


def _changes(rows: Listed, times: list[datetime], usual: ChangeKind) -> Iterator[Row]:
    for at, row in enumerate(rows.rows):
        if (kind := str(cell(row, changes.CHANGE) or usual).lower()) not in list(ChangeKind):
            raise rows.given.refusal(f"expected one of {', '.join(ChangeKind)}", at, changes.CHANGE)
        yield _with_defaults(row, _place(at, times[at])) | {changes.CHANGE: kind}


def _table_schema(ingestion: Ingestion, rows: Listed, existing: Listed | None, resolve: Resolve) -> Schema:
    if ddl := fill(ingestion.source.read.ddl, resolve):
        known = Known(Schema.of([*parse_schema(ddl), *changes.COLUMNS]), is_whole=True)
    else:
        rows.refuse_misspellings([*named_of_source(ingestion), *changes.COLUMNS.names])
        known = Known(as_the_source_names_them(ingestion, ingestion.declared_schema))
    used = used_of_source(ingestion, rows.names)
    has_whole_row = any(str(kind).lower() not in ("delete", "truncate") for kind in rows.values(changes.CHANGE))
    used += in_source(ingestion, existing.names) if existing and not has_whole_row else []
    schema = schema_for(rows, known, used, "the source", stored_values(ingestion, existing))
    return Schema.of(column for column in schema if column.name not in changes.COLUMNS)


def _message_schema(source: KafkaConfig, rows: Listed) -> Schema:
    schema = message_columns(with_headers=source.is_open("include_headers") or bool(source.setting("include_headers")))
    rows.require_among(schema.names, "a message")
    return schema


def _messages(source: KafkaConfig, rows: Listed, times: list[datetime]) -> Iterator[Row]:
    topic = next(iter([] if source.is_open("topic", "topics", "assign") else source.topic_names), None)
    for at, row in enumerate(rows.rows):
        own = {"topic": topic, "partition": 0, "offset": at, "timestamp": times[at], "timestampType": 0}
        message = _with_defaults(row, own)
        kind = ChangeKind.DELETE if cell(row, "value") is None else ChangeKind.INSERT
        yield message | _place(at, cell(message, "timestamp")) | {changes.CHANGE: kind}
