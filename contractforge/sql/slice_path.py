"""The SELECTs between a table and a query's result. Refuses any clause by which one slice may depend on another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.tables import cte_named_by

_CHOOSING_ROWS = {
    "limit": "LIMIT",
    "offset": "OFFSET",
    "sample": "TABLESAMPLE",
    "pivots": "PIVOT or UNPIVOT",
    "version": "time travel",
    "when": "time travel",
    "connect": "CONNECT BY",
    "match": "MATCH_RECOGNIZE",
}
_SUBTOTALS = {exp.Rollup: "ROLLUP", exp.Cube: "CUBE", exp.GroupingSets: "GROUPING SETS"}


class CrossesSlicesError(SqlError):
    """A slice of the result may depend on rows outside that slice."""

    def __init__(self, message: str, select: exp.Expr | None = None) -> None:
        super().__init__(message)
        self.select = select
        """The SELECT to blame, if it is known."""


@dataclass(frozen=True)
class Level:
    """One SELECT on the way from the table to the result."""

    select: exp.Select
    source: exp.Expr | None = None
    """The table or subquery, after FROM or JOIN, that supplies the table's rows. None for a step on the result."""
    renamed: Sequence[str] = ()
    """The names that a list such as `AS t(a, b)` gives to the columns of the level below."""


def levels_above(reference: exp.Table, query: exp.Query, name: str) -> list[Level]:
    """From the SELECT that reads the table `name` to the outermost. Raises `CrossesSlicesError`."""
    if reference.alias_column_names:
        raise CrossesSlicesError(f"a list of new names for the columns of {name} hides them; use AS on each")
    levels: list[Level] = []
    node: exp.Expr = reference
    renamed: Sequence[str] = ()
    while True:
        _require_every_row(node)
        parent, renamed = node.parent, node.alias_column_names or renamed
        if parent is None:
            return levels
        if isinstance(parent, exp.From | exp.Join) and node.arg_key == "this":
            if not isinstance(select := parent.parent, exp.Select):
                raise CrossesSlicesError(f"a join in brackets hides what becomes of the rows of {name}; use a subquery")
            _require_preserved(select, parent, name)
            _require_no_subtotals(select)
            levels.append(Level(select, node, renamed))
            node, renamed = select, ()
        elif isinstance(parent, exp.Subquery) and isinstance(node, exp.Query) and node.arg_key == "this":
            node = parent
        elif isinstance(parent, exp.CTE):
            node, renamed = _only_use(parent, query, name), parent.alias_column_names
        else:
            raise CrossesSlicesError(_misplaced(parent, name))


def _misplaced(parent: exp.Expr, name: str) -> str:
    if isinstance(parent, exp.SetOperation):
        return f"{parent.key.upper()} mixes the rows of {name} with others, which belong to no changed slice"
    if isinstance(parent, exp.Subquery):
        return f"a join in brackets hides what becomes of the rows of {name}; use a subquery"
    return f"a subquery in an expression reads {name}, and so may see any slice; read it after FROM"


def _only_use(cte: exp.CTE, query: exp.Query, name: str) -> exp.Table:
    uses = [table for table in query.find_all(exp.Table) if cte_named_by(table) is cte]
    if not uses:
        raise CrossesSlicesError(f"only {cte.alias} reads {name}, and nothing uses {cte.alias}")
    if len(uses) > 1:
        raise second_use(f"{name}, through {cte.alias},")
    return uses[0]


def second_use(name: str) -> CrossesSlicesError:
    return CrossesSlicesError(
        f"{name} is read more than once, as in a self-join or a subquery, so one slice may depend on another"
    )


def _require_every_row(node: exp.Expr) -> None:
    if found := next((word for key, word in _CHOOSING_ROWS.items() if node.args.get(key)), None):
        raise CrossesSlicesError(f"{found} works on all slices together")
    if isinstance(node, exp.Select) and node.find(exp.QueryTransform):
        raise CrossesSlicesError("TRANSFORM works on all slices together")


def _require_no_subtotals(select: exp.Select) -> None:
    if (group := select.args.get("group")) and (found := group.find(*_SUBTOTALS)):
        raise CrossesSlicesError(f"{_SUBTOTALS[type(found)]} adds totals, which may span slices")


def _require_preserved(select: exp.Select, clause: exp.From | exp.Join, name: str) -> None:
    """Each row of the join must come from a row of the table."""
    joins: list[exp.Join] = select.args.get("joins") or []
    later = joins
    if isinstance(clause, exp.Join):
        later = joins[(clause.index or 0) + 1 :]
        if clause.kind in ("SEMI", "ANTI"):
            raise CrossesSlicesError(f"the {clause.kind} JOIN looks for a match in all slices of {name}")
    own = [clause] if isinstance(clause, exp.Join) and clause.side in ("LEFT", "FULL") else []
    for join in (*own, *(join for join in later if join.side in ("RIGHT", "FULL"))):
        raise CrossesSlicesError(
            f"the {join.side} JOIN has {name} on its null side, so it gives rows that no row of that table accounts for"
        )
