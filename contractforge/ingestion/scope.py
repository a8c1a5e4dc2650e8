"""What a load covers, beyond the slices and keys that its rows name."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import exp

from contractforge.engines.base import Relation
from contractforge.sql.ranges import Range


@dataclass(frozen=True)
class Scope:
    window: Range | None = None
    """The window that is loaded, in the table's column and type. Without `replace_by`, it is the one slice."""
    slices: Relation | None = None
    """Values of the `replace_by` columns. These slices are replaced too, and emptied if the batch lacks them."""
    keeps: exp.Expr | None = None
    """Matches the stored rows that stay in a replaced slice. Matching quarantined rows don't become obsolete."""
    outdated: exp.Expr | None = None
    """Matches the stored rows that go in spite of `keeps`: they stayed only because their correction was quarantined.
    """
    shared: exp.Expr | None = None
    """Matches the slices in which `keeps` may spare quarantined rows.

    They are replaced even if every new row is rejected, since a replay into a kept slice would remove the rows that
    other replays have added.
    """
    released_runs: Collection[str] = ()
    """Runs whose KEPT_SLICE records this load cancels for its slices. A replay then no longer replaces the slice."""
    is_everything: bool = False
    """The batch has every slice, so the table's other slices are emptied."""
    source_keys: Relation | None = None
    """Every key that the source has, or all of the `changed_keys` that it has. The others are removed."""
    changed_keys: Relation | None = None
    """For a source of changes, the distinct keys that changed. The load says nothing about other keys."""
    mirrors: bool = False
    """The batch has all of the source's rows for its keys, so no stored row is later or has to be kept.

    With `changed_keys`, only such loads and their replays have written to the table since all keys were compared.
    """
    keys_since: str | None = None
    """An API was asked only for the keys from this watermark on, so it says nothing of earlier rows."""
    returned_keys: Relation | None = None
    """The source's keys that an earlier load removed as absent."""
    lacks_keys: bool = False
    """A bad row's key can't be read, so no key counts as absent from the source."""
