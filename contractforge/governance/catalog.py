"""What governance needs from a catalog. Plans are made elsewhere; a catalog reads state and makes changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

from sqlglot import exp

from contractforge.contracts.annotations import Annotations
from contractforge.contracts.functions import Functions
from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError
from contractforge.governance.access_items import AccessState, Settings
from contractforge.governance.access_plan import Entry
from contractforge.governance.annotation_plan import AnnotationEntry, Labels
from contractforge.governance.tag_policies import TagPolicies

Failures = dict[AnnotationEntry, ContractForgeError]


class Catalog(Protocol):
    def labels(self, table: TableName) -> Labels | None:
        """None if the table doesn't exist."""

    def annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> Failures:
        """Make all the changes that can be made."""

    def protections(self, table: TableName) -> Settings:
        """The row filter and the column masks, without the grants."""

    def tag_policies(
        self, table: TableName, planned: Annotations | None = None, *, anyone: bool = False
    ) -> TagPolicies:
        """The filters and masks that tags attach for the caller, or for `anyone`: now, or once `planned` is applied."""

    def access(self, table: TableName) -> AccessState: ...

    def has_function(self, name: TableName) -> bool:
        """Whether the catalog itself has the function, whatever the project defines."""

    def function_body(self, name: TableName) -> exp.Expr | None:
        """The body of the catalog's copy of the function, if it is in SQL and the caller may see it."""

    def function_entries(self, table: TableName, names: Sequence[TableName], functions: Functions) -> Iterator[Entry]:
        """A plan entry for each named function that the project defines, comparing the catalog's copy with it."""

    def apply(self, table: TableName, changes: Sequence[Entry], functions: Functions) -> None:
        """Make one change, or grant or revoke several privileges of one principal."""
