"""The table property that an erasure sets. It shows later that the erasure's record, or its work, has been lost."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from contractforge.formats import require_readable

PROPERTY = "contractforge.erasure"
_FORMAT = 1


@dataclass(frozen=True)
class Stamp:
    erasure_id: str
    """The latest recorded erasure when the property was set."""
    subjects: tuple[str, ...]
    at: datetime

    def as_property(self) -> dict[str, str]:
        fields = {"erasure_id": self.erasure_id, "subjects": self.subjects, "at": self.at.isoformat()}
        return {PROPERTY: json.dumps({"format": _FORMAT, **fields})}


def stamp_in(properties: Mapping[str, str]) -> Stamp | None:
    if not (text := properties.get(PROPERTY)):
        return None
    found = json.loads(text)
    require_readable(f"the property {PROPERTY}", found["format"], _FORMAT)
    return Stamp(found["erasure_id"], tuple(found["subjects"]), datetime.fromisoformat(found["at"]))
