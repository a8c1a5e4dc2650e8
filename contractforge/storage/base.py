"""What the product needs from a place that holds Delta tables. Nothing here assumes a path."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol, runtime_checkable

from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.formats import require_readable
from contractforge.sql.types import Column, Schema
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.locations import Location

LOADS_APP_ID = "contractforge"
INCARNATION_PROPERTY = "contractforge.incarnation"
TYPE_WIDENING_PROPERTY = "delta.enableTypeWidening"
_MARKER_FORMAT = 1
_ROW_PRESERVING_OPERATIONS = {
    *("SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "UPDATE FIELD METADATA", "UPDATE TABLE METADATA", "CHANGE COLUMN"),
    *("OPTIMIZE", "REORG", "VACUUM START", "VACUUM END"),
}


@dataclass(frozen=True)
class Transaction:
    """A Delta application transaction: of all writes with one app id and version, at most one lands."""

    app_id: str
    version: int
    note: str | None = None


@dataclass(frozen=True)
class Marker:
    """A commit marker: the record of a load in its table's log. `sequence` numbers the loads of one table."""

    sequence: int
    intent_id: str | None = None
    """None where the log no longer holds the commit itself."""
    table_version: int | None = None
    is_exact: bool = True
    """False where the log has expired, and `sequence` is only the oldest version that it still holds."""
    evidence: str | None = None
    """The schema of the control tables that record the load. Release 0.1.0 wrote neither this nor `bundle`."""
    bundle: str | None = None

    def transaction(self, run_id: str) -> Transaction:
        note = {
            "contractforge": _MARKER_FORMAT,
            "sequence": self.sequence,
            "intent_id": self.intent_id,
            "run_id": run_id,
        }
        return Transaction(
            LOADS_APP_ID, self.sequence, json.dumps(note | {"evidence": self.evidence, "bundle": self.bundle})
        )


def newest_marker(
    history: Iterable[Mapping[str, Any]], wanted: Callable[[Marker], bool] = lambda marker: True
) -> Marker:
    """The first wanted marker in a history that runs from new to old."""
    oldest = 0
    for commit in history:
        oldest = commit["version"]
        if str(commit.get("userMetadata")).startswith('{"contractforge":'):
            note = json.loads(commit["userMetadata"])
            require_readable(
                f"the commit marker in version {oldest} of the table", note["contractforge"], _MARKER_FORMAT
            )
            marker = Marker(note["sequence"], note["intent_id"], oldest, True, note.get("evidence"), note.get("bundle"))
            if wanted(marker):
                return marker
    return Marker(oldest, is_exact=not oldest)


def numbered_up_to(at_most: int | None) -> Callable[[Marker], bool]:
    return lambda marker: at_most is None or marker.sequence <= at_most


def only_keep_rows(history: Iterable[Mapping[str, Any]], commits: int) -> bool:
    """Whether the history still has the latest `commits` commits, and none of them changed a row."""
    operations = [commit.get("operation") for commit in islice(history, max(commits, 0))]
    return len(operations) == commits and _ROW_PRESERVING_OPERATIONS.issuperset(operations)


def other_writers_commit(history: Iterable[Mapping[str, Any]]) -> tuple[int, Any] | None:
    """The version and time of the last commit that may have changed a row. None if a load made that commit."""
    last = next((commit for commit in history if commit.get("operation") not in _ROW_PRESERVING_OPERATIONS), None)
    return None if last is None or newest_marker([last]).intent_id else (last["version"], last.get("timestamp"))


@dataclass(frozen=True)
class Read:
    """The arguments of `Table.read_rows`."""

    where: exp.Expr
    newest_by: tuple[str, ...] = ()
    limit: int | None = None


@dataclass(frozen=True)
class TableInfo:
    name: TableName
    delta_id: str
    schema: Schema
    description: str | None
    comments: Mapping[str, str]
    properties: Mapping[str, str]
    partition_columns: tuple[str, ...]
    cluster_columns: tuple[str, ...] = ()
    features: frozenset[str] = frozenset()
    """The table features that a writer must support."""
    reader_features: frozenset[str] = frozenset()
    """The features that a reader must support too. This and the next field are set only in a folder warehouse."""
    always_generates_an_identity: bool = False

    @property
    def incarnation(self) -> str:
        """An id that changes only when the table is dropped and created again. Some writers change Delta's own id."""
        return self.properties.get(INCARNATION_PROPERTY, self.delta_id)


class Table(Protocol):
    """One version of a table. A write through it conflicts with what others have committed since."""

    @property
    def info(self) -> TableInfo: ...

    @property
    def schema(self) -> Schema:
        """Cheaper than `info`, and a view has one too."""

    @property
    def properties(self) -> Mapping[str, str]:
        """Cheaper than `info`."""

    @property
    def version(self) -> int | None:
        """None where the history can't be read, as under a filter or mask in Unity Catalog."""

    @property
    def location(self) -> Location | None:
        """The table's path. None for a table that a catalog knows by name."""

    def history(self) -> Iterator[Mapping[str, Any]]:
        """The commits up to this version that the log still holds, from new to old."""

    def marker(self, at_most: int | None = None) -> Marker: ...

    def has_the_rows_of(self, version: int) -> bool:
        """Whether it is certain that no commit after `version` has changed a row."""

    def as_of(self, version: int) -> Table: ...

    def delete_rows(self, where: exp.Expr) -> int: ...

    def vacuum(self, hours: int | None) -> int | None:
        """Remove unused files. Returns how many, if that is known."""

    def add_columns(self, columns: Sequence[Column]) -> None:
        """A column that the table already has gains the struct fields that it lacks."""

    def set_description(self, column: str | None, text: str) -> None: ...

    def set_properties(self, properties: Mapping[str, str]) -> None: ...

    def append_rows(self, rows: Sequence[Mapping[str, Any]], once: Transaction | None = None) -> None: ...

    def read_rows(
        self, where: exp.Expr, newest_by: Sequence[str] = (), limit: int | None = None
    ) -> list[dict[str, Any]]:
        """The matching rows or, with `newest_by`, the one that sorts last by those columns."""


@dataclass(frozen=True)
class Deferred:
    """Another environment's table, which is read in place of one that this environment lacks."""

    name: TableName
    folder: Location | None = None
    """That environment's warehouse, unless a catalog knows its tables by name."""


class Store(Protocol):
    deferred: dict[TableName, Deferred]
    """`open` gives these tables in place of the missing ones. They are never a load's target."""

    @property
    def capabilities(self) -> Capabilities: ...

    def open(self, name: TableName) -> Table | None: ...

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> Table:
        """Create the table empty. If another writer creates it first, return that writer's table."""

    def drop(self, name: TableName) -> None: ...


@runtime_checkable
class StoreWithViews(Protocol):
    """A store that shares its session with the engine, and so knows the engine's relations by name."""

    def create_from_view(self, name: TableName, view: str, properties: Mapping[str, str]) -> None:
        """Create a table with its rows, in one statement. No other writer may use that name."""


@runtime_checkable
class StoreWithFolders(Protocol):
    """A catalog whose tables may be on this machine's disk."""

    def open_by_path(self, name: TableName) -> Table | None:
        """None unless the table is on this machine's disk and delta-rs can alter it."""


@runtime_checkable
class ListingStore(Protocol):
    """A store that can list its schemas and tables. Every process that can load has such a store."""

    def schemas(self, catalog: str, holding: Collection[str]) -> list[str]:
        """The catalog's schemas: at least every schema that has a table named in `holding`."""

    def tables(self, catalog: str, schema: str) -> list[str]:
        """The schema's tables, including any whose drop was interrupted."""
