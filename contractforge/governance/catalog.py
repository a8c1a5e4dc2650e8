"""What governance needs from a catalog. Plans are made elsewhere; a catalog reads state and makes single changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from contractforge.contracts.functions import Functions
from contractforge.contracts.names import TableName
from contractforge.governance.access_items import AccessState
from contractforge.governance.access_plan import Entry
from contractforge.governance.annotation_plan import AnnotationEntry, Labels


class Catalog(Protocol):
    def labels(self, table: TableName) -> Labels | None:
        """None if the table doesn't exist."""

    def annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> None:
        """Make changes that are either one description, or tags alone."""

    def access(self, table: TableName) -> AccessState: ...

    def apply(self, table: TableName, change: Entry, functions: Functions) -> None:
        """Make one change of access. `functions` are the project's own."""
