"""Compares what a table publishes with what one consumer needs, before and after a change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Field:
    """For a consumer, a type or unit of None accepts any. For a table, a type of None is unknown."""

    name: str
    type: str | None
    nullable: bool = True
    unit: str | None = None
    family: str | None = None
    is_technical: bool = False
    """Added by the write mode. A consumer may need the column, but it never counts as an additional field."""
    renamed_from: tuple[str, ...] = ()


Fields = Mapping[str, Field]
"""By name: in lower case for a project's tables, and as written for a case file."""


class Issue(NamedTuple):
    field: str
    reason: str
    expected: str | bool | None = None
    actual: str | bool | None = None

    def as_json(self) -> dict[str, Any]:
        return {"field": self.field, "reason": self.reason} if self.expected is None else self._asdict()

    def __str__(self) -> str:
        return {
            "missing": f"{self.field} is missing",
            "unexpected": f"{self.field} is unexpected: it allows no additional fields",
            "nullable": f"{self.field} is nullable, and it needs a value in every row",
            "grain": f"the grain is ({self.actual or 'not stated'}), and it needs ({self.expected})",
            "removed": "no bundle loads the table any more",
        }.get(
            self.reason,
            f"the {self.reason} of {self.field} is {self.actual or 'not stated'}, and it needs {self.expected}",
        )


@dataclass(frozen=True)
class Published:
    fields: Fields | None
    """None if the columns aren't known."""
    grain: tuple[str, ...] = ()
    is_removed: bool = False

    @cached_property
    def as_unexpected(self) -> list[tuple[str, Issue]]:
        listed = sorted((self.fields or {}).items())
        return [(key, Issue(field.name, "unexpected")) for key, field in listed if not field.is_technical]


@dataclass(frozen=True)
class Needs:
    id: str
    fields: Fields
    allows_additional: bool = True
    grain: tuple[str, ...] = ()
    owner: str | None = None
    due: date | None = None
    confirmed: bool = True
    is_bundle: bool = False
    """A downstream bundle of the project, whose needs are inferred from its contract."""
    note: str | None = None


def issues_of(published: Published, needs: Needs, default_grain: tuple[str, ...] = ()) -> list[Issue]:
    """`default_grain` is the grain that a consumer needs if it states none."""
    if published.is_removed:
        return [Issue("*", "removed")]
    issues = [] if published.fields is None else list(_field_issues(published.fields, needs))
    if not needs.allows_additional:
        issues += [issue for key, issue in published.as_unexpected if key not in needs.fields]
    grain = needs.grain or default_grain
    if grain and set(map(str.lower, grain)) != set(map(str.lower, published.grain)):
        issues.append(Issue("*", "grain", ", ".join(grain), ", ".join(published.grain) or None))
    return issues


def _field_issues(fields: Fields, needs: Needs) -> Iterator[Issue]:
    for key, needed in sorted(needs.fields.items()):
        if (given := fields.get(key)) is None:
            yield Issue(needed.name, "missing")
            continue
        if given.type and needed.type not in (None, given.type, given.family):
            yield Issue(needed.name, "type", needed.type, given.type)
        if needed.unit not in (None, given.unit):
            yield Issue(needed.name, "unit", needed.unit, given.unit)
        if given.nullable and not needed.nullable:
            yield Issue(needed.name, "nullable", False, True)


class Transition(StrEnum):
    STILL_COMPATIBLE = "still-compatible"
    BECAME_INCOMPATIBLE = "became-incompatible"
    BECAME_COMPATIBLE = "became-compatible"
    STILL_INCOMPATIBLE = "still-incompatible"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Verdict:
    needs: Needs
    before: list[Issue]
    after: list[Issue]
    columns_known: bool = True

    @property
    def transition(self) -> Transition:
        if not self.needs.confirmed or not (self.columns_known or self.after):
            return Transition.UNKNOWN
        if self.after:
            return Transition.STILL_INCOMPATIBLE if self.before else Transition.BECAME_INCOMPATIBLE
        return Transition.BECAME_COMPATIBLE if self.before else Transition.STILL_COMPATIBLE

    @cached_property
    def new(self) -> list[Issue]:
        """Issues that the change introduces. No issue is new for a field that was missing before."""
        had = {(issue.field.lower(), issue.reason) for issue in self.before}
        return [i for i in self.after if not {(i.field.lower(), i.reason), (i.field.lower(), "missing")} & had]

    @property
    def old(self) -> list[Issue]:
        new = set(self.new)
        return [issue for issue in self.after if issue not in new]

    @property
    def is_broken_by_the_change(self) -> bool:
        return any(self.needs.confirmed or issue.reason == "removed" for issue in self.new)

    @property
    def is_incompatible(self) -> bool:
        return self.transition in (Transition.BECAME_INCOMPATIBLE, Transition.STILL_INCOMPATIBLE)

    def as_json(self) -> dict[str, Any]:
        return {
            "consumer": self.needs.id,
            "beforeIssues": [issue.as_json() for issue in self.before],
            "afterIssues": [issue.as_json() for issue in self.after],
            "transition": self.transition.value,
        }


def judge(before: Published, after: Published, needs: Needs) -> Verdict:
    """If the columns before the change are unknown, every issue with a column counts as new."""
    return Verdict(
        needs,
        issues_of(before, needs, before.grain),
        issues_of(after, needs, before.grain),
        after.fields is not None and all(after.fields[key].type for key in needs.fields if key in after.fields),
    )
