"""A small table's rows, cached in memory. A step queries one table several times, and a scan is slow to start."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from arro3.core import Table
from sqlglot import exp

from contractforge.sql.types import BIGINT, BOOLEAN, STRING, Schema, SqlType

Truths = Sequence[bool | None]
"""A condition's value in each row, with None for SQL's null."""
_COMPARISONS: dict[type[exp.Expr], Callable[[Any, Any], bool]] = {exp.EQ: operator.eq, exp.GTE: operator.ge}


class _NeedsAScanError(Exception):
    pass


class HeldRows:
    def __init__(self, rows: Table, schema: Schema) -> None:
        self.rows = rows
        self._types = {column.name: column.type for column in schema}
        self._values: dict[str, Sequence[Any]] = {}

    def matching(self, where: exp.Expr) -> list[int] | None:
        """The positions of the rows that meet the condition. None unless it only compares columns with literals."""
        try:
            return [at for at, truth in enumerate(self._evaluate(where)) if truth]
        except _NeedsAScanError:
            return None

    def _evaluate(self, node: exp.Expr) -> Truths:
        match node:
            case exp.Paren():
                return self._evaluate(node.this)
            case exp.Boolean():
                return [node.this] * self.rows.num_rows
            case exp.Not():
                return [None if truth is None else not truth for truth in self._evaluate(node.this)]
            case exp.And() | exp.Or():
                decisive = isinstance(node, exp.Or)
                pairs = zip(self._evaluate(node.this), self._evaluate(node.expression), strict=True)
                return [decisive if decisive in pair else None if None in pair else not decisive for pair in pairs]
            case exp.Is() if isinstance(node.expression, exp.Null) and not node.args.get("negate"):
                return [value is None for value in self._column(node.this)]
            case exp.In() if node.expressions:
                listed = {self._literal(each, node.this) for each in node.expressions}
                return [None if value is None else value in listed for value in self._column(node.this)]
            case exp.EQ() | exp.GTE():
                compare, literal = _COMPARISONS[type(node)], self._literal(node.expression, node.this)
                return [None if value is None else compare(value, literal) for value in self._column(node.this)]
        raise _NeedsAScanError

    def _type(self, column: exp.Expr) -> SqlType:
        if not (isinstance(column, exp.Column) and column.name in self._types):
            raise _NeedsAScanError
        return self._types[column.name]

    def _column(self, column: exp.Expr) -> Sequence[Any]:
        self._type(column)
        if column.name not in self._values:
            self._values[column.name] = list(self.rows[column.name].to_pylist())
        return self._values[column.name]

    def _literal(self, node: exp.Expr, compared_with: exp.Expr) -> object:
        """The value of a literal that has the column's type. Any other literal would need coercion, so needs a scan."""
        kind = self._type(compared_with)
        if (kind == STRING and node.is_string) or (kind == BOOLEAN and isinstance(node, exp.Boolean)):
            return node.this
        if kind == BIGINT and isinstance(node, exp.Literal) and node.is_int:
            return int(node.this)
        raise _NeedsAScanError
