"""The tables that a query reads."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql import build

ROW_GENERATORS = (
    "explode",
    "explode_outer",
    "posexplode",
    "posexplode_outer",
    "inline",
    "inline_outer",
    "json_tuple",
    "stack",
    "range",
)


def cte_named_by(table: exp.Table) -> exp.CTE | None:
    """The definition of the table's name in a WITH around it. A CTE sees only earlier CTEs, unless recursive."""
    if table.args.get("db"):
        return None
    inside: exp.Expr = table
    while (outer := inside.parent) is not None:
        if isinstance(outer, exp.With):
            visible = outer.expressions if outer.args.get("recursive") else outer.expressions[: inside.index]
        else:
            visible = outer.ctes if isinstance(outer, exp.Query) and not isinstance(inside, exp.With) else []
        for cte in visible:
            if isinstance(cte, exp.CTE) and cte.alias.lower() == table.name.lower():
                return cte
        inside = outer
    return None


def table_references(query: exp.Expr) -> Iterator[tuple[exp.Table, tuple[str, ...]]]:
    for table in list(query.find_all(exp.Table)):
        if isinstance(table.this, exp.Anonymous) and table.this.name.lower() in ROW_GENERATORS:
            continue
        if not isinstance(table.this, exp.Identifier | exp.Dot):
            raise SqlError(f"a query reads tables by name, not through {table.this.name or table.this.key}()")
        parts = tuple(part.name for part in table.parts)
        if len(parts) > 1 or cte_named_by(table) is None:
            yield table, parts


def bind_tables(
    query: exp.Expr,
    relation_for: Callable[[tuple[str, ...]], str],
    version_for: Callable[[tuple[str, ...], exp.Version], str] | None = None,
) -> exp.Expr:
    """The query with each table's name replaced by that of an engine's relation. `version_for` takes `AS OF`."""
    bound = query.copy()
    qualifiers = set()
    for table, parts in table_references(bound):
        qualifiers |= {tuple(map(str.lower, parts[start:])) for start in range(len(parts) - 1)}
        if not table.alias:
            table.set("alias", exp.TableAlias(this=build.identifier(parts[-1])))
        if version_for and (version := table.args.get("version")):
            table.set("this", build.identifier(version_for(parts, version.pop())))
        else:
            table.set("this", build.identifier(relation_for(parts)))
        table.set("db", None)
        table.set("catalog", None)
    for column in bound.find_all(exp.Column):
        if tuple(part.name.lower() for part in column.parts[:-1]) in qualifiers:
            column.set("db", None)
            column.set("catalog", None)
    return bound
