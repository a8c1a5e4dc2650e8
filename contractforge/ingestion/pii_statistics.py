"""Keeping the least and greatest values of PII columns out of Delta's log."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import retired_names
from contractforge.sql.types import Schema
from contractforge.storage import statistics
from contractforge.storage.statistics import COLUMNS_PROPERTY, COUNT_PROPERTY

PII_PROPERTY = "contractforge.piiColumns"
"""Every column that a bundle has declared PII. Where it is set, loads maintain the list of indexed columns."""
STALE_PROPERTY = "contractforge.hasPiiStatistics"
"""True while files that were written before a column was declared PII are in use."""


def pii_columns(bundle: Bundle, stored: Mapping[str, str]) -> set[str]:
    """Lower-case names. `stored` are the table's properties. A PII field makes its whole column PII.

    A renamed column is PII under both names or under neither.
    """
    columns = bundle.annotations.columns if bundle.annotations else {}
    declared = [
        name.lower()
        for name, column in columns.items()
        if (column.pii and column.pii.enabled) or column.tags.get("pii", "false").lower() != "false"
    ]
    pii = {*declared, *(name.split(".")[0] for name in declared), *json.loads(stored.get(PII_PROPERTY) or "[]")}
    pairs = [{old, new.lower()} for old, new in retired_names(bundle.ingestion).items() if new]
    return pii.union(*(names for names in pairs if names & pii))


def statistics_properties(
    bundle: Bundle, schema: Schema, partitions: Sequence[str], stored: Mapping[str, str], listed: Mapping[str, str]
) -> dict[str, str]:
    """The properties that give statistics to every column but the PII ones. `listed` are the contract's own."""
    if not (pii := pii_columns(bundle, stored)):
        return {}
    settings = {**stored, **listed}
    wanted = {}
    if COLUMNS_PROPERTY not in listed and (COLUMNS_PROPERTY not in stored or stored.get(PII_PROPERTY)):
        if settings.pop(COLUMNS_PROPERTY, None) == "" and COUNT_PROPERTY not in listed:
            # The count is 0 only because no column was left to list.
            settings[COUNT_PROPERTY] = wanted[COUNT_PROPERTY] = str(statistics.DEFAULT_COUNT)
        wanted[PII_PROPERTY] = json.dumps(sorted(pii))
    extension = bundle.ingestion.extensions.databricks
    ordered_by = statistics.indexing((name,) for name in (*extension.cluster_columns, *extension.zorder_columns))
    paths = statistics.indexed(schema, settings, partitions) + statistics.indexed(schema, ordered_by, partitions)
    return wanted | statistics.indexing(path for path in paths if path[0].lower() not in pii)


def has_pii_statistics(bundle: Bundle, schema: Schema, partitions: Sequence[str], stored: Mapping[str, str]) -> bool:
    """Whether files that were written under the `stored` properties have statistics of a PII column."""
    pii = pii_columns(bundle, stored)
    return any(path[0].lower() in pii for path in statistics.indexed(schema, stored, partitions))
