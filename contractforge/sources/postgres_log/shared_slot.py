"""Refusing a slot that another bundle names, before a first load moves it past that bundle's changes."""

from __future__ import annotations

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.contracts.sources import Source
from contractforge.errors import UsageError


def require_own_slot(bundle: Bundle, slot: str) -> None:
    if not bundle.project:
        return
    loader = Loader(bundle.root)
    entries = map(loader.entry, loader.project.bundle_files)
    slots = {entry.stem: _written_slot(entry.facts.ingestion.source) for entry in entries if entry.facts}
    own = slots.pop(bundle.stem, None)
    if own and (other := next((stem for stem, each in slots.items() if each == own), None)):
        raise UsageError(
            f"source.slot: {other} names the slot {slot} too, and each bundle would take the other's changes; "
            "give this one another name, or remove the key"
        )


def _written_slot(source: Source) -> tuple[object, ...] | None:
    slot = getattr(source, "slot", None)
    return (slot, source.address.partition("?")[0], getattr(source, "conn_id", None)) if slot else None
