"""Detecting the events that a connector sends again after a restart, by their position in the database's log.

An event is skipped only if its first delivery was certainly read: its position lies within an unbroken run of the
partition's offsets. After any doubt the run restarts, so all later events apply and the last one still wins.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from contractforge.sources.kafka.debezium.envelope import Origin

_NUMBERS = re.compile(r'\["(\d{1,20})", ?"(\d{1,20})"\]')


def place_in_the_log(origin: Origin) -> list[Any] | None:
    """The event's log position, from only the fields that never decrease.

    PostgreSQL's `lsn` alone can decrease, where transactions overlap.
    """
    if origin.connector == "postgresql" and (found := _NUMBERS.fullmatch(str(origin.sequence))):
        return [int(found[1]), int(found[2])]
    if origin.connector in ("mysql", "mariadb") and isinstance(origin.file, str) and isinstance(origin.pos, int):
        return [len(origin.file), origin.file, origin.pos]
    if origin.connector == "sqlserver" and isinstance(origin.commit_lsn, str):
        return [origin.commit_lsn]
    return None


@dataclass
class Run:
    """One partition's unbroken run of events."""

    next_offset: int = 0
    is_whole: bool = True
    """No event with the same log position as the next event can have been missed."""
    log: str | None = None
    first: list[Any] | None = None
    last: list[Any] | None = None
    last_time: int = 0
    follows_a_delete: bool = False

    def arrive(self, offset: int) -> None:
        if offset != self.next_offset:
            self.restart(is_whole=False)
            self.follows_a_delete = False
        self.next_offset = offset + 1

    def restart(self, *, is_whole: bool) -> None:
        self.is_whole, self.log, self.first, self.last, self.last_time = is_whole, None, None, None, 0

    def is_repeat(self, origin: Origin) -> bool:
        """Whether the event was already read.

        One at the latest position applies again, as rows may share a position.
        """
        place, time = place_in_the_log(origin), origin.ts_ms
        if place is None or time is None:
            self.restart(is_whole=False)
            return False
        log = f"{origin.connector} {origin.name} {origin.server_id} {origin.db} {origin.table}"
        if self.last is not None and log != self.log:
            self.restart(is_whole=False)
        if self.last is not None and place < self.last:
            if self.first is not None and self.first <= place and time <= self.last_time:
                return True
            self.restart(is_whole=False)  # as after a failover, whose log counts from the start again
        if self.first is None and (self.is_whole if self.last is None else place > self.last):
            self.first = place
        self.log, self.last, self.last_time = log, place, max(time, self.last_time)
        return False
