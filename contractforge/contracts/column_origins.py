"""Tracing source columns to the table: their mapped names, and whether a transform changes their values."""

from __future__ import annotations

from collections.abc import Iterable

from contractforge.contracts.ingestion import Ingestion


def altered_columns(ingestion: Ingestion) -> set[str]:
    """Lower-case names of the columns that the shape or a transform creates or changes."""
    transform, shaped = ingestion.transform, ingestion.reshaping[1].made if ingestion.reshaping else []
    changed = (*shaped, *transform.cast, *transform.standardize, *transform.derive, *transform.composite_keys)
    return set(map(str.lower, changed))


def mapped_name(ingestion: Ingestion, name: str) -> str:
    """A source's column under the name that `column_mapping` gives it."""
    return next((new for old, new in ingestion.column_mapping.items() if old.lower() == name.lower()), name)


def selected(ingestion: Ingestion, names: Iterable[str]) -> dict[str, str]:
    """Name in the source to mapped name, for each of these columns that `select_columns` keeps."""
    listed = set(map(str.lower, ingestion.select_columns))
    return {name: mapped_name(ingestion, name) for name in names if not listed or name.lower() in listed}


def unaltered(ingestion: Ingestion, names: Iterable[str]) -> dict[str, str]:
    """The `selected` columns that no transform changes."""
    altered = altered_columns(ingestion)
    return {old: new for old, new in selected(ingestion, names).items() if new.lower() not in altered}
