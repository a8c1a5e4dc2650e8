"""A hint for column errors that come from a change in the source, and not from a mistake in the contract."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from contractforge.contracts.bundle import Bundle
from contractforge.errors import ContractError, Problem

if TYPE_CHECKING:
    from contractforge.ledger.ledger import Ledger

LIKELY_CAUSE = "the contract is as it was at the last successful load, so the likely cause is a change in its source"
_REMEDY = "to keep a renamed column's stored values, give it renamed_from under columns; to drop one, use drop_columns"
_ABOUT_A_COLUMN = re.compile(r"has no (such column|column ')|the rows also have")


def name_the_source(error: Exception, bundle: Bundle, ledger: Ledger) -> None:
    """Add the hint to an error about columns, if the same contract has loaded successfully before."""
    if not (isinstance(error, ContractError) and any(_ABOUT_A_COLUMN.search(each.message) for each in error.problems)):
        return
    if (last := ledger.last_load(bundle)) and last.contract_digest == bundle.digest:
        source = last.source_path or last.source_table or last.source_connector
        error.problems = (*error.problems, Problem(f"{LIKELY_CAUSE}, {source}"))
        if any("has no" in each.message for each in error.problems):
            error.problems = (*error.problems, Problem(_REMEDY))
