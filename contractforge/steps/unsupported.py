"""Keys of the format that load and resolve, but that this release can't run. Each is refused by name."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Mode
from contractforge.contracts.sources import Family
from contractforge.sources.reading import READABLE_FORMATS


def unsupported(bundle: Bundle) -> Iterator[Finding]:
    ingestion, source = bundle.ingestion, bundle.ingestion.source
    if source.family not in (Family.SQL, Family.TABLE, Family.FRAME) and source.kind not in READABLE_FORMATS:
        yield ["source", "connector" if source.connector else "type"], f"{source.kind} sources are not supported yet"
    if ingestion.mode in (Mode.HISTORICAL, Mode.SNAPSHOT):
        yield ["mode"], f"{ingestion.mode} is not supported yet"
    later = (
        "shape",
        "schemas",
        "watermark_columns",
        "idempotency_key",
        "dry_run",
        "retry_attempts",
        "retry_backoff_seconds",
    )
    given: dict[tuple[str, ...], object] = {(key,): getattr(ingestion, key) for key in later}
    given["transform", "shape"] = ingestion.transform.shape
    given["consumers",] = bundle.consumers
    extension = ingestion.extensions.databricks
    given |= {("extensions", "databricks", key): getattr(extension, key) for key in type(extension).model_fields}
    yield from ((path, "not supported yet") for path, value in given.items() if value)
