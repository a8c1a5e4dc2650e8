"""A topic of change events as typed rows, with the columns of `sources.changes`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions, truncates_nanoseconds
from contractforge.contracts.sources import Source
from contractforge.engines.base import Engine, Relation
from contractforge.engines.file_labels import NO_LABELS
from contractforge.errors import DataError
from contractforge.file_formats.file_faults import FileNames
from contractforge.sources import as_read, changes
from contractforge.sources.files.text_records import JsonRecords
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.kafka.bad_messages import refusal
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.debezium import spool, unavailable
from contractforge.sources.kafka.debezium.events import Events
from contractforge.sources.kafka.debezium.filling import LACKS, UNFILLED, filled
from contractforge.sources.kafka.debezium.spool import OWN_COLUMNS, Spool
from contractforge.sources.kafka.fetching import Fetched
from contractforge.sources.kafka.order import MessageOrder
from contractforge.sources.kafka.plan import Ranges
from contractforge.sources.request import Attempt, Reading, SourceRows, Wanted
from contractforge.sql import build
from contractforge.sql.types import BINARY, STRING, Column, Kind, Schema, parse_type, struct

_NO_RECORD = "no record has "


def read_events(
    source: Source, fetched: Iterable[Fetched], ranges: Ranges, reading: Reading, remembered: Mapping[str, Any]
) -> tuple[SourceRows, Mapping[str, Any]]:
    """The rows, and the state to save for the next read."""
    wanted, is_keyed = reading.wanted, reading.bundle.ingestion.mode.is_keyed
    declared = declared_schema(source)
    events = Events(
        declared,
        {name.lower() for name in wanted.columns or (declared.names if declared else ())},
        wanted.changes.key_columns if wanted.changes and is_keyed else (),
        remembered.get("runs", {}),
        can_truncate=len(ranges) == 1 or not is_keyed,
    )
    file, order = reading.engine.readers.temporary_file("events.json"), MessageOrder(ranges) if is_keyed else None
    lines = Spool(file, events, order, keeps_bad_rows=wanted.keeps_bad_rows)
    lines.write(fetched)
    # Deletions alone don't show the table's columns.
    earlier = Schema(parse_type(remembered["columns"]).fields) if "columns" in remembered else None
    schema = declared or events.embedded_schema or (None if events.has_rows else earlier)
    if lines.first_fault and not (schema or events.has_rows):
        raise DataError(f"{lines.first_fault}. It can't be quarantined until an event or read.schema gives the columns")
    has_nothing_to_delete = is_keyed and wanted.stored is None and not (schema or events.has_rows)
    found = (
        SourceRows(None)
        if has_nothing_to_delete or not file.stat().st_size
        else _typed(source, lines, events, schema, reading)
    )
    remembered = {**remembered, "runs": events.runs}
    if found.rows and events.has_rows:
        own = (c for c in found.rows.schema if c.name not in changes.COLUMNS and not as_read.is_added(c.name))
        remembered["columns"] = str(struct(own))
    return replace(found, warnings=list(_warnings(found, events, declared, wanted))), remembered


def _warnings(found: SourceRows, events: Events, declared: Schema | None, wanted: Wanted) -> Iterator[str]:
    # The spool's own columns are often absent, and so are the table's where the events are all deletions.
    absent = [f"{_NO_RECORD}{name}," for name in OWN_COLUMNS.names] if declared and events.has_rows else [_NO_RECORD]
    yield from (warning for warning in found.warnings if not warning.startswith(tuple(absent)))
    if arrays := ", ".join(_doubtful_arrays(found, events, wanted)):
        yield (
            f"an update made {arrays} null, which Debezium also sends for a large array that the update left alone; "
            "set REPLICA IDENTITY FULL on the table"
        )
    if events.repeats:
        yield f"{events.repeats:,} events were skipped, which the connector had sent before"
    if names := ", ".join(sorted(events.keys_not_in_the_message)):
        yield (
            f"the messages' key lacks {names}, so a deletion or a change of key finds its row only if the database "
            "logs whole rows"
        )


def _doubtful_arrays(found: SourceRows, events: Events, wanted: Wanted) -> list[str]:
    """Without a schema, only the table has the type of a column whose values are all null."""
    names = set(map(str.lower, events.doubtful_nulls))
    names &= set(map(str.lower, wanted.columns)) or names
    columns = (*(found.rows.schema if found.rows else ()), *(wanted.stored or ()))
    return sorted(names & {column.name.lower() for column in columns if column.type.kind is Kind.ARRAY})


def _typed(source: Source, lines: Spool, events: Events, schema: Schema | None, reading: Reading) -> SourceRows:
    engine, wanted = reading.engine, reading.wanted
    files = engine.readers.reachable([lines.file])
    names = FileNames(files, files, [""])
    names.add_places(files[0], lines.place_of)
    options = FileOptions(truncateNanoseconds=truncates_nanoseconds(source))
    binary = [column.name for column in schema or () if column.type == BINARY]
    own = (Column(column.name, STRING) if column.name in binary else column for column in schema or ())
    as_text = schema and Schema.of([*own, *lines.own_columns])
    with names.in_errors():
        found = JsonRecords(engine, files, names, options, as_text, wanted, NO_LABELS).read(wanted.published)
    assert found.rows
    find_fault = names.in_errors()(found.find_fault)

    def as_wanted(rows: Relation) -> Relation:
        is_kept = (name for name in rows.schema.names if wanted.keeps_bad_rows or not as_read.is_added(name))
        return engine.define(build.select(build.columns(n for n in is_kept if n not in (LACKS, UNFILLED)), rows.name))

    def locate(attempt: Attempt) -> str | None:
        return found.locate(lambda rows: attempt(as_wanted(_with_change_columns(engine, rows, binary))))

    rows = _with_change_columns(engine, found.rows, binary)
    if events.lacking:
        try:
            rows = _completed(rows, list(events.lacking), reading, has_unread_messages=bool(lines.first_fault))
        except DataError:
            find_fault()
            raise
    warnings = found.warnings if events.has_rows else []  # a deletion lacks most columns
    return replace(found, rows=as_wanted(rows), locate=locate, find_fault=find_fault, warnings=warnings)


def _with_change_columns(engine: Engine, rows: Relation, binary: list[str]) -> Relation:
    def own(name: str) -> exp.Expr:
        return build.cast(build.column(name) if name in rows.schema else exp.Null(), OWN_COLUMNS[name].type)

    hidden = {*OWN_COLUMNS.names, *map(as_read.text_of, OWN_COLUMNS.names)}
    outputs = build.columns(name for name in rows.schema.names if name not in hidden)
    if taken := next((name for name in outputs if name in changes.COLUMNS), None):
        raise DataError(f"the events have a column {taken}, whose name is reserved; leave it out with read.schema")
    outputs |= {name: build.call("unbase64", build.column(name)) for name in binary}
    outputs |= {
        changes.CHANGE: own(spool.KIND),
        changes.POSITION: own(spool.POSITION),
        changes.STEP: own(spool.STEP),
        changes.CHANGED_AT: build.call("timestamp_millis", own(spool.TIME)),
        as_read.FILE: own(spool.PARTITION),
        as_read.LINE: build.cast(own(spool.OFFSET), STRING),
        as_read.MALFORMED: own(spool.REASON),
        as_read.RECORD: own(spool.RECORD),
        LACKS: own(LACKS),
    }
    return engine.define(build.select(outputs, rows.name))


def _completed(rows: Relation, names: list[str], reading: Reading, *, has_unread_messages: bool) -> Relation:
    """Fill in unlogged values. A change whose value can't be found is a bad message.

    After an unreadable message nothing is filled in, since it may have held the latest value of any key.
    """
    engine, wanted = reading.engine, reading.wanted
    assert wanted.changes
    stored = wanted.changes.stored_rows() if wanted.position else None
    keys = None if has_unread_messages else wanted.changes.key_columns
    rows = engine.materialize(filled(engine, rows, names, keys, stored))
    name = build.column(UNFILLED)
    if not wanted.keeps_bad_rows:
        places = build.columns([as_read.FILE, as_read.LINE, UNFILLED])
        query = build.select(places, rows.name, where=build.is_not_null(name))
        for row in engine.fetch(query.order_by(build.ordered(build.column(changes.POSITION))).limit(1)):
            raise refusal(Partition.of_label(row[as_read.FILE]), row[as_read.LINE], unavailable.reason(row[UNFILLED]))
        return rows
    own = [each for each in rows.schema.names if not (as_read.is_added(each) or each == UNFILLED)]
    record = build.as_json(build.call("named_struct", *(part for each in own for part in (each, build.column(each)))))
    marked = {as_read.MALFORMED: build.call("concat", name, unavailable.REASON), as_read.RECORD: record}
    outputs = {
        key: build.case((build.is_not_null(name), value), otherwise=build.column(key)) for key, value in marked.items()
    }
    return engine.define(build.select(build.columns(rows.schema.names) | outputs, rows.name))
