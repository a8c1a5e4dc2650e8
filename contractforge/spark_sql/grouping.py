"""GROUP BY: its keys, and the stage that computes the aggregates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import FLOAT_KINDS

from .calls import has_aggregate
from .comparison import require_comparable
from .expressions import translate_expression
from .refusal import refuse
from .scope import Field, Scope, Stage
from .values import Value, listed

_SEVERAL_SETS = (exp.Rollup, exp.Cube, exp.GroupingSets)


@dataclass(frozen=True)
class Item:
    """One entry of the SELECT list after * is expanded: an expression, or a column that * gave."""

    name: str
    node: exp.Expr | Field
    aliased: bool = False
    names: Sequence[str] = ()
    """The names in `AS (a, b)` after a generator."""

    def value(self, scope: Scope) -> Value:
        if isinstance(self.node, Field):
            scope.used.append(self.node)
            return scope.keys.get(self.node.value.sql, self.node.value)
        return translate_expression(self.node, scope)


def ordinal(node: exp.Expr, available: int, clause: str) -> int | None:
    if not (isinstance(node, exp.Literal) and not node.is_string and node.name.isdigit()):
        return None
    if not 1 <= int(node.name) <= available:
        raise SqlError(f"{clause} {node.name} is not a position in the SELECT list")
    return int(node.name) - 1


def without_negative_zero(value: Value) -> str:
    """Turn -0.0 into 0.0. Spark reports their group as 0.0, and DuckDB keeps whichever came first."""
    return f"({value} + 0)" if value.type.kind in FLOAT_KINDS else value.sql


def _sets(node: exp.Expr) -> list[Sequence[exp.Expr]]:
    def members(term: exp.Expr) -> Sequence[exp.Expr]:
        return term.expressions if isinstance(term, exp.Tuple) else [term]

    terms = node.expressions
    if isinstance(node, exp.GroupingSets):
        return [members(term) for term in terms]
    sizes = range(len(terms) + 1)
    if isinstance(node, exp.Rollup):
        chosen = [terms[:size] for size in sizes]
    else:
        chosen = [list(subset) for size in sizes for subset in combinations(terms, size)]
    return [[key for term in subset for key in members(term)] for subset in chosen]


class Grouping:
    def __init__(self, group: exp.Expr | None, items: Sequence[Item], scope: Scope) -> None:
        self._items = items
        self._scope = replace(scope, alias=self._alias, used=[])
        self._columns: dict[Value, Value] = {}
        self._keyed: list[tuple[Item, Value]] = []
        self._sets: list[list[Value]] = [[]]
        self.aggregates = Stage(scope.environment.names)
        if group is not None:
            self._read(group)
        self.keys = {value.sql: column for value, column in self._columns.items()}
        # One key may contain another. The inner key is replaced by its column first, so look the outer up that way too.
        for item, column in sorted(self._keyed, key=lambda pair: len(pair[0].value(self._scope).sql)):
            self.keys.setdefault(item.value(replace(self._scope, keys=self.keys)).sql, column)

    def _alias(self, name: str, column: Field | None) -> Value | None:
        item = next((item for item in self._items if item.aliased and item.name.lower() == name.lower()), None)
        return item.value(replace(self._scope, alias=None)) if item and column is None else None

    def _key(self, item: Item) -> Value:
        value = replace(item.value(self._scope), literal=None, options=None)
        require_comparable(value.type, "GROUP BY")
        if value not in self._columns:
            self._columns[value] = self._scope.environment.names.column(value.type)
            self._keyed.append((item, self._columns[value]))
        return value

    def _term(self, node: exp.Expr) -> Value:
        position = ordinal(node, len(self._items), "GROUP BY")
        return self._key(Item("", node) if position is None else self._items[position])

    def _read(self, group: exp.Expr) -> None:
        if group.args.get("all"):
            plain = [item for item in self._items if isinstance(item.node, Field) or not has_aggregate(item.node)]
            self._sets = [[self._key(item) for item in plain]]
        if group.args.get("grouping_sets") and group.expressions:
            raise refuse("GROUP BY keys followed by GROUPING SETS")
        terms = list(group.iter_expressions())
        if terms and isinstance(terms[-1], exp.Rollup | exp.Cube) and not terms[-1].expressions:
            terms = [type(terms[-1])(expressions=[term.copy() for term in terms[:-1]])]
        for term in terms:
            if isinstance(term, exp.Tuple):
                raise refuse("GROUP BY keys in brackets")
            choices = _sets(term) if isinstance(term, _SEVERAL_SETS) else [[term]]
            self._sets = [keys + [self._term(node) for node in choice] for keys in self._sets for choice in choices]

    def check(self, used: Sequence[Field]) -> None:
        for field in used:
            if field.value.sql not in self.keys:
                raise SqlError(f"column '{field.name}' must be in GROUP BY or inside an aggregate function")

    def sql(self, source: str) -> str:
        if not self._columns:
            return f"(SELECT {listed(self.aggregates.items or ['count(*)'])} FROM {source})"
        keys = listed(f"{without_negative_zero(value)} AS {column}" for value, column in self._columns.items())
        sets = [listed(dict.fromkeys(self._columns[value] for value in chosen)) for chosen in self._sets]
        # Unlike DuckDB, Spark gives no grand total for no rows.
        by = sets[0] if len(sets) == 1 else f"GROUPING SETS ({listed(f'({s})' for s in sets)}) HAVING count(*) > 0"
        items = listed([*self._columns.values(), *self.aggregates.items])
        return f"(SELECT {items} FROM (SELECT *, {keys} FROM {source}) GROUP BY {by})"
