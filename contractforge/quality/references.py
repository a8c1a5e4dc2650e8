"""The rule that a row's key is in another table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.mentions import Mention, in_list
from contractforge.contracts.quality import Reference, Severity
from contractforge.errors import suggestion
from contractforge.quality.rule import Condition, Rule, UnfitRuleError
from contractforge.sql import build
from contractforge.sql.types import INTEGER_DIGITS, NUMBER_KINDS, STRING, Column, Kind, Schema

_WITH_ONE_SPELLING = {*INTEGER_DIGITS, Kind.DATE, Kind.BOOLEAN, Kind.STRING}


class UnfitTypesError(UnfitRuleError):
    """A column can't be compared with the one that it references."""


class References(Rule[tuple[Reference, ...]]):
    """A row has a null in the listed columns, or the referenced table has a row with the same values."""

    key = "references"
    severity = Severity.QUARANTINE

    def columns(self) -> list[Mention]:
        return [
            m for index, each in enumerate(self.setting) for m in in_list([*self.path, index, "columns"], each.columns)
        ]

    def conditions(self, schema: Schema) -> Iterator[Condition]:
        for index, reference in enumerate(self.setting):
            names = tuple(schema[name].name for name in reference.columns)
            has_null = build.any_of(build.is_null(build.column(name)) for name in names)
            reason = f"{_listed(names)} is not in {reference.table}"
            found = self.condition(reference.rule_name, [*self.path, index], has_null, reason, shown=names)
            yield replace(found, unless_in=reference)


def _listed(names: tuple[str, ...]) -> str:
    return names[0] if len(names) == 1 else f"({', '.join(names)})"


def referenced_column(reference: Reference, path: KeyPath, name: str, names: list[str]) -> None:
    """Raises unless the referenced table, whose columns are `names`, has this one."""
    if name.lower() not in map(str.lower, names):
        hint = suggestion(name, names) or ("" if reference.to else " Name its column with `to`.")
        raise UnfitRuleError(
            [*path, "to" if reference.to else "table"], f"{reference.table} has no column {name}.{hint}"
        )


def matched_values(reference: Reference, path: KeyPath, own: Schema, other: Schema) -> list[tuple[exp.Expr, exp.Expr]]:
    """For each pair of columns, the two values that must be equal."""
    for _, name in reference.pairs:
        referenced_column(reference, path, name, other.names)
    return [_matched(reference, path, own[mine], other[theirs]) for mine, theirs in reference.pairs]


def _matched(reference: Reference, path: KeyPath, own: Column, other: Column) -> tuple[exp.Expr, exp.Expr]:
    left, right, kinds = build.column(own.name), build.column(other.name), {own.type.kind, other.type.kind}
    if kinds.issubset(NUMBER_KINDS) or (own.type == other.type and not own.type.contains(Kind.MAP)):
        return left, right
    if Kind.STRING in kinds and kinds <= _WITH_ONE_SPELLING:  # so that '007' is not 7
        return build.cast(left, STRING), build.cast(right, STRING)
    message = f"{own.name} is {own.type}, and {reference.table}.{other.name} is {other.type}; cast one to the other"
    raise UnfitTypesError([*path, "columns"], message)
