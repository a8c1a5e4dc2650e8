"""A table's windows, as a task leaves them in an XCom for the contract's page."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel

from contractforge.contracts.bundle import digest_of
from contractforge.quality.examples import without_examples
from contractforge.windows.spans import Window
from contractforge_provider.reports import Stored

CALENDAR = "contractforge_calendar"
_MOST_ERRORS, _LONGEST_ERROR = 20, 300


class Series(NamedTuple):
    """Consecutive windows of one length, which take a few bytes each."""

    start: int
    """In seconds since 1970."""
    seconds: int
    values: list[int]


def packed(values: Mapping[Window, int]) -> list[Series]:
    series: list[Series] = []
    for window in sorted(values):
        start, seconds = int(window.start.timestamp()), int((window.end - window.start).total_seconds())
        last = series[-1] if series else None
        if last and (start, seconds) == (last.start + last.seconds * len(last.values), last.seconds):
            last.values.append(values[window])
        else:
            series.append(Series(start, seconds, [values[window]]))
    return series


def unpacked(series: list[Series]) -> dict[Window, int]:
    found: dict[Window, int] = {}
    for start, seconds, values in series:
        first, length = datetime.fromtimestamp(0, UTC) + timedelta(seconds=start), timedelta(seconds=seconds)
        found |= {Window(first + n * length, first + (n + 1) * length): value for n, value in enumerate(values)}
    return found


def _brief(error: str) -> str:
    """The error on one line, without its window note and its example rows, which an erasure would not find here."""
    return " ".join(without_examples(error.partition("(in the window ")[0]).split())[:_LONGEST_ERROR]


class Progress(BaseModel):
    """A task's progress through its windows. It stays in the calendar if the task is killed."""

    began: AwareDatetime
    at: AwareDatetime
    done: int = 0
    planned: int | None = None
    """Known once the first window is done."""
    failed: int = 0
    label: str | None = None
    reached: AwareDatetime | None = None
    """The end of the last window that is done."""
    has_gaps: bool = False
    """Whether some windows went unreported, as happens when a Databricks job outpaces the task's polling."""

    @property
    def time_left(self) -> timedelta | None:
        return (self.at - self.began) / self.done * (self.planned - self.done) if self.done and self.planned else None


class Calendar(Stored):
    at: AwareDatetime
    """When the control tables were read."""
    table: str
    coverage: str | None = None
    """The loaded windows, as the ledger stores them."""
    rows: list[Series] = []
    failed: list[Series] = []
    """Each value is an index into `errors`, or -1."""
    errors: list[str] = []
    doubt: str | None = None
    """Why the windows' state is unknown, or None if it is known."""
    progress: Progress | None = None

    def with_failures(self, failures: Mapping[Window, str]) -> Calendar:
        """Only the latest windows keep their error's text."""
        texts = {window: _brief(text) for window, text in failures.items()}
        errors = list(dict.fromkeys(texts[window] for window in sorted(texts, reverse=True)))[:_MOST_ERRORS]
        failed = packed({window: errors.index(text) if text in errors else -1 for window, text in texts.items()})
        return self.model_copy(update={"failed": failed, "errors": errors})

    @property
    def failures(self) -> dict[Window, str]:
        errors = dict(enumerate(self.errors))
        return {window: errors.get(index, "") for window, index in unpacked(self.failed).items()}

    @property
    def updated_at(self) -> datetime:
        return self.progress.at if self.progress else self.at

    @property
    def digest(self) -> str:
        """A digest of the windows' state, which ignores the time of reading and the progress."""
        return digest_of(self.model_dump(mode="json", exclude={"at", "progress"}))[:16]
