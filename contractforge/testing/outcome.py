"""The outcome of a test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from contractforge.errors import Problem
from contractforge.testing.diff import Diff


class Verdict(StrEnum):
    PASSED = "PASSED"
    FAILED = "FAILED"
    INVALID = "INVALID"
    """The test could not be run as it is written."""


@dataclass(frozen=True)
class Outcome:
    bundle: str
    name: str
    file: str
    line: int | None
    faults: Sequence[str] = ()
    """Each expectation that was not met, apart from the rows."""
    diff: Diff = field(default_factory=Diff)
    notes: Sequence[str] = ()
    """What the load did, to explain a failure."""
    problems: Sequence[Problem] = ()
    seconds: float = 0

    @property
    def verdict(self) -> Verdict:
        return Verdict.INVALID if self.problems else Verdict.FAILED if self.faults or self.diff else Verdict.PASSED

    @property
    def report(self) -> str:
        lines = [*map(str, self.problems), *self.faults, *self.diff.lines()]
        return "\n".join([*lines, *self.notes] if lines else [])

    def as_json(self) -> dict[str, Any]:
        changed = [
            {"key": each.key, "column": name, "expected": wanted, "actual": found}
            for each in self.diff.changed
            for name, (wanted, found) in each.cells.items()
        ]
        return {
            **{key: getattr(self, key) for key in ("bundle", "name", "file", "line")},
            "status": self.verdict,
            "message": self.report or None,
            "missing": self.diff.missing,
            "unexpected": self.diff.unexpected,
            "changed": changed,
            "errors": list(map(vars, self.problems)),
            "seconds": round(self.seconds, 3),
        }
