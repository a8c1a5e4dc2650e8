"""A source's limits, with the defaults that hold where it states none."""

from __future__ import annotations

from contractforge.contracts.sources import Limits
from contractforge.errors import LimitError

DEFAULTS = {
    "max_pages": 100_000,
    "max_page_bytes": 256 * 1024**2,
    "max_total_bytes": 100 * 1024**3,
    "max_bytes": 100 * 1024**3,
}


def require_within(limits: Limits, name: str, amount: int) -> None:
    limit = getattr(limits, name) or DEFAULTS.get(name)
    if limit and amount > limit:
        raise LimitError(f"the source goes past limits.{name} ({limit:,}), so nothing was loaded; raise the limit")
