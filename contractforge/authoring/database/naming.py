"""Names in the warehouse for a database's tables and columns."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from contractforge.authoring.database.tables import SourceName
from contractforge.contracts.ingestion import RESERVED_COLUMNS
from contractforge.ingestion.columns import INTERNAL_PREFIX, storable
from contractforge.unique_names import claim_name

_LONGEST_NAME_BYTES = 120


def cleaned(name: str, fallback: str) -> str:
    words = re.sub(r"\W+", "_", unicodedata.normalize("NFC", name).lower()).strip("_")
    return words.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore") or fallback


def table_names(tables: Iterable[SourceName], default_schema: str, taken: Iterable[str]) -> dict[SourceName, str]:
    """A unique warehouse name for each table. In a collision, the default schema wins, then an unchanged name."""
    wanted = {name: cleaned(name.table, "table") for name in tables}
    others, used, names = set(taken), set(taken), {}

    def is_elsewhere(name: SourceName) -> bool:
        return name.schema not in ("", default_schema)

    ordered = sorted(wanted, key=lambda name: (is_elsewhere(name), wanted[name] != name.table, name))
    schemas_wanting = Counter(text for _, text in {(name.schema, wanted[name]) for name in wanted})
    for name in ordered:
        is_shared = schemas_wanting[wanted[name]] > 1
        if wanted[name] not in used and not (is_shared and is_elsewhere(name)):
            names[name] = claim_name(wanted[name], used)
    for name in (name for name in ordered if name not in names):
        is_prefixed = is_elsewhere(name) or (wanted[name] in others and name.schema)
        names[name] = claim_name(cleaned(f"{name.schema}_{wanted[name]}", "") if is_prefixed else wanted[name], used)
    return names


def column_names(names: Sequence[str]) -> dict[str, str]:
    """Source column name to warehouse column name. Only a name that the warehouse can't store is changed."""
    taken, stored = set(RESERVED_COLUMNS), {}
    for name in sorted(names, key=lambda name: name != name.lower()):
        is_allowed = storable(name) == name and name.isprintable() and not name.lower().startswith(INTERNAL_PREFIX)
        if is_allowed and name.lower() not in taken:
            stored[name] = claim_name(name, taken)
    for name in (name for name in names if name not in stored):
        stored[name] = claim_name(cleaned(name, "column"), taken)
    return {name: stored[name] for name in names}
