"""The expressions over a row that an ingestion contract holds: finding them, checking them and binding parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.fields import Finding, Model
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, faults, fill, parse_filled, strings_in
from contractforge.sql import build
from contractforge.sql.dialect import ParsedSql, parse_expression
from contractforge.sql.row_expressions import row_faults

_RULES = "quality_rules"
_DELETIONS = ("scd2_apply_as_deletes", "delete_when")


class KeyedExpression(NamedTuple):
    path: KeyPath
    text: str


def expressions_in(ingestion: Ingestion) -> Iterator[KeyedExpression]:
    """The contract's row expressions, in the order in which a load computes them."""
    if ingestion.reshaping:
        at, shape = ingestion.reshaping
        for path, column in shape.columns.items():
            if column.expression:
                yield KeyedExpression([*at, "columns", path, "expression"], column.expression)
    for name, text in ingestion.transform.derive.items():
        yield KeyedExpression(["transform", "derive", name], text)
    if ingestion.filter_expression:
        yield KeyedExpression(["filter_expression"], ingestion.filter_expression)
    deduplicate = ingestion.transform.deduplicate
    for index, ordering in enumerate(deduplicate.order_by if deduplicate else ()):
        if ordering.expression:
            yield KeyedExpression(["transform", "deduplicate", "order_by", index, "expression"], ordering.expression)
    for entry_path, entry in ingestion.quality_rules.sql_conditions():
        yield KeyedExpression([*entry_path, "expression"], entry.expression)
    yield from (KeyedExpression([key], text) for key in _DELETIONS if (text := getattr(ingestion, key)))


def expression_errors(ingestion: Ingestion) -> Iterator[Finding]:
    for path, text in expressions_in(ingestion):
        yield from ((path, fault) for fault in dict.fromkeys(row_faults(parse_filled(text, parse_expression))))
    takes_parameters = {("idempotency_key",), *(tuple(each.path) for each in expressions_in(ingestion))}
    takes_parameters |= {tuple(path) for path, _ in ingestion.quality_rules.values_taking_parameters()}
    keys = {"transform", "shape", _RULES, "filter_expression", *_DELETIONS, "idempotency_key"}
    for path, text in strings_in(ingestion.model_dump(include=keys, exclude_defaults=True)):
        if (path[:2], path[-1]) != ((_RULES, "queries"), "query"):  # `QueryRule` has checked its placeholders
            yield from ((path, fault) for fault in faults(text, ("parameter",) if path in takes_parameters else ()))


def parameters_in(ingestion: Ingestion) -> dict[str, KeyPath]:
    """Each parameter that a load needs, to the path of the first key that uses it."""
    texts = [*strings_in(ingestion.source.model_dump(exclude_defaults=True), ("source",))]
    texts += [*expressions_in(ingestion), *ingestion.quality_rules.values_taking_parameters()]
    texts += [([_RULES, "queries", at, "query"], each.query) for at, each in enumerate(ingestion.quality_rules.queries)]
    texts.append((["idempotency_key"], ingestion.idempotency_key or ""))
    found: dict[str, KeyPath] = {}
    for path, text in texts:
        for kind, name in PLACEHOLDER.findall(text):
            if kind == "parameter":
                found.setdefault(name, path)
    return found


def parameters_of_rows(ingestion: Ingestion) -> list[str]:
    """The parameters that can change a load's rows: all except those used only in `idempotency_key`."""
    return [name for name, path in parameters_in(ingestion).items() if list(path) != ["idempotency_key"]]


def with_parameters(ingestion: Ingestion, resolve: Resolve, *, rules_only: bool = False) -> Ingestion:
    """The contract with each parameter bound as a string literal. Its text, and so its digest, stay as written.

    `rules_only` is for rows that have been through the transforms already, as in a replay.
    """

    def expression(text: str) -> exp.Expr:
        return parse_filled(text, parse_expression, resolve)

    def value(text: str) -> exp.Expr:
        return build.literal(fill(text, resolve))

    places: list[tuple[KeyPath, str, Callable[[str], exp.Expr]]]
    places = [(each.path, each.text, expression) for each in expressions_in(ingestion)]
    places += [(path, text, value) for path, text in ingestion.quality_rules.values_taking_parameters()]
    for path, text, parse in places:
        if PLACEHOLDER.search(text) and (not rules_only or path[0] in (_RULES, *_DELETIONS)):
            ingestion = _with_value(ingestion, path, ParsedSql.of(text, parse(str(text))))
    return ingestion


def _with_value(node: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(node, Model):
        return node.model_copy(update={str(key): _with_value(getattr(node, str(key)), rest, value)})
    if isinstance(node, dict):
        return {**node, key: _with_value(node[key], rest, value)}
    return tuple(_with_value(item, rest, value) if index == key else item for index, item in enumerate(node))
