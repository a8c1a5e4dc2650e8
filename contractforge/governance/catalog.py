"""What governance needs from a catalog. Plans are made elsewhere; a catalog reads state and makes changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

from contractforge.contracts.functions import Functions
from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError
from contractforge.governance.access_items import AccessState, Settings
from contractforge.governance.access_plan import Entry
from contractforge.governance.annotation_plan import AnnotationEntry, Labels

Failures = dict[AnnotationEntry, ContractForgeError]


class Catalog(Protocol):
    @property
    def enforces(self) -> bool:
        """Whether filters and masks hold for every reader, this product included."""

    def labels(self, table: TableName) -> Labels | None:
        """None if the table doesn't exist."""

    def annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> Failures:
        """Make all the changes that can be made."""

    def protections(self, table: TableName) -> Settings:
        """The filter and the masks alone."""

    def access(self, table: TableName) -> AccessState: ...

    def has_function(self, name: TableName) -> bool:
        """Of its own, whatever the project defines."""

    def function_entries(self, table: TableName, names: Sequence[TableName], functions: Functions) -> Iterator[Entry]:
        """For each of these that the project defines, what the catalog's copy lacks."""

    def apply(self, table: TableName, changes: Sequence[Entry], functions: Functions) -> None:
        """Make one change, or grant or revoke several privileges of one principal."""
