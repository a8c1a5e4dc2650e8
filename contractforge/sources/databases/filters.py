"""The parts of `filter_expression` that compare a source's own column with a constant."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal

from sqlglot import exp

from contractforge.contracts.column_origins import unaltered
from contractforge.contracts.folder_filter import sees_other_rows
from contractforge.contracts.placeholders import parse_filled
from contractforge.errors import SqlError
from contractforge.sources.databases.conditions import (
    EVERY_ROW,
    IS_NOT_NULL,
    IS_NULL,
    Comparison,
    Condition,
    Joined,
    Value,
    value_of,
)
from contractforge.sources.request import Reading
from contractforge.sql.dialect import number_suffix, parse_expression
from contractforge.sql.types import (
    DATETIME_KINDS,
    INTEGER_DIGITS,
    TIMESTAMP_KINDS,
    Column,
    Kind,
    Schema,
    SqlType,
    type_from_node,
)

_OPERATORS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_OPPOSITES = {"=": "<>", "<": ">=", ">": "<=", "IN": "NOT IN", IS_NULL: IS_NOT_NULL}
_OPPOSITES |= {opposite: operator for operator, opposite in _OPPOSITES.items()}
_MOST_VALUES = 500
_SAFE_SCALE = 18
"""With more places, Spark may round a decimal to compare it with a whole number."""


def filter_condition(reading: Reading, columns: Schema) -> Condition:
    """The filter's pushdown. `columns` are the columns that the database compares as the engine would."""
    ingestion = reading.bundle.ingestion
    # A load warns about deletions that its filter drops, so it must receive them.
    if not ingestion.filter_expression or reading.wanted.filtered_rows_too or ingestion.delete_when:
        return EVERY_ROW
    if ingestion.reshaping or sees_other_rows(ingestion):
        return EVERY_ROW
    origins = {new.lower(): columns[old] for old, new in unaltered(ingestion, columns.names).items()}
    try:
        tree = parse_filled(ingestion.filter_expression, parse_expression, reading.context.placeholder)
        return condition_of(tree, origins)
    except SqlError:  # the load reports it, at the filter's own key
        return EVERY_ROW


def condition_of(tree: exp.Expr, columns: Mapping[str, Column], negated: bool = False) -> Condition:
    """A condition that holds wherever the expression is true or, if `negated`, false.

    `columns` are keyed by lower-case name.
    """
    tree = tree.unnest()
    negated ^= bool(tree.args.get("negate"))

    def compared(left: exp.Expr, operator: str, constants: Sequence[exp.Expr]) -> Condition:
        return _comparison(_column(left, columns), _OPPOSITES[operator] if negated else operator, constants)

    if isinstance(tree, exp.Not):
        return condition_of(tree.this, columns, not negated)
    if isinstance(tree, exp.And | exp.Or):
        parts = tuple(condition_of(part, columns, negated) for part in tree.flatten())
        return Joined("AND" if isinstance(tree, exp.And) != negated else "OR", parts)
    if isinstance(tree, exp.Between):
        low, high = tree.args["low"], tree.args["high"]
        if low.is_string != high.is_string or tree.args.get("symmetric"):
            return EVERY_ROW
        return Joined("OR" if negated else "AND", (compared(tree.this, ">=", [low]), compared(tree.this, "<=", [high])))
    if isinstance(tree, exp.In) and 0 < len(tree.expressions) <= _MOST_VALUES:
        return compared(tree.this, "IN", tree.expressions)
    if isinstance(tree, exp.Is) and isinstance(tree.expression, exp.Null):
        return compared(tree.this, IS_NULL, [])
    if operator := _OPERATORS.get(type(tree)):
        if _column(tree.this, columns):
            return compared(tree.this, operator, [tree.expression])
        return compared(tree.expression, _MIRRORED.get(operator, operator), [tree.this])
    return compared(tree, "=", [exp.true()])


def _column(node: exp.Expr, columns: Mapping[str, Column]) -> Column | None:
    node = node.unnest()
    return columns.get(node.name.lower()) if isinstance(node, exp.Column) and not node.table else None


def _comparison(column: Column | None, operator: str, constants: Sequence[exp.Expr]) -> Condition:
    # Identical strings are equal under any collation. No other string comparison is safe to push down.
    if column is None or (column.type.kind is Kind.STRING and constants and operator not in ("=", "IN")):
        return EVERY_ROW
    values = tuple(value for each in constants if (value := _constant(each.unnest(), column.type)) is not None)
    return Comparison(column.name, operator, values) if len(values) == len(constants) else EVERY_ROW


def _constant(node: exp.Expr, type_: SqlType) -> Value | None:
    """The constant's value. None unless the engine compares it exactly with a column of this type."""
    if type_.kind is Kind.BOOLEAN:
        return bool(node.this) if isinstance(node, exp.Boolean) else None
    if type_.kind is Kind.STRING:  # some databases take an empty text for null
        return node.name if node.is_string and node.name.strip() and node.name.isprintable() else None
    if type_.kind in DATETIME_KINDS:
        if not (isinstance(node, exp.Cast) and node.this.is_string):
            return value_of(node.name, type_) if node.is_string else None
        written = type_from_node(node.to)
        is_alike = written.kind is Kind.DATE or (written.kind in TIMESTAMP_KINDS and type_.kind in TIMESTAMP_KINDS)
        return value_of(node.this.name, type_) if is_alike and value_of(node.this.name, written) else None
    sign, node = ("-", node.this) if isinstance(node, exp.Neg) and not node.this.is_string else ("", node)
    is_exact = isinstance(node, exp.Literal) and number_suffix(node) not in ("F", "D")
    number = value_of(sign + node.name, type_) if is_exact else None
    if type_.kind in INTEGER_DIGITS:
        return number if isinstance(number, int) else None
    # A decimal and a text are compared as doubles.
    if not isinstance(number, int | Decimal) or node.is_string or type_.scale > _SAFE_SCALE:
        return None
    whole, _, places = node.name.partition(".")
    return number if len(places) <= type_.scale and len(whole) + type_.scale <= 38 else None
