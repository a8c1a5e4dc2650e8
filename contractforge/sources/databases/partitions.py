"""Where a partitioned read splits its column's range."""

from __future__ import annotations

import re
from datetime import datetime
from decimal import Decimal

from contractforge.contracts.sources import Read
from contractforge.errors import UsageError


def split_points(read: Read) -> list[str]:
    """In ascending order, and in the form of the bounds: whole numbers, dates or times."""
    bounds, count = (str(read.lower_bound), str(read.upper_bound)), read.num_partitions or 1
    try:
        if all(re.fullmatch(r"-?\d+(\.\d+)?", bound) for bound in bounds):
            low, high = (int(Decimal(bound)) for bound in bounds)
            in_order, points = low <= high, [str(low + (high - low) * at // count) for at in range(1, count)]
        else:
            first, last = map(datetime.fromisoformat, bounds)
            moments = [(first + (last - first) * at / count).replace(microsecond=0) for at in range(1, count)]
            in_order, points = first <= last, [str(m.date() if len(bounds[0]) <= 10 else m) for m in moments]
    except (ValueError, TypeError):
        raise UsageError(
            "source.read: lower_bound and upper_bound must both be numbers, or ISO dates or times"
        ) from None
    if not in_order:
        raise UsageError("source.read: lower_bound is above upper_bound")
    return list(dict.fromkeys(points))
