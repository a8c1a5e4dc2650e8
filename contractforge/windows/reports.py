"""What a run tells of its windows, as it goes and at its end."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class WindowReport:
    """The outcome of one window's load."""

    number: int
    """From 1, among the `planned` windows of this try."""
    planned: int
    label: str
    start: str
    end: str
    """Both in ISO 8601, in UTC."""
    status: str
    run_id: str
    rows_read: int
    rows_written: int
    rows_quarantined: int
    rows_overwritten: int
    summary: str
    """What happened in a line, or the start of the error."""
