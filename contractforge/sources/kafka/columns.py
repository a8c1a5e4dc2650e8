"""The columns of a message, which are those of Spark's Kafka source."""

from __future__ import annotations

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import parse_filled
from contractforge.sql.dialect import parse_expression
from contractforge.sql.types import STRING, Schema, parse_schema, parse_type, type_from_node

_COLUMNS = (
    "key binary, value binary, topic string, partition int, offset bigint, timestamp timestamp, timestampType int"
)
_HEADERS = ", headers array<struct<key: string, value: binary>>"


def message_columns(*, with_headers: bool) -> Schema:
    return parse_schema(_COLUMNS + _HEADERS * with_headers)


def read_as_text(ingestion: Ingestion) -> list[str]:
    """Which of `key` and `value` the contract casts to text. The engines differ on bytes that are not UTF-8."""
    shape, transform = ingestion.reshaping[1] if ingestion.reshaping else None, ingestion.transform
    names = [name for name, to in transform.cast.items() if parse_type(to) == STRING]
    expressions = [*transform.derive.values(), ingestion.filter_expression, ingestion.delete_when]
    if shape:
        names = [] if shape.columns else names
        names += [step.column for step in shape.parse_json]
        names += [
            path
            for path, each in shape.columns.items()
            if each.cast and parse_type(each.cast) == STRING and not each.expression
        ]
        expressions = [each.expression for each in shape.columns.values()] or expressions
    for text in filter(None, expressions):
        casts = (
            each
            for each in parse_filled(text, parse_expression).find_all(exp.Cast)
            if isinstance(each.this, exp.Column)
        )
        names += [each.this.name for each in casts if not each.this.table and type_from_node(each.to) == STRING]
    mapping = {old.lower(): new.lower() for old, new in ingestion.column_mapping.items()}
    return [name for name in ("key", "value") if mapping.get(name, name) in map(str.lower, names)]
