"""One read of a table's rows: its changes from a position on, a snapshot, or both."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import pyarrow as pa

from contractforge.engines.base import Relation, count_rows
from contractforge.errors import DataError, PositionLostError, SourceUnavailableError
from contractforge.sources import changes
from contractforge.sources.arrow import read_batches
from contractforge.sources.databases.adbc import Connections
from contractforge.sources.databases.native_sql import quoted_name, text_literal
from contractforge.sources.postgres_log import pgoutput
from contractforge.sources.postgres_log.batches import query_batches, while_receiving
from contractforge.sources.postgres_log.change_rows import ChangeRows, row_schema, snapshot_rows
from contractforge.sources.postgres_log.columns import Columns
from contractforge.sources.postgres_log.decoding import Decoder
from contractforge.sources.postgres_log.large_values import IS_INCOMPLETE, LargeValues
from contractforge.sources.postgres_log.layouts import Layouts
from contractforge.sources.postgres_log.moment import Moment
from contractforge.sources.postgres_log.netting import net_changes
from contractforge.sources.postgres_log.position import Position, lsn_number
from contractforge.sources.postgres_log.row_key import RowKey
from contractforge.sources.postgres_log.row_trails import RowTrails
from contractforge.sources.postgres_log.table import SourceTable
from contractforge.sources.postgres_log.unlogged import UnloggedChange
from contractforge.sources.postgres_log.values import typed_values
from contractforge.sources.request import Reading
from contractforge.sql import build

_BAD_TEXT = re.compile("invalid byte sequence for encoding|has no equivalent in encoding")
_DECODED_MESSAGE_KINDS = (
    pgoutput.BEGIN,
    pgoutput.RELATION,
    pgoutput.INSERT,
    pgoutput.UPDATE,
    pgoutput.DELETE,
    pgoutput.TRUNCATE,
)


def snapshot_position(moment: Moment) -> int:
    """A position after every transaction in the snapshot, and before one that commits exactly at its LSN."""
    return lsn_number(moment.lsn) - 1


@dataclass
class TableRead:
    reading: Reading
    connections: Connections
    table: SourceTable
    columns: Columns
    key: RowKey
    moment: Moment
    since: Position | None
    """If None, no changes are read."""
    takes_snapshot: bool
    unlogged: UnloggedChange | None
    may_skip_incomplete: bool
    warnings: list[str] = field(default_factory=list)
    has_read_the_table: bool = False

    @property
    def _nets(self) -> bool:
        return bool(self.since) and self.reading.bundle.ingestion.mode.is_keyed and not self.key.is_always_unique

    def rows(self) -> Relation:
        engine, loaded, since = self.reading.engine, self.columns.loaded, self.since
        names = [column.name for column in loaded]
        traced_key = self.key.columns if self.key.is_always_unique else ()
        trails = RowTrails(engine.readers.temporary_file("trails"), traced_key, names)
        read = list(dict.fromkeys([*names, *self.key.columns]))
        layouts = Layouts(since.table, self.table, self.columns.logged, read, self.key.columns) if since else None
        with closing(trails), closing(self._changes(layouts, read, trails)) as log, closing(self._snapshot()) as whole:
            no_rows = pa.RecordBatch.from_pylist([], row_schema(loaded))
            rows = read_batches(chain([no_rows], log, whole), self.reading).rows
        assert rows
        declared = {c.declared.name: build.cast(build.column(c.declared.name), c.declared.type) for c in loaded}
        rows = engine.define(build.select(build.columns(rows.schema.names) | declared, rows.name))
        if layouts:
            self._check_layouts(layouts)
            rows = self._completed(rows, trails, layouts) if trails.incomplete else rows
        rows = net_changes(engine, rows) if self._nets else rows
        return engine.define(build.select(build.columns([*declared, *changes.COLUMNS.names]), rows.name))

    def _snapshot(self) -> Generator[pa.RecordBatch, None, None]:
        if not self.takes_snapshot:
            return
        self.has_read_the_table = True
        loaded, moment = self.columns.loaded, self.moment
        outputs = ", ".join(f"{each.sent(f'q.{quoted_name(each.name)}')} AS c{at}" for at, each in enumerate(loaded))
        query, schema = f"SELECT {outputs} FROM {self.table.name} AS q", row_schema(loaded)
        sent, position = query_batches(self.connections, query, snapshot=moment.snapshot), snapshot_position(moment)
        yield from while_receiving(sent, lambda batch: [snapshot_rows(batch, schema, position, moment.micros)])

    def _changes(
        self, layouts: Layouts | None, names: list[str], trails: RowTrails
    ) -> Generator[pa.RecordBatch, None, None]:
        if not (layouts and (since := self.since)):
            return
        decoder = Decoder(
            self.table.id, range(lsn_number(since.lsn), lsn_number(self.moment.lsn)), names, layouts.place
        )
        # A commit's time is taken before its record is written, so it may precede a snapshot that doesn't show it.
        earliest = since.snapshot_micros if self.reading.bundle.ingestion.mode.traits.keeps_history else 0
        typed = partial(typed_values, connections=self.connections)
        rows = ChangeRows(self.columns.loaded, self.key, typed, earliest, nets=self._nets)
        slot, end, publication = (
            text_literal(text, "postgres") for text in (since.slot, self.moment.lsn, quoted_name(since.publication))
        )
        query = (
            f"SELECT data FROM pg_logical_slot_peek_binary_changes({slot}, {end}, NULL, 'proto_version', '1',"
            f" 'publication_names', {publication}) WHERE get_byte(data, 0) IN {_DECODED_MESSAGE_KINDS}"
        )

        def rows_in(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
            for found in decoder.decode(batch.column(0)):
                trails.add(found)
                yield rows.of(found)

        try:
            yield from while_receiving(query_batches(self.connections, query), rows_in)
        except (DataError, SourceUnavailableError) as error:
            fault = str(error).removesuffix(", or use NULLIF in a query")
            if _BAD_TEXT.search(fault):
                fault = "a published table has had text that is not valid in UTF-8, or can't be converted to it"
            elif not isinstance(error, DataError):
                raise
            raise DataError(f"{fault}. The value is in the log; to go past it, {self._start_over}") from None

    @property
    def _start_over(self) -> str:
        return self.reading.bundle.ingestion.source.how_to_start_over

    def _check_layouts(self, layouts: Layouts) -> None:
        ingestion = self.reading.bundle.ingestion
        if layouts.lacked_the_key and ingestion.mode.is_keyed:
            raise PositionLostError(
                "some changes were logged while the table's replica identity lacked a column of the key; "
                f"{self._start_over}"
            )
        if layouts.dropped and not (ingestion.select_columns or ingestion.source.read.ddl):
            self.warnings.append(
                f"the source has dropped {', '.join(sorted(layouts.dropped))}, so this load's changes are without it"
            )

    def _completed(self, rows: Relation, trails: RowTrails, layouts: Layouts) -> Relation:
        engine, wanted, ingestion = self.reading.engine, self.reading.wanted.changes, self.reading.bundle.ingestion
        assert wanted
        self.has_read_the_table = True
        untraceable = set(self.unlogged.rewritten_columns if self.unlogged else ())
        if layouts.lacked_the_key or not self.key.is_always_unique or untraceable.intersection(self.key.columns):
            untraceable = trails.incomplete
        key = [self.columns.logged[name] for name in self.key.columns]
        stored = None if self.unlogged else wanted.stored_rows()
        incomplete = [column for column in self.columns.loaded if column.name in trails.incomplete]
        values = LargeValues(engine, self.connections, self.table.name, key, trails, self.moment, stored)
        rows = values.filled(rows, incomplete, untraceable)
        if not (count := count_rows(engine, rows, build.column(IS_INCOMPLETE))[0]):
            return rows
        # In a mirror of the table, the later change that overwrote or deleted the value supersedes this one.
        if untraceable or ingestion.mode.traits.keeps_history or not ingestion.mode.is_keyed:
            fault = (
                f"{count:,} of the changes left a large value of {' or '.join(sorted(trails.incomplete))} alone, so "
                "the log lacks it, and it has since been overwritten or deleted"
            )
            remedy = f"To prevent this, run {self.table.full_identity_sql}"
            if not self.may_skip_incomplete:
                raise DataError(f"{fault}; to load without those changes, set source.on_lost_value: skip. {remedy}")
            self.warnings.append(f"{fault}; those changes are not loaded. {remedy}")
        complete = build.negate(build.column(IS_INCOMPLETE))
        return engine.define(build.select(build.columns(rows.schema.names), rows.name, where=complete))
