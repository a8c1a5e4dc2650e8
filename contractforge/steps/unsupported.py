"""Keys of the format that load and resolve, but that this release can't run. Each is refused by name."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding


def unsupported(bundle: Bundle) -> Iterator[Finding]:
    if bundle.consumers:
        yield ["consumers"], "not supported yet"
