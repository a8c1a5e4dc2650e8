"""Row filters and masks that a catalog attaches by tags (Unity Catalog's ABAC policies), and the tables they match."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.dialect import parse_expression

Tags = Mapping[str, str]


@dataclass(frozen=True)
class Policy:
    name: str
    defined_on: str
    """Where the policy is defined, such as `catalog main`."""
    function: str
    principals: frozenset[str]
    excepted: frozenset[str] = frozenset()
    when: str | None = None
    """A condition on the table's tags, inherited ones included."""
    column_conditions: tuple[str, ...] = ()
    """Each condition must hold for the tags of at least one column, not counting inherited tags."""
    mask_condition: str | None = None
    """The condition that picks the columns to mask. None for a row filter."""

    def binds(self, identities: set[str]) -> bool:
        """Whether the policy is for a principal, given with all of its groups."""
        return bool(self.principals & identities) and not self.excepted & identities


@dataclass(frozen=True)
class Match:
    policy: Policy
    masked: tuple[str, ...]
    is_certain: bool
    """False if the policy has a condition that can't be judged from tags."""

    def __str__(self) -> str:
        policy = self.policy
        verb = ("masks", "may mask") if self.masked else ("filters", "may filter")
        effect = f"{verb[not self.is_certain]} {', '.join(self.masked) or 'its rows'}"
        return f"the policy {policy.name} on {policy.defined_on} {effect}"


@dataclass(frozen=True)
class TagPolicies:
    matches: Sequence[Match] = ()
    unchecked: str | None = None
    """Why the policies could not be listed. They are then unknown, not absent."""


def match(policy: Policy, table_tags: Tags, column_tags: Mapping[str, Tags]) -> Match | None:
    """None only if the policy is sure not to apply."""

    def on_columns(condition: str) -> dict[str, bool | None]:
        return {column: _holds(condition, tags) for column, tags in column_tags.items()}

    verdicts = [_any(list(on_columns(condition).values())) for condition in policy.column_conditions]
    if (verdict := _all([_holds(policy.when or "true", table_tags), *verdicts])) is False:
        return None
    masked = on_columns(policy.mask_condition) if policy.mask_condition else {}
    return Match(policy, tuple(column for column, holds in masked.items() if holds is not False), verdict is True)


def _any(verdicts: Sequence[bool | None]) -> bool | None:
    return True if True in verdicts else None if None in verdicts else False


def _all(verdicts: Sequence[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _holds(condition: str, tags: Tags) -> bool | None:
    """As in SQL, None is unknown."""
    try:
        return _value(parse_expression(condition), tags)
    except SqlError:
        return None


def _value(node: exp.Expr, tags: Tags) -> bool | None:
    node = node.unnest()
    if isinstance(node, exp.Boolean):
        return bool(node.this)
    if isinstance(node, exp.Not):
        return None if (inner := _value(node.this, tags)) is None else not inner
    if isinstance(node, exp.And | exp.Or):
        return (_all if isinstance(node, exp.And) else _any)([_value(node.left, tags), _value(node.right, tags)])
    if isinstance(node, exp.Anonymous) and all(each.is_string for each in node.expressions):
        called, texts = node.name.lower().replace("_", ""), [each.name for each in node.expressions]
        if (called, len(texts)) == ("hastag", 1):
            return texts[0] in tags
        if (called, len(texts)) == ("hastagvalue", 2):
            return bool(tags.get(texts[0]) == texts[1])
    return None
