"""The names of a bundle's slot and publication."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.storage.locations import shown_path

if TYPE_CHECKING:
    from contractforge.storage.base import Store

PREFIX = "contractforge_"
SLOT_NAME = re.compile(r"[a-z0-9_]{1,63}")
SLOT_NAME_RULE = "a slot's name has at most 63 characters: lower-case letters, digits and underscores"


def default_name(bundle: Bundle, store: Store) -> str:
    """The default name of the slot and the publication. It differs by warehouse, environment, target and bundle."""
    root = getattr(store, "root", "")  # a catalog has no root, and its tables' names are unique
    warehouse = str(root.resolve()) if isinstance(root, Path) else shown_path(root)
    digest = digest_of([warehouse, bundle.environment.name, bundle.target.parts, bundle.stem])
    return f"{PREFIX}{re.sub(r'[^a-z0-9]+', '_', bundle.target.table.lower())[:36]}_{digest[:12]}"


def is_default_name(name: str) -> bool:
    """A load creates no publication under any other name."""
    return bool(re.fullmatch(rf"{PREFIX}[a-z0-9_]*_[0-9a-f]{{12}}", name))


def names_in_use(
    slot: str | None, publication: str | None, position: Mapping[str, Any] | None, default: str
) -> tuple[str, str]:
    """The contract's names, else the last load's, else the default. A new slot doesn't inherit the publication."""
    last = position or {}
    slot = slot or str(last.get("slot") or default)
    return slot, publication or str((last.get("slot") == slot and last.get("publication")) or default)
