"""The tables that a contract's rules read: those of its references, and those in its queries."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.names import split_name
from contractforge.contracts.placeholders import Resolve, parse_filled
from contractforge.contracts.quality import THIS, THIS_TABLE, QualityRules, QueryRule
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import bind_tables, table_references

Parts = tuple[str, ...]


def parse_rule_query(rule: QueryRule, resolve: Resolve = lambda kind, name: "") -> exp.Query:
    query = parse_filled(THIS.sub(THIS_TABLE, rule.query), parse_query, resolve)
    assert isinstance(query, exp.Query)
    return query


def name_in_query(parts: Parts) -> Parts | None:
    """The validated parts of a table reference in a rule's query, or None for `{{ this }}`."""
    return None if parts == (THIS_TABLE,) else split_name(".".join(parts))


def bind_rule_query(query: exp.Query, relation_for: Callable[[Parts | None], str]) -> exp.Query:
    bound = bind_tables(query, lambda parts: relation_for(name_in_query(parts)))
    assert isinstance(bound, exp.Query)
    return bound


def tables_in_query(query: exp.Query) -> list[Parts]:
    return [name for _, parts in table_references(query) if (name := name_in_query(parts))]


def named_tables(rules: QualityRules) -> Iterator[tuple[KeyPath, Parts]]:
    for index, reference in enumerate(rules.references):
        yield ["quality_rules", "references", index, "table"], split_name(reference.table)
    for index, rule in enumerate(rules.queries):
        path: KeyPath = ["quality_rules", "queries", index, "query"]
        yield from ((path, parts) for parts in tables_in_query(parse_rule_query(rule)))
