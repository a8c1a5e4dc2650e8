"""The columns that a contract names, each with the path of the key that names it."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.placeholders import parse_filled
from contractforge.sql.dialect import parse_expression

Mention = tuple[KeyPath, str]


def columns_in(tree: exp.Expr) -> list[str]:
    """The row's columns that an expression uses. In `a.b`, that is `a`."""
    return [column.parts[0].name for column in column_nodes(tree)]


def column_nodes(tree: exp.Expr) -> list[exp.Column]:
    found = []
    for column in tree.find_all(exp.Column):
        name, scope = column.parts[0].name, column.find_ancestor(exp.Lambda)
        is_parameter = scope is not None and name.lower() in (each.name.lower() for each in scope.expressions)
        if not is_parameter and name.lower() not in ("current_date", "current_timestamp", "current_user"):
            found.append(column)
    return found


def in_list(path: KeyPath, names: Iterable[str]) -> list[Mention]:
    return [([*path, index], name) for index, name in enumerate(names)]


def in_keys(path: KeyPath, names: Iterable[str]) -> list[Mention]:
    return [([*path, name], name) for name in names]


def in_expression(path: KeyPath, text: str | None) -> list[Mention]:
    return [(path, name) for name in columns_in(parse_filled(text, parse_expression))] if text else []
