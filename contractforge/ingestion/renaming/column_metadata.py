"""Updates the table properties that name columns (tags, PII, statistics) around a rename or a drop."""

from __future__ import annotations

import json

from contractforge.contracts.bundle import Bundle
from contractforge.errors import ConflictError, ContractForgeError
from contractforge.ingestion.pii_statistics import PII_PROPERTY, pii_columns
from contractforge.ingestion.table_properties import changed_properties, changed_statistics, listed_properties
from contractforge.retries import on_conflict
from contractforge.sql.types import Schema
from contractforge.storage import statistics, tags
from contractforge.storage.altered import Origins, followed
from contractforge.storage.base import Store, Table, TableInfo
from contractforge.storage.statistics import COLUMNS_PROPERTY, COUNT_PROPERTY


def _renamed_pii(bundle: Bundle, info: TableInfo, origins: Origins) -> set[str]:
    pii = pii_columns(bundle, info.properties)
    return {new.lower() for new, old in origins.items() if old.lower() in pii}


def prepare_properties(bundle: Bundle, table: Table, after: Schema, origins: Origins) -> bool:
    """Call before the commit. Returns whether any property changed.

    The list of columns with statistics must be valid for both schemas, and must omit PII under its old and new names.
    """
    info, before = table.info, table.version
    stored, personal = info.properties, _renamed_pii(bundle, info, origins)
    dropped = [name for name in info.schema.names if name not in after and name not in origins.values()]
    wanted = tags.about_to_move(info, after, origins, dropped)
    if personal or COLUMNS_PROPERTY in stored:
        unlisted = {*map(str.lower, [*origins.values(), *dropped]), *personal, *pii_columns(bundle, stored)}
        paths = statistics.indexed(info.schema, stored, info.partition_columns)
        wanted |= statistics.indexing(path for path in paths if path[0].lower() not in unlisted)
    if personal and (PII_PROPERTY in stored or COLUMNS_PROPERTY not in stored):
        wanted[PII_PROPERTY] = json.dumps(sorted(pii_columns(bundle, stored) | personal))
    if changed := {key: value for key, value in wanted.items() if stored.get(key) != value}:
        table.set_properties(changed)
        if before is not None and table.version != before + 1:
            raise ConflictError(f"another writer changed {bundle.target} first")
    return bool(changed)


def settle_properties(bundle: Bundle, store: Store, before: TableInfo, origins: Origins) -> list[str]:
    """Call after the commit. A failure is returned as a warning, since the load itself is done."""

    def settle() -> None:
        if table := store.open(bundle.target):
            info = table.info
            if changed := tags.once_moved(info) | _statistics_again(bundle, before, info, origins):
                table.set_properties(changed)

    try:
        on_conflict(settle)
    except ContractForgeError as error:
        return [f"the columns were changed, but their statistics were not turned on again: {error}"]
    return []


def _statistics_again(bundle: Bundle, before: TableInfo, info: TableInfo, origins: Origins) -> dict[str, str]:
    if COLUMNS_PROPERTY in listed_properties(bundle):
        return {key: text for key, text in changed_properties(bundle, info).items() if key == COLUMNS_PROPERTY}
    if PII_PROPERTY in info.properties or COLUMNS_PROPERTY not in before.properties:
        return changed_statistics(bundle, info)
    hidden = pii_columns(bundle, info.properties) | _renamed_pii(bundle, before, origins)
    listed = statistics.indexed(before.schema, before.properties, before.partition_columns)
    paths = [(*followed(path[:1], origins), *path[1:]) for path in listed]
    wanted = statistics.indexing(path for path in paths if path[0] in info.schema and path[0].lower() not in hidden)
    return {key: text for key, text in wanted.items() if key != COUNT_PROPERTY and info.properties.get(key) != text}
