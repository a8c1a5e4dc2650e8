"""Which columns a keyed mode compares to tell whether a row has changed."""

from __future__ import annotations

from collections.abc import Sequence

from contractforge.contracts.ingestion import Ingestion
from contractforge.ingestion.volatility import volatile_columns


def compared_columns(ingestion: Ingestion, supplied: Sequence[str]) -> list[str]:
    """The columns in which a difference makes a row a changed row."""
    hashed = bool(ingestion.mode.added_columns)
    left_out = {name.lower() for name in ingestion.hash_exclude_columns} if hashed else set()
    if listed := ingestion.listed_compared:
        spelled = {name.lower(): name for name in supplied}
        return [spelled.get(name.lower(), name) for name in listed if name.lower() not in left_out]
    left_out |= {name.lower() for name in (*ingestion.keys, *ingestion.version_columns)} | (
        volatile_columns(ingestion) if hashed else set()
    )
    return [name for name in supplied if name.lower() not in left_out]


def describe_comparison(ingestion: Ingestion) -> dict[str, object]:
    """For a keyed mode, which columns identify a row and which are compared."""
    if not ingestion.keys:
        return {}
    compared: object = compared_columns(ingestion, list(ingestion.columns))
    if not ingestion.columns and not ingestion.listed_compared:
        candidates = [
            *ingestion.keys,
            *ingestion.version_columns,
            *ingestion.hash_exclude_columns,
            *sorted(volatile_columns(ingestion)),
        ]
        compared = {"all_except": [name for name in candidates if name not in compared_columns(ingestion, candidates)]}
    return {"identity_columns": list(ingestion.keys), "compared_columns": compared}
