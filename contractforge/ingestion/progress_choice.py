"""Chooses the kinds of progress that a load keeps, in the order in which it calls them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from contractforge.context import RunContext
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.quality import OnBadValue
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.progress.appended_rows import AppendedRows, last_writing_run
from contractforge.ingestion.progress.bad_rows import BadRows
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.progress.file_progress import file_progress
from contractforge.ingestion.progress.following import Following
from contractforge.ingestion.progress.item_watermarks import ItemWatermarks
from contractforge.ingestion.progress.log_changes import LogChanges
from contractforge.ingestion.progress.position import SourcePosition
from contractforge.ingestion.progress.removed import check_removed_progress
from contractforge.ingestion.progress.source_keys import SourceKeys
from contractforge.ingestion.progress.table_changes_appended import GainedRows
from contractforge.ingestion.progress.table_changes_by_key import ChangedKeys
from contractforge.ingestion.progress.watermark import Watermark
from contractforge.ingestion.progress.whole_slices import WholeSlices
from contractforge.ingestion.writer import Writer
from contractforge.ledger.rows import StateRow
from contractforge.sources.request import SourceRows
from contractforge.storage.base import Table


class ProgressChoice:
    def __init__(
        self,
        writer: Writer,
        context: RunContext,
        table: Table | None,
        others: OtherWriters,
        read_all: Callable[[Table, Sequence[str]], SourceRows],
    ) -> None:
        """`read_all` reads the whole source. It is given the columns that are needed, or none to read them all."""
        self._bundle, self._ingestion = writer.bundle, writer.bundle.ingestion
        self._engine, self._store, self._record = writer.engine, writer.store, writer.record
        self._context, self._table, self._others, self._read_all = context, table, others, read_all

    def chosen(self, state: StateRow) -> list[Progress]:
        bundle, ingestion, table = self._bundle, self._ingestion, self._table
        engine, record = self._engine, self._record
        appended = self._appended_rows()
        progress: list[Progress] = []
        if ingestion.source.keeps_position:
            progress.append(SourcePosition(bundle, record, state, has_table=table is not None))
        if ingestion.reads_log:
            progress.append(LogChanges(bundle, engine, record, table))
        if ingestion.source.tracks_files:
            earlier = appended.earlier if appended else None
            progress += file_progress(bundle, engine, record, self._context, state, table, earlier)
            appended = None  # a file is read only once, so its rows are new
        if ingestion.watermark_columns:
            given, items = (bundle, engine, record, state), for_each_of(ingestion.source)
            progress.append(ItemWatermarks(*given, table, items) if items else Watermark(*given, appended))
            progress += [WholeSlices(ingestion)] if ingestion.replace_by else []
        with record.timed("read"):
            progress += [*self._source_keys(), *self._followers()]
        if table and ingestion.mode.traits.only_adds_rows and not (progress or ingestion.window_columns):
            record.warnings += check_removed_progress(record.history, record.run, state)
        if ingestion.on_bad_value is OnBadValue.QUARANTINE:
            progress.append(BadRows(ingestion, engine, record, table))
        return progress

    def _appended_rows(self) -> AppendedRows | None:
        """For an append with a watermark or a list of files: the stored rows, which it must not append again."""
        ingestion, table, others = self._ingestion, self._table, self._others
        has_progress = ingestion.watermark_columns or ingestion.source.tracks_files
        if not (table and has_progress and ingestion.mode.traits.only_adds_rows) or self._record.run.full_refresh:
            return None
        earlier = last_writing_run(self._bundle, self._record, others)
        is_shared = any(each != earlier for each in others.active)
        return AppendedRows(self._bundle, self._engine, table, earlier, is_shared=is_shared)

    def _source_keys(self) -> list[Progress]:
        """For `detect_deletes`. Empty if the table lacks a key column, which the load refuses unless it has no rows."""
        ingestion, table = self._ingestion, self._table
        if not (ingestion.detect_deletes and table) or self._record.run.full_refresh:
            return []
        if not all(key in table.schema for key in ingestion.keys):
            return []
        read, resolve = partial(self._read_all, table), self._context.placeholder
        return [SourceKeys(self._bundle, self._engine, self._record.history, table, read, resolve)]

    def _followers(self) -> list[Progress]:
        """The kinds of progress that compare versions of Delta tables: `read.changes` and `refresh`."""
        given = self._bundle, self._engine, self._store, self._record, self._context, self._table
        if self._ingestion.source.read.changes:
            return [(ChangedKeys if self._ingestion.mode.is_keyed else GainedRows)(*given).start()]
        return [Following(*given)] if self._ingestion.refresh else []
