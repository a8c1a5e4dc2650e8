"""The `refresh` block of an ingestion contract."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from contractforge.contracts.fields import ByColumn, Model, RowExpression
from contractforge.contracts.names import DottedName


class Refresh(Model):
    """Compute only the slices in which a row of one table has changed."""

    changed_in: DottedName
    by: Annotated[ByColumn[RowExpression], Field(min_length=1)]
