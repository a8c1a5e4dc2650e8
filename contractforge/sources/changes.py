"""What a source that reads a log of changes is asked for, and the columns that it adds to each row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from contractforge.sql.types import BIGINT, STRING, TIMESTAMP, Column, Schema

if TYPE_CHECKING:
    from contractforge.engines.base import Relation

CHANGE = "__change"
"""A `ChangeKind`."""
POSITION = "__change_position"
"""The transaction's place in the log. A history keeps one version of a key for each position."""
STEP = "__change_step"
"""The change's place in its transaction, from 0. All rows of a snapshot have 0."""
CHANGED_AT = "__changed_at"
COLUMNS = Schema(
    (Column(CHANGE, STRING), Column(POSITION, BIGINT), Column(STEP, BIGINT), Column(CHANGED_AT, TIMESTAMP))
)
SNAPSHOT_NOTES = ("a snapshot", "a new snapshot")
"""The `changes_note` of a load that read all of the source's rows starts with one of these."""


class ChangeKind(StrEnum):
    SNAPSHOT = "snapshot"
    INSERT = "insert"
    UPDATE = "update"
    """The row has all its new values. A change of key is a deletion and then an insert."""
    DELETE = "delete"
    """The row needs only the key columns."""
    TRUNCATE = "truncate"
    """One row, with null in the table's own columns."""


@dataclass(frozen=True)
class Snapshot:
    """The rows of kind `SNAPSHOT` are all the source's rows at this position, so any other key has been deleted."""

    position: int
    taken_at: datetime


@dataclass(frozen=True)
class ChangesWanted:
    key_columns: Sequence[str] = ()
    """In a keyed mode, the lower-case names of the source's key columns. `shape` may compute some of them."""
    stored_rows: Callable[[], Relation | None] = lambda: None
    """The table's current rows under the source's names: the key, and the columns loaded unchanged from the source.

    None if the rows may be out of date. A null may also mean that the column was not loaded when the row was.
    """
    note_held_log: Callable[[int], None] = lambda size: None
    """Records how many bytes of log the server retains for this bundle, even if the load then fails."""
    has_column: Callable[[str], bool] = lambda name: False
    """In a keyed mode, whether the table already has the source's column of that name."""
    position_before_a_rename: Callable[[], Mapping[str, Any] | None] = lambda: None
    """In a keyed mode, the position that was stored under the bundle's former name."""
