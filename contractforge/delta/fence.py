"""The fence: a table property that records a purge. Committing it makes every concurrent write start again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from secrets import token_hex

PROPERTY = "contractforge.purge"


@dataclass(frozen=True)
class Fence:
    purged_version: int
    """Data of this version and earlier versions is removed, unless a later version uses it."""
    hides_partitions: bool
    token: str = field(default_factory=lambda: token_hex(8))

    def again(self, version: int) -> Fence:
        """A new fence for the same purge, capped at `version`: a clone copies properties, but has its own versions."""
        return Fence(min(self.purged_version, version), self.hides_partitions)

    def has_the_purge_of(self, earlier: Fence | None) -> bool:
        return earlier is not None and earlier.purged_version == self.purged_version

    def as_property(self) -> dict[str, str]:
        return {PROPERTY: json.dumps(asdict(self))}


def fence_in(properties: Mapping[str, str]) -> Fence | None:
    return Fence(**json.loads(text)) if (text := properties.get(PROPERTY)) else None
