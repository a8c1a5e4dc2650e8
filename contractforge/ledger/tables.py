"""Reading and appending to the control tables, safely beside other writers. Only the ledger uses this module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, TypeVar

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.errors import (
    ContractForgeError,
    EvidenceError,
    LimitError,
    PrivilegeError,
    SqlError,
    StorageError,
    UsageError,
)
from contractforge.formats import require_readable
from contractforge.ledger.adopted import own_values, values_to_store
from contractforge.ledger.predicates import matching
from contractforge.ledger.rows import (
    CTRL_SCHEMA_VERSION,
    ERASURE_TYPES,
    LATER_COLUMNS,
    ROW_TYPES,
    QuarantineRow,
    Row,
    RunRow,
    StateRow,
    StepRow,
    schema_of,
)
from contractforge.retries import on_conflict
from contractforge.sql.build import Scalar
from contractforge.storage.base import Read, Store, Table, Transaction
from contractforge.storage.named import NamedTable, read_together
from contractforge.storage.properties import by_path

R = TypeVar("R", bound=Row)
NO_STATISTICS = {"delta.dataSkippingNumIndexedCols": "0"}
_VERSION_PROPERTY, _INTERVAL_PROPERTY = "contractforge.ctrl_schema_version", "delta.checkpointInterval"
# Delta's log keeps each file's least and greatest values, which would outlive the rejected rows themselves.
_OWN_PROPERTIES: dict[type[Row], dict[str, str]] = {
    QuarantineRow: {"delta.dataSkippingStatsColumns": "target_table,run_id,quarantined_at_utc"}
}
_WRITTEN_LAST = (StateRow, RunRow, StepRow)
"""Written in this order, because a row in each tells a reader that the rows before it are there."""


def control_table(home: tuple[str, str], suffix: str) -> TableName:
    return TableName(*home, f"ctrl_ingestion_{suffix}")


class ControlTables:
    """The control tables of one catalog and schema. They are only ever appended to."""

    def __init__(self, store: Store, home: tuple[str, str], *, is_remote: bool) -> None:
        self._is_remote = is_remote
        self.store = store
        self.home = ".".join(home)
        self._home = home
        self._all_exist = False
        self._snapshots: dict[type[Row], Table | None] = {}
        self._earlier: dict[type[Row], Table] = {}
        """Snapshots from before a `refresh`. Each is used again if its table proves to be untouched."""
        self._answers: dict[type[Row], dict[Read, list[dict[str, Any]]]] = {}
        self._gathered: list[tuple[type[Row], Read]] | None = None
        self.known_current: set[str] = set()
        """The tables whose schema is known to be this release's. In a catalog, each check would cost a statement."""
        self.appended: list[Sequence[Row]] | None = None
        """The rows that the current step has written, or None outside a step. Only a step caches tables and reads."""

    def name(self, suffix: str) -> TableName:
        return control_table(self._home, suffix)

    def at(self, home: tuple[str, str]) -> ControlTables:
        """The control tables of another schema, as a shadow run needs for the real erasures."""
        return self if home == self._home else ControlTables(self.store, home, is_remote=self._is_remote)

    def refresh(self, *kinds: type[Row]) -> None:
        """The next read of these tables, or of any if none is named, sees all that was committed before it."""
        for kind in kinds or (*ROW_TYPES, *ERASURE_TYPES):
            if (table := self._snapshots.pop(kind, None)) and self.store.capabilities.tables_by_path:
                self._earlier[kind] = table
            self._answers.pop(kind, None)

    def open(self, kind: type[Row]) -> Table | None:
        """The table, if it exists. One that this release could misread is refused."""
        if self.appended is None or kind not in self._snapshots:
            table = self._untouched(kind) or self.store.open(self.name(kind.table))
            if isinstance(table, NamedTable) and kind.table in self.known_current:
                table.assume(schema_of(kind))
            elif table:
                _require_readable(table, kind, self.name(kind.table))
                if table.schema == schema_of(kind):
                    self.known_current.add(kind.table)
            self._snapshots[kind] = table
        return self._snapshots[kind]

    def _untouched(self, kind: type[Row]) -> Table | None:
        table = self._earlier.pop(kind, None)
        return table if table and self.appended is not None and by_path(table).is_untouched() else None

    def open_ahead(self, read: Sequence[type[Row]], written: Sequence[type[Row]] = ()) -> None:
        """Open the tables that a step is about to use, and fetch the files of those that it reads, all at once."""

        def fetch(kind: type[Row]) -> None:
            if (table := self.open(kind)) and kind in read:
                by_path(table).fetch_files()

        if self.appended is not None and self._is_remote:
            self._side_by_side(fetch, [*read, *written, StepRow])

    def _side_by_side(self, action: Callable[[type[Row]], object], kinds: Sequence[type[Row]]) -> None:
        """Run the action for every table, even if one fails. In an object store they run concurrently."""
        with ExitStack() as stack:
            pool = stack.enter_context(ThreadPoolExecutor(len(kinds))) if self._is_remote and kinds else None
            for kind in reversed(kinds):
                stack.callback(pool.submit(action, kind).result if pool else partial(action, kind))

    def _properties(self, kind: type[Row]) -> dict[str, str]:
        # A reader of a folder pays a request for each commit since the checkpoint. A catalog pays for the checkpoint.
        interval = {_INTERVAL_PROPERTY: "5" if self.store.capabilities.tables_by_path else "20"}
        return {_VERSION_PROPERTY: str(CTRL_SCHEMA_VERSION)} | interval | _OWN_PROPERTIES.get(kind, {})

    def _existing(self, kind: type[Row]) -> Table:
        table = self.open(kind) or self.store.create(self.name(kind.table), schema_of(kind), self._properties(kind))
        self._snapshots[kind] = table
        return table

    def _writable(self, kind: type[Row]) -> Table:
        """The table, created if it is missing, and given the columns and properties that it lacks."""
        table, schema = self._existing(kind), schema_of(kind)
        if missing := [column for column in schema if column.name not in table.schema]:
            table.add_columns(missing)
        if not (kind in _OWN_PROPERTIES or self.store.capabilities.tables_by_path):
            return table
        stored, interval = table.properties, self._properties(kind)[_INTERVAL_PROPERTY]
        wanted = {key: value for key, value in _OWN_PROPERTIES.get(kind, {}).items() if key not in stored}
        if stored.get(_INTERVAL_PROPERTY) == "20" != interval:  # as release 0.1.0 set it
            wanted[_INTERVAL_PROPERTY] = interval
        if wanted:
            table.set_properties(wanted)
        return table

    def write(self, kind: type[Row], action: Callable[[Table], object]) -> None:
        self._retried(kind, lambda: action(self._writable(kind)))
        self._answers.pop(kind, None)

    def _retried(self, kind: type[Row], action: Callable[[], object]) -> None:
        def attempt() -> None:
            try:
                action()
            except BaseException:
                self.refresh(kind)
                self._earlier.pop(kind, None)
                self.known_current.discard(kind.table)
                raise

        try:
            on_conflict(attempt)
        except UsageError:
            raise
        except ContractForgeError as error:
            raise EvidenceError(f"{self.name(kind.table)} could not be written: {error}") from None

    def _create_all(self) -> None:
        """Dashboards query tables that may have no row yet, so the first write creates them all, `steps` last."""
        if not self._all_exist and self.open(StepRow) is None:
            for kinds in (ROW_TYPES[:-1], [StepRow]):
                self._side_by_side(lambda kind: self._retried(kind, lambda: self._existing(kind)), kinds)
        self._all_exist = True

    def append(self, rows: Iterable[Row], once: Transaction | None = None) -> None:
        """One commit to each table that the rows belong in."""
        by_kind: dict[type[Row], list[Row]] = {}
        for row in rows:
            by_kind.setdefault(type(row), []).append(row)

        def append_to(kind: type[Row]) -> None:
            self.write(kind, lambda table: table.append_rows(list(map(values_to_store, by_kind[kind])), once))
            if self.appended is not None:
                self.appended.append(by_kind[kind])

        if by_kind:
            self._create_all()
        self._side_by_side(append_to, [kind for kind in by_kind if kind not in _WRITTEN_LAST])
        for kind in filter(by_kind.__contains__, _WRITTEN_LAST):
            append_to(kind)

    def read(self, kind: type[R], *conditions: exp.Expr, limit: int | None = None, **values: Scalar) -> list[R]:
        """The rows that meet the conditions and have those values."""
        return self._read(kind, Read(matching(*conditions, **values), (), limit))

    def newest(self, kind: type[R], by: str, *conditions: exp.Expr, **values: Scalar) -> R | None:
        """Of the rows that `read` would give, the last by these columns, which are separated by spaces."""
        return next(iter(self._read(kind, Read(matching(*conditions, **values), tuple(by.split())))), None)

    def read_ahead(self, ask: Callable[[], object]) -> None:
        """In a catalog, answer all the reads that `ask` makes with one statement, and cache the answers.

        `ask` itself gets no rows. A read that it leaves out still works, and costs a statement of its own.
        """
        if self.appended is None or self.store.capabilities.tables_by_path:
            return
        gathered: list[tuple[type[Row], Read]] = []
        self._gathered = gathered
        try:
            ask()
        finally:
            self._gathered = None
        named: dict[tuple[type[Row], Read], NamedTable] = {}
        for kind, read in gathered:
            if read not in self._answers.get(kind, ()) and isinstance(table := self.open(kind), NamedTable):
                named[kind, read] = table
        with suppress(SqlError, PrivilegeError, LimitError):  # the single reads then name the table that is to blame
            answers = read_together([(table, read) for (_, read), table in named.items()]) if named else []
            for (kind, read), rows in zip(named, answers, strict=True):
                self._answers.setdefault(kind, {})[read] = rows

    def _read(self, kind: type[R], read: Read) -> list[R]:
        where, newest_by, limit = read.where, read.newest_by, read.limit
        if (table := self.open(kind)) is None:
            return []
        existing = table.schema
        if any(name not in existing for name in [*newest_by, *(column.name for column in where.find_all(exp.Column))]):
            return []  # an adopted table that this product has not yet written to
        if self._gathered is not None:
            self._gathered.append((kind, read))
            return []
        if self.appended is None or (rows := self._answers.get(kind, {}).get(read)) is None:
            try:
                rows = table.read_rows(where, newest_by, limit)
            except StorageError:  # the files of a kept snapshot may have been compacted and vacuumed since
                self.refresh(kind)
                rows = (self.open(kind) or table).read_rows(where, newest_by, limit)
            self._answers.setdefault(kind, {})[read] = rows
        # A row that names no bundle may be another tool's, with version numbers of its own.
        for version in {row.get("ctrl_schema_version") for row in rows if row.get("bundle")}:
            require_readable(f"a row of {self.name(kind.table)}", version, CTRL_SCHEMA_VERSION)
        return [kind(**own_values(row, schema_of(kind))) for row in rows]


def _require_readable(table: Table, kind: type[Row], name: TableName) -> None:
    version = table.properties.get(_VERSION_PROPERTY)  # an adopted table has none
    require_readable(f"the control table {name}", version, CTRL_SCHEMA_VERSION)
    existing, later = table.schema, LATER_COLUMNS.get(kind.table, ())
    if version and (lost := [each for each in schema_of(kind).names if each not in existing and each not in later]):
        raise UsageError(
            f"the control table {name} lacks {', '.join(lost)}. If a newer release changed it, "
            "upgrade airflow-provider-contractforge; otherwise put the table back as it was"
        )
