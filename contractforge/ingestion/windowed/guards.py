"""What stops the load of a window, since it would double rows, lose another bundle's, or undo a later window."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.engines.base import Relation, select_all, total_rows
from contractforge.errors import AlreadyLoadedError, DataError, UsageError
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.progress.window import WindowWork, range_of, type_refusal
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.writer import Writer
from contractforge.ledger.window_history import has_rows_without_a_window
from contractforge.sql import build
from contractforge.sql.types import STRING, Column
from contractforge.storage.base import Table
from contractforge.windows.coverage import Coverage
from contractforge.windows.grid import FOREVER
from contractforge.windows.spans import Spans, Window

_MOST_RANGES = 50
"""The most ranges to put in one SQL condition."""


class WindowGuards:
    """A contract with a watermark needs no guard, since it never reads a row twice or out of order."""

    def __init__(self, writer: Writer, context: RunContext, work: WindowWork, loaded: Spans, table: Table) -> None:
        self._bundle, self._ingestion = writer.bundle, writer.bundle.ingestion
        assert self._ingestion.execution.windowing
        self._engine, self._history, self._context = writer.engine, writer.record.history, context
        self._windowing, self._table = self._ingestion.execution.windowing, table
        self._work, self._window, self._loaded = work, work.window, loaded
        self._shown = work.window.shown(self._windowing.zone)

    def before_the_read(self) -> list[str]:
        """Returns warnings."""
        traits = self._ingestion.mode.traits
        if traits.only_adds_rows:
            self._require_no_stored_rows()
        if traits.replaces_slices and not self._ingestion.replace_by:
            return self._require_own_rows()
        return []

    def before_the_write(self, staged: Staged) -> None:
        ingestion = self._ingestion
        is_ordered = ingestion.change_order or ingestion.version_columns
        if ingestion.keys and not is_ordered and all(key in self._table.schema for key in ingestion.keys):
            self._require_later_changes_to_stand(staged)

    @cached_property
    def _others(self) -> OtherWriters:
        return OtherWriters(self._bundle, self._context, self._history)

    @cached_property
    def _column(self) -> Column | None:
        """The table's window column, if it exists and has a type that windows can cut."""
        column = self._table.schema.find(self._ingestion.window_columns[0])
        return None if column is None or type_refusal(column, self._windowing) else column

    def _stored_in(self, span: Window, but_for: Sequence[Window] = ()) -> Relation | None:
        if (column := self._column) is None:
            return None
        within, rows = range_of(span, column, self._windowing), self._engine.scan(self._table)
        rows = rows if column.type == STRING else self._engine.narrow(rows, column, within.start, within.end)
        left_out = (build.negate(range_of(each, column, self._windowing).holds()) for each in but_for)
        where = build.all_of([within.holds(), *left_out])
        return self._engine.define(select_all(rows, where))

    def _count_in_the_window(self) -> int:
        stored = self._stored_in(self._window)
        return total_rows(self._engine, stored) if stored else 0

    def _require_no_stored_rows(self) -> None:
        """The table may have rows from before the contract had windows, or from before the bundle was renamed."""
        if self._loaded.touches(self._window):
            raise AlreadyLoadedError(f"another run has appended a part of {self._shown}; the next run loads the rest")
        if not (count := self._count_in_the_window()):
            return
        if not self._others.active or has_rows_without_a_window(self._history):
            raise AlreadyLoadedError(
                f"{self._bundle.target} has {count:,} rows from {self._shown} that were not loaded as a window, and an "
                "append would double them. Move start past the stored rows, use mode: replace, or run a full refresh"
            )

    def _require_own_rows(self) -> list[str]:
        """Replacing a window removes every row in its range, whichever bundle loaded it."""
        others = [run.bundle for run in self._others.active]
        if not others or not self._count_in_the_window():
            return []
        theirs = {
            state.bundle: Coverage.parse(state.windows_json, self._windowing.zone).loaded
            for state in self._history.states_with_progress()
            if state.windows_json
        }
        without_windows = [name for name in others if name not in theirs]
        losing = [name for name in others if name in theirs and theirs[name].touches(self._window)]
        losing += [] if self._loaded.touches(self._window) else without_windows
        if losing:
            raise UsageError(
                f"replacing {self._shown} would also remove the rows that {', '.join(map(str, losing))} loaded into "
                f"{self._bundle.target}. Add replace_by with a column that tells the bundles' rows apart, give them "
                "windows that don't overlap, or if nothing else loads the table any more, run a full refresh with "
                "--discard-history"
            )
        return [f"replacing a window also removes any rows that {name} has loaded in it" for name in without_windows]

    def _require_later_changes_to_stand(self, staged: Staged) -> None:
        """Without a sequence column, this window's changes would overwrite those of a later window.

        In an upsert, the later windows of the same run correct that. A history would keep the wrong versions.
        """
        ingestion, later = self._ingestion, Window(self._window.end, FOREVER)
        keeps_history, [name] = ingestion.mode.traits.keeps_history, ingestion.window_columns
        to_come = Spans() if keeps_history else self._work.planned
        stored = self._stored_in(later, [span for span in to_come if span.overlaps(later)][:_MOST_RANGES])
        if stored and (count := self._count_keys(staged, staged.is_accepted, stored, are_stored=True)):
            problem = f"{count:,} of this window's rows would undo a change of their key with a later {name}"
        elif ingestion.deletion_condition and self._loaded.without(to_come).touches(later):
            inserts = build.all_of([staged.is_accepted, build.negate(staged.is_deletion)])
            if not (count := self._count_keys(staged, inserts, self._live_rows(), are_stored=False)):
                return
            problem = f"{count:,} of this window's rows have a key that a later window may have deleted"
        else:
            return
        remedy = f"Add {'scd2_' * keeps_history}sequence_by: {name}, so that the latest change wins"
        remedy += ", or run a full refresh" if keeps_history else ", or load the later windows too: --from with no --to"
        raise DataError(f"{problem}, so nothing was written. {remedy}")

    def _live_rows(self) -> Relation:
        is_current = build.column("is_current") if self._ingestion.mode.traits.keeps_history else None
        is_current = is_current if "is_current" in self._table.schema else None
        rows = self._engine.scan(self._table)
        return self._engine.define(build.select(build.columns(self._ingestion.keys), rows.name, where=is_current))

    def _count_keys(self, staged: Staged, where: exp.Expr, stored: Relation, *, are_stored: bool) -> int:
        """How many staged rows have a key that is in `stored` or, without `are_stored`, that is not."""
        keys = [self._table.schema[key] for key in self._ingestion.keys]

        def in_stored_type(key: Column) -> exp.Expr:
            value = build.column(key.name)
            is_alike = staged.data[key.name].type == key.type
            return build.comparable(value if is_alike else build.try_cast(value, key.type), key.type)

        new = build.select({key.name: in_stored_type(key) for key in keys}, staged.rows.name, where=where)
        values = {key.name: build.comparable(build.column(key.name), key.type) for key in keys}
        old = build.distinct(values, stored.name)
        same = build.all_of(build.equals(*(build.column(key.name, side) for side in "st")) for key in keys)
        is_new = build.is_null(build.column(keys[0].name, "t"))
        counted = build.select(
            {"n": build.count_rows()}, new, alias="s", where=build.negate(is_new) if are_stored else is_new
        )
        return int(self._engine.fetch(build.join(counted, old, "t", same, side="LEFT"))[0]["n"])
