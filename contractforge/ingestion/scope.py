"""What a load covers, beyond the slices and keys that its rows name."""

from __future__ import annotations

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
    """The condition on the stored rows that stay in a replaced slice. Such quarantined rows don't become obsolete."""
    is_everything: bool = False
    """The batch has every slice, so the table's other slices are emptied."""
    source_keys: Relation | None = None
    """With `detect_deletes`, every key that the source has. The table's other keys are removed."""
    returned_keys: Relation | None = None
    """The source's keys that an earlier load removed as absent."""
