"""Finding the parts of a contract that only Spark can run."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.expressions import expressions_in
from contractforge.contracts.fields import Finding
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.rule_tables import parse_rule_query
from contractforge.extras import install_line, is_installed
from contractforge.spark_sql import refusals
from contractforge.sql.dialect import parse_expression, parse_query
from contractforge.sql.tables import bind_tables


def needs_spark(bundle: Bundle) -> Iterator[Finding]:
    ingestion, source = bundle.ingestion, bundle.ingestion.source
    key = "format" if source.format else "connector" if source.connector else "type"
    if source.file_format == "avro" and not is_installed("avro"):
        yield ["source", key], f"avro sources need the spark engine, or an extra: {install_line('avro')}"
    if source.needs_spark:
        yield (
            ["source", key],
            f"{source.file_format or source.kind} sources need the spark engine{source.instead_of_spark}",
        )
    trees: list[tuple[KeyPath, exp.Expr]] = [
        (each.path, parse_filled(str(each.text), parse_expression)) for each in expressions_in(ingestion)
    ]
    for path, tree in trees:
        if list(path[:2]) == ["transform", "deduplicate"] and tree.find(exp.Window):
            yield (
                path,
                "sorting by a window function needs the spark engine; or derive a column with it, and sort by that",
            )
    if query := source.warehouse_query:
        trees.append((["source", "query"], bind_tables(parse_filled(query, parse_query), lambda parts: parts[-1])))
    for index, rule in enumerate(ingestion.quality_rules.queries):
        bound = bind_tables(parse_rule_query(rule), lambda parts: parts[-1])
        trees.append((["quality_rules", "queries", index, "query"], bound))
    yield from ((path, refusal) for path, tree in trees for refusal in refusals(tree))
