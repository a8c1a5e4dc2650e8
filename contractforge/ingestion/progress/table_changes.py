"""`read.changes`: what keyed modes and appends share in following a Delta table from one version to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName
from contractforge.engines.base import Engine, Relation
from contractforge.errors import UsageError
from contractforge.ingestion import deletion_flag
from contractforge.ingestion.columns import storable
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.following_state import Basis, Input, basis_of
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Staged
from contractforge.ledger.rows import StateRow
from contractforge.sources.reading import filled_source
from contractforge.sources.request import Wanted
from contractforge.storage.base import Store, Table
from contractforge.storage.versions import Break, changing_commits

SOURCE = TableName("source", "delta", "table")
"""The source's name in the state. Its path is not stored, since a path may hold a secret."""
GONE = "the source's files of the version that was last read are gone"


class FullReadNeededError(Exception):
    """The source's changes are unknown, or are not enough. The message says why all rows are read."""


def _are_the_same(one: Table, other: Table) -> bool:
    if one.location and other.location:
        return one.location == other.location
    return one.version is not None and other.version is not None and one.info.delta_id == other.info.delta_id


class TableChanges(Progress):
    def __init__(
        self, bundle: Bundle, engine: Engine, store: Store, record: RunRecord, context: RunContext, table: Table | None
    ) -> None:
        self._bundle, self._ingestion, self._engine, self._record = bundle, bundle.ingestion, engine, record
        self._context, self._table = context, table
        stored = record.starting_state().refresh_json  # before the source is opened, which is then no older
        self._last = Basis.parse(stored) if stored and table else None
        opened = filled_source(bundle, context).delta_table(bundle, engine, store)
        if opened and table and _are_the_same(opened, table):  # by a path or a parameter, which validation can't see
            raise UsageError(f"source.read.changes: the source is the bundle's own target, {bundle.target}")
        self._source = Input(engine, store, opened) if opened else None
        self._basis = basis_of(bundle, context, record.run, {SOURCE: self._source} if self._source else {})
        self._rows: Relation | None = None
        """What the load reads in place of all of the source's rows."""

    def start(self) -> TableChanges:
        try:
            if self._record.run.full_refresh:
                raise FullReadNeededError("this is a full refresh")
            if self._table is None:
                raise FullReadNeededError("this is the first load")
            changes = self._find_changes(self._table)
        except FullReadNeededError as reason:
            self._record.run.changes_note, self._record.resumes_position = f"all rows, because {reason}", False
            self._prepare_for_all_rows(str(reason))
            return self
        self.is_up_to_date, self._record.resumes_position = changes is None, True
        self._record.run.changes_note = changes or "no row has changed"
        return self

    def _find_changes(self, table: Table) -> str | None:
        """Set `_rows` and say what they are, or return None if there are none. Raises `FullReadNeededError`."""
        raise NotImplementedError

    def _prepare_for_all_rows(self, reason: str) -> None:
        pass

    def _followed(self) -> tuple[Input, Basis]:
        """The source and the last load's basis, if each has a version."""
        if self._source is None or self._source.version is None:
            raise FullReadNeededError("the source's versions can't be read, as those of a view or a masked table can't")
        if self._last is None or str(SOURCE) not in self._last.inputs:
            raise FullReadNeededError("no earlier load has recorded which version it read")
        return self._source, self._last

    def _commits(self, source: Input, last: Basis) -> Sequence[int] | Break:
        assert source.version
        return changing_commits(source.table, source.version, last.inputs[str(SOURCE)])

    def _used_columns(self, source: Input) -> list[str]:
        """The source columns that the contract reads. A change in any other column changes no row of the target."""
        ingestion, names = self._ingestion, [column.name for column in source.table.schema if column.type.is_supported]
        named = {name.lower() for name in (*ingestion.select_columns, *deletion_flag.named_columns(ingestion))}
        used = [name for name in names if named & {name.lower(), storable(name).lower()}]
        return used if ingestion.select_columns and used else names

    def narrow(self, wanted: Wanted) -> Wanted:
        pinned = self._source.rows if self._source and self._source.version else None
        return replace(wanted, in_place_of_source=self._rows or pinned)

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        """A source without versions is read whole each time, which alone is no reason to commit."""
        if self._last and not self._basis.inputs and replace(self._basis, run_id=self._last.run_id) == self._last:
            return checkpoint
        return replace(checkpoint, state=replace(checkpoint.state, refresh_json=self._basis.as_json()))

    def advance_without_reading(self, state: StateRow) -> StateRow:
        """Record the source's newer version. It has the same rows, and stays in the source's log for longer."""
        assert self._last
        return replace(state, refresh_json=replace(self._last, inputs=self._basis.inputs).as_json())
