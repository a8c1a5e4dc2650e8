"""Keys of the format that load and resolve, but that this release can't run. Each is refused by name."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding
from contractforge.contracts.sources import Family
from contractforge.sources.files import READABLE_FORMATS


def unsupported(bundle: Bundle) -> Iterator[Finding]:
    ingestion, source = bundle.ingestion, bundle.ingestion.source
    if source.family not in (Family.SQL, Family.TABLE, Family.FRAME) and source.kind not in READABLE_FORMATS:
        yield ["source", "connector" if source.connector else "type"], f"{source.kind} sources are not supported yet"
    given = {
        ("shape",): ingestion.shape,
        ("schemas",): ingestion.schemas,
        ("transform", "shape"): ingestion.transform.shape,
        ("consumers",): bundle.consumers,
    }
    yield from ((path, "not supported yet") for path, value in given.items() if value)
