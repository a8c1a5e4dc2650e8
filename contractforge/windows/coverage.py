"""What a table holds of its contract's windows. It is stored as spans, so it outlasts a change of `every`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from zoneinfo import ZoneInfo

from contractforge.errors import DataError
from contractforge.formats import require_readable
from contractforge.windows.spans import Spans, Window, instant, wall_clock

FORMAT = 1


@dataclass(frozen=True)
class Coverage:
    loaded: Spans = field(default_factory=Spans)
    owed: Spans = field(default_factory=Spans)
    """The spans that a full refresh has removed and not yet loaded again.

    The next run loads them, whatever its time.
    """
    column: str | None = None
    clock_zone: str | None = None
    """If the column holds dates or times without a zone, the zone in which they were read."""

    @classmethod
    def parse(cls, windows_json: str | None, zone: ZoneInfo) -> Coverage:
        """After a change of time zone, the loaded dates stay the same dates."""
        if not windows_json:
            return cls()
        try:
            stored = json.loads(windows_json)
            require_readable("the record of loaded windows", stored["format"], FORMAT)
            earlier = ZoneInfo(stored["clock_zone"]) if stored["clock_zone"] not in (None, zone.key) else None

            def moment(text: str) -> datetime:
                value = datetime.fromisoformat(text)
                return instant(wall_clock(value, earlier) if earlier else value, zone)

            loaded, owed = (Spans.of(Window(moment(a), moment(b)) for a, b in stored[k]) for k in ("loaded", "owed"))
            return cls(loaded, owed, stored["column"], stored["clock_zone"] and zone.key)
        except (ValueError, KeyError, TypeError):
            raise DataError("the record of loaded windows can't be read; run a full refresh") from None

    def as_json(self) -> str:
        loaded, owed = ([[s.start.isoformat(), s.end.isoformat()] for s in spans] for spans in (self.loaded, self.owed))
        about = {"format": FORMAT, "column": self.column, "clock_zone": self.clock_zone}
        return json.dumps(about | {"loaded": loaded, "owed": owed})

    def with_window(self, window: Window) -> Coverage:
        return replace(self, loaded=Spans.of([*self.loaded, window]), owed=self.owed.without(Spans.of([window])))
