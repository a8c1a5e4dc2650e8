"""Whether a contract gives the same result for the same input rows, so that computing only the changed part is safe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_origins import altered_columns
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.expressions import expressions_in
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.placeholders import PLACEHOLDER, parse_filled
from contractforge.ingestion.staging import ranking_columns
from contractforge.ingestion.volatility import uses_clock_or_chance
from contractforge.sql.dialect import parse_expression
from contractforge.sql.row_expressions import AGGREGATES, WINDOW_FUNCTIONS
from contractforge.sql.tables import ROW_GENERATORS

_SESSION_DEPENDENT = (exp.TableSample, exp.CurrentUser, exp.SessionUser, exp.CurrentCatalog, exp.CurrentSchema)


def unrepeatable(bundle: Bundle, context: RunContext, query: exp.Query, columns: Iterable[str]) -> str | None:
    """Why the same input may give another result at another time. `columns` are those of the query's tables."""
    ingestion = bundle.ingestion
    if any(kind == "secret" for kind, _ in PLACEHOLDER.findall(ingestion.source.query or "")):
        return "the query uses a secret, and whether that has changed is not recorded"
    names = [*columns, *(alias.alias for alias in query.find_all(exp.Alias)), *ingestion.transform.derive]
    trees: list[tuple[KeyPath, exp.Expr]] = [(["the query"], query), *_expressions(ingestion, context)]
    return next(filter(None, (_why_unrepeatable(path, tree, names) for path, tree in trees)), None)


def unrepeatable_choice(ingestion: Ingestion, context: RunContext, columns: Iterable[str]) -> str | None:
    """Why the same source rows may get other keys in a later run, or be filtered or deduplicated differently."""
    names, reasons = [*columns, *ingestion.transform.derive], dict[str, str | None]()

    def inherited(used: Iterable[str]) -> str | None:
        return next(filter(None, (reasons.get(name.lower()) for name in used)), None)

    shaped = ingestion.reshaping[1].listed if ingestion.reshaping else {}
    for path, tree in _expressions(ingestion, context):
        reason = _why_unrepeatable(path, tree, names) or inherited(columns_in(tree))
        if list(path[:2]) == ["transform", "derive"]:
            reasons[str(path[2]).lower()] = reason
        elif "shape" in path[:2]:
            reasons[shaped[str(path[-2])].lower()] = reason
        elif reason and path[0] != "quality_rules":
            return reason
    reasons |= {name.lower(): inherited(parts) for name, parts in ingestion.transform.composite_keys.items()}
    return inherited([*ingestion.keys, *ingestion.change_order, *ranking_columns(ingestion)])


def window_across(keys: Iterable[str], ingestion: Ingestion, context: RunContext) -> str | None:
    """The first contract key with a window function that is not partitioned by all of `keys`.

    Without `keys`, any window function counts.
    """
    wanted = set(map(str.lower, keys))
    for path, tree in _expressions(ingestion, context):
        for window in tree.find_all(exp.Window):
            parts = (part for part in window.args.get("partition_by") or () if isinstance(part, exp.Column))
            partitions = {part.name.lower() for part in parts if not part.table} - altered_columns(ingestion)
            if not (wanted and wanted <= partitions):
                return ".".join(map(str, path))
    return None


def _expressions(ingestion: Ingestion, context: RunContext) -> Iterator[tuple[KeyPath, exp.Expr]]:
    for each in expressions_in(ingestion):
        yield each.path, parse_filled(str(each.text), parse_expression, context.placeholder)


def _why_unrepeatable(path: KeyPath, tree: exp.Expr, columns: Iterable[str]) -> str | None:
    from contractforge.spark_sql.functions import FUNCTIONS  # slow to import

    where, known = ".".join(map(str, path)), {*FUNCTIONS, *AGGREGATES, *WINDOW_FUNCTIONS, *ROW_GENERATORS}
    if uses_clock_or_chance(tree, columns) or tree.find(*_SESSION_DEPENDENT):
        return f"{where} depends on the clock, chance or the user"
    if any(column.parts[0].name.lower() == "_metadata" for column in tree.find_all(exp.Column)):
        return f"{where} depends on the files that hold the rows"
    for call in tree.find_all(exp.Anonymous):
        is_qualified = isinstance(call.parent, exp.Dot) and call.arg_key == "expression"
        if is_qualified or call.name.lower() not in known:
            return f"{where} calls {call.name}, which is not known to depend on its arguments alone"
    return None
