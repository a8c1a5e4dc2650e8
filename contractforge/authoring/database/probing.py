"""Facts that are found by querying a table's rows. No row value is written to a file or a message."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from contractforge.authoring.database.catalogs.base import Catalog
from contractforge.authoring.database.catalogs.misfits import Misfit
from contractforge.authoring.database.tables import ForeignKey, SourceTable
from contractforge.errors import DataError, SourceRefusedError
from contractforge.governance.likely_pii import is_email

_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Probed:
    misfits: Mapping[str, Misfit] = field(default_factory=dict)
    """Column name to the values that its default type can't hold."""
    with_emails: frozenset[str] = frozenset()
    inexact_references: frozenset[ForeignKey] = frozenset()
    """Foreign keys with rows that match only under the database's collation."""


def probe(catalog: Catalog, table: SourceTable) -> Probed:
    misfits = catalog.misfits(table)
    inexact = frozenset(key for key in table.foreign_keys if _matches_only_by_collation(catalog, table, key))
    return Probed(misfits, _with_emails(catalog, table, misfits), inexact)


def _with_emails(catalog: Catalog, table: SourceTable, misfits: Mapping[str, Misfit]) -> frozenset[str]:
    names = [column.name for column in table.columns if column.is_free_text and column.name not in misfits]
    rows = catalog.first_rows(table.name, names, _SAMPLE_ROWS) if names else []
    return frozenset(
        name
        for row in rows
        for name, value in zip(names, row, strict=True)
        if isinstance(value, str) and is_email(value)
    )


def _matches_only_by_collation(catalog: Catalog, table: SourceTable, key: ForeignKey) -> bool:
    quoted = catalog.database.quoted
    pairs = [(f"c.{quoted(own)}", f"p.{quoted(other)}") for own, other in zip(key.columns, key.to, strict=True)]
    texts = {column.name for column in table.columns if column.is_free_text}
    differences = [
        f"{catalog.exact_text(own)} <> {catalog.exact_text(other)}"
        for name, (own, other) in zip(key.columns, pairs, strict=True)
        if name in texts and catalog.exact_text(own)
    ]
    if not differences:
        return False
    # In SQLite, the collation of the left side decides, and a foreign key goes by the parent's.
    same = " AND ".join(f"{other} = {own}" for own, other in pairs)
    joined = f"{catalog.quoted(table.name)} AS c JOIN {catalog.quoted(key.table)} AS p ON {same}"
    try:
        return bool(catalog.database.rows(f"SELECT 1 AS found FROM {joined} WHERE {' OR '.join(differences)} LIMIT 1"))
    except (SourceRefusedError, DataError):  # a parent that can't be read gets no bundle, and so no reference
        return False
