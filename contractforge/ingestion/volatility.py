"""Volatile columns and expressions: those that depend on the clock or a random value, and so differ between reads."""

from __future__ import annotations

import re
from collections.abc import Iterable, Set

from sqlglot import exp

from contractforge.contracts.column_origins import mapped_name
from contractforge.contracts.expressions import expressions_in
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, parse_filled
from contractforge.contracts.shape import default_alias
from contractforge.ingestion.columns import storable
from contractforge.sql.dialect import parse_expression, parse_query
from contractforge.sql.types import Schema

_VOLATILE = re.compile(r"current_?(date|time|timestamp)|curdate|now|localtimestamp|rand|randn|random|uuid|shuffle")
# Unless a column has the name, Spark takes these for functions. It casts the texts below to times.
_VOLATILE_WORDS = {"user", "current_user", "session_user", "current_date", "current_time", "current_timestamp"}
_RELATIVE_TIMES = ("now", "today", "yesterday", "tomorrow")


def _is_volatile(tree: exp.Expr, volatile: Set[str]) -> bool:
    """Whether an expression uses the clock, a random value, or one of the `volatile` columns (in lower case)."""
    calls = [(f.name if isinstance(f, exp.Anonymous) else f.key, f) for f in tree.find_all(exp.Func)]
    return not volatile.isdisjoint(map(str.lower, columns_in(tree))) or any(
        _VOLATILE.fullmatch(called.lower()) or (called.lower() == "unix_timestamp" and not call.expressions)
        for called, call in calls
    )


def uses_clock_or_chance(tree: exp.Expr, columns: Iterable[str]) -> bool:
    """A word such as `current_user` is a function, unless one of the `columns` has that name."""
    return _is_volatile(tree, _VOLATILE_WORDS - set(map(str.lower, columns))) or any(
        text.name.strip().lower() in _RELATIVE_TIMES for text in tree.find_all(exp.Literal)
    )


def depends_only_on_rows(ingestion: Ingestion, columns: Iterable[str], resolve: Resolve) -> bool:
    """Whether the contract's expressions give the same results for the same rows, on any day."""
    from contractforge.spark_sql import refusals  # slow to import, and only a load that reads rows asks this

    trees = [parse_filled(str(each.text), parse_expression, resolve) for each in expressions_in(ingestion)]
    names = list(columns)
    # A function that only Spark has may be anybody's code.
    return not any(uses_clock_or_chance(tree, names) or tree.find(exp.Query) or refusals(tree) for tree in trees)


def volatile_columns(ingestion: Ingestion, in_source: Iterable[str] = (), *, or_parameters: bool = False) -> set[str]:
    """Lower-case names of the columns derived, directly or not, from the clock or a random value."""
    volatile = set(in_source)
    listed = ingestion.reshaping[1].columns if ingestion.reshaping else {}
    shaped = [(column.alias or default_alias(path), column.expression) for path, column in listed.items()]
    for name, text in (*shaped, *ingestion.transform.derive.items()):
        has_parameter = or_parameters and PLACEHOLDER.search(text or "")
        if has_parameter or _is_volatile(parse_filled(text or "NULL", parse_expression), volatile):
            volatile.add(name.lower())
        else:
            volatile.discard(name.lower())
    composites = ingestion.transform.composite_keys.items()
    return volatile | {name.lower() for name, parts in composites if volatile.intersection(map(str.lower, parts))}


def stable_columns(ingestion: Ingestion, data: Schema) -> Schema:
    """The columns that have the same values when a row is read again."""
    volatile = volatile_columns(ingestion, _volatile_in_query(ingestion))
    return Schema.of(column for column in data if column.name.lower() not in volatile)


def run_independent_columns(ingestion: Ingestion, data: Schema) -> Schema:
    """The columns that have the same values when a run with other parameters reads the row again.

    Where parameters also choose the source, a column made from one may be all that tells two rows apart.
    """
    chooses_source = any(kind == "parameter" for kind, _ in PLACEHOLDER.findall(ingestion.source.model_dump_json()))
    volatile = volatile_columns(ingestion, _volatile_in_query(ingestion), or_parameters=not chooses_source)
    return Schema.of(column for column in data if column.name.lower() not in volatile)


def _volatile_in_query(ingestion: Ingestion) -> set[str]:
    """The volatile outputs of a `sql` source, by their lower-case names in the table."""
    if not (query := ingestion.source.warehouse_query):
        return set()
    aliases = list(parse_filled(query, parse_query).find_all(exp.Alias))
    for column in (column for each in aliases for column in each.find_all(exp.Column)):
        column.set("table", None)  # `q.at` is the column `at` of a subquery
    found: set[str] = set()
    while more := {each.alias.lower() for each in aliases if _is_volatile(each.this, found)} - found:
        found |= more
    return {storable(mapped_name(ingestion, name)).lower() for name in found}
