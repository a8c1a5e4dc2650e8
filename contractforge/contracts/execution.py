"""`execution`: loading a source window by window."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from contractforge.contracts.documents import Block, merged
from contractforge.contracts.fields import Count, Model, Name, Text, parsed_by
from contractforge.contracts.project_file import TimeZone
from contractforge.windows.grid import Grid, Listed, Regular, parse_every
from contractforge.windows.spans import Window, instant, parse_moment, shown

Moment = Annotated[Text, parsed_by(parse_moment)]
Length = Annotated[Text, parsed_by(parse_every)]


class ListedWindow(Model):
    start: Moment
    end: Moment
    label: Name | None = None

    def in_zone(self, zone: ZoneInfo) -> Window:
        start, end = (instant(parse_moment(text), zone) for text in (self.start, self.end))
        return Window(start, end, self.label or shown(start, zone))


class Windowing(Model):
    """The keys that `window` and `catchup` share."""

    column: Name | None = None
    every: Length | None = None
    start: Moment | None = None
    end: Moment | None = None
    timezone: TimeZone = "UTC"
    """By default the time zone of the project's schedule."""
    stop_on_failure: bool = True

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def grid(self) -> Grid:
        return Regular(parse_every(self.every or ""), self.zone, _moment(self.start), _moment(self.end))


def _moment(text: str | None) -> datetime | None:
    return parse_moment(text) if text else None


class Windows(Windowing):
    column: Name
    lookback: Count = 0
    windows: tuple[ListedWindow, ...] = ()

    @property
    def grid(self) -> Grid:
        listed = tuple(sorted(each.in_zone(self.zone) for each in self.windows))
        return Listed(listed, self.zone) if listed else super().grid


class Catchup(Windowing):
    enabled: bool = True


def in_zone(contract: Block, timezone: str) -> Block:
    """The contract with the project's time zone in its windows, unless they name their own."""
    execution = contract.get("execution")
    if timezone == "UTC" or not isinstance(execution, Mapping):
        return contract
    zoned = {key: {"timezone": timezone} for key in ("window", "catchup") if isinstance(execution.get(key), Mapping)}
    return merged({"execution": zoned}, contract)


class Execution(Model):
    window: Windows | None = None
    catchup: Catchup | None = None
    freshness: Any = None
    latency_target: Any = None
    preferred: Any = None
    fallback: Any = None

    @property
    def windowing(self) -> Windowing | None:
        """The `window` block or the enabled `catchup` block, if there is one."""
        return self.window or (self.catchup if self.catchup and self.catchup.enabled else None)

    @property
    def path(self) -> list[str]:
        """The key path of the `windowing` block."""
        return ["execution", "window" if self.window else "catchup"]
