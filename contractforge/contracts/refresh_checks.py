"""Checks that a contract with `refresh` can be computed slice by slice, and finds each slice's expression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.expressions import expressions_in
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import Resolve, as_written, faults, parse_filled
from contractforge.contracts.shape import steps_of
from contractforge.errors import ContractError, suggestion
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression, parse_query, spark_sql
from contractforge.sql.row_expressions import row_faults
from contractforge.sql.slice_lineage import Lineage, comparable_form, is_traced, over_one_table
from contractforge.sql.slice_path import CrossesSlicesError, Level, levels_above, second_use
from contractforge.sql.tables import table_references
from contractforge.sql.types import parse_type

_QUERY = ("source", "query")
_PREFIX = "refresh can't compute one slice at a time: "
_UNTRACED = "__cf_untraced"


def refresh_errors(ingestion: Ingestion) -> Iterator[Finding]:
    """The errors that can be found without reading the query."""
    if (refresh := ingestion.refresh) is None:
        return
    if not (ingestion.mode.traits.replaces_slices and ingestion.replace_by):
        yield ["refresh"], "needs mode: replace, and replace_by"
        return
    if not ingestion.source.reads_warehouse or ingestion.source.path:
        yield ["refresh"], "needs a sql source, or a table source that names its table"
    if ingestion.watermark_columns:
        yield ["watermark_columns"], "not valid with refresh, which finds the changed rows itself"
    if ingestion.execution.windowing:
        yield ["execution"], "windows are not valid with refresh, which finds the slices to compute itself"
    given, slices = set(map(str.lower, refresh.by)), set(map(str.lower, ingestion.replace_by))
    if lacking := [name for name in ingestion.replace_by if name.lower() not in given]:
        yield ["refresh", "by"], f"needs an expression for each column of replace_by, and lacks {', '.join(lacking)}"
    for name, text in refresh.by.items():
        path = ["refresh", "by", name]
        if name.lower() not in slices:
            yield path, f"is not in replace_by.{suggestion(name, ingestion.replace_by)}"
        tree = parse_filled(str(text), parse_expression)
        yield from ((path, fault) for fault in faults(text, ("parameter",)))
        if any(row_faults(tree)) or tree.find(exp.Window):
            yield path, f"must be an expression over one row of {refresh.changed_in}"
    if not any(columns_in(parse_filled(str(text), parse_expression)) for text in refresh.by.values()):
        yield ["refresh", "by"], f"names no column of {refresh.changed_in}; for one slice, use mode: overwrite"


@dataclass(frozen=True)
class Slicing:
    table: TableName
    """The table whose changes are followed."""
    query: exp.Query
    by: Mapping[str, exp.Expr]
    """Each `replace_by` column as the query and the transforms compute it from a row of that table."""


def followed_table(bundle: Bundle) -> TableName:
    assert bundle.ingestion.refresh
    return bundle.real_name(split_name(bundle.ingestion.refresh.changed_in))


def _source_query(bundle: Bundle, resolve: Resolve) -> exp.Query:
    source = bundle.ingestion.source
    text = (
        source.warehouse_query or f"SELECT * FROM {bundle.written_target.sibling(split_name(str(source.table))).quoted}"
    )
    query = parse_filled(text, parse_query, resolve)
    assert isinstance(query, exp.Query)
    return query


def slicing_of(bundle: Bundle, resolve: Resolve = as_written, columns: Iterable[str] | None = None) -> Slicing:
    """`columns` are the followed table's columns. By default they are the columns that `refresh.by` names.

    Raises `ContractError` if a slice of the result may depend on rows outside it.
    """
    ingestion, refresh = bundle.ingestion, bundle.ingestion.refresh
    assert refresh
    table, query = followed_table(bundle), _source_query(bundle, resolve)
    declared = {name: parse_filled(str(text), parse_expression, resolve) for name, text in refresh.by.items()}
    known = [name for value in declared.values() for name in columns_in(value)] if columns is None else columns
    try:
        if bundle.target in bundle.reads:
            raise CrossesSlicesError(f"the query reads {bundle.target} itself, so each run changes its input")
        uses = [node for node, parts in table_references(query) if bundle.queried_table(parts) == table]
        if len(uses) > 1:
            raise second_use(str(table))
        levels = [*levels_above(uses[0], query, str(table)), *_transform_levels(ingestion, resolve)]
    except CrossesSlicesError as error:
        raise ContractError(bundle.problems([(_QUERY, f"{_PREFIX}{error}")])) from None
    lineage = Lineage(levels, set(map(str.lower, known)))
    traced = {name: lineage.output(name.lower()) for name in declared}
    findings: list[Finding] = [
        (["refresh", "by", name], fault)
        for name, value in traced.items()
        if (fault := _disagreement(name, value, declared[name], table, is_bound=resolve is not as_written))
    ]
    by = {name: value for name, value in traced.items() if value is not None}
    if not findings and (window := lineage.window_outside(list(by.values()))):
        findings.append(_window_finding(window, ingestion))
    if findings:
        raise ContractError(bundle.problems(findings))
    return Slicing(table, query, by)


def _without_casts(value: exp.Expr) -> exp.Expr:
    value = comparable_form(value)
    while isinstance(value, exp.Cast):
        value = value.this
    return value


def _disagreement(
    name: str, found: exp.Expr | None, given: exp.Expr, table: TableName, *, is_bound: bool
) -> str | None:
    """An error if `refresh.by` differs from the traced expression. Bound parameters' values are kept out of it."""
    if found is None:
        return f"the query has no column '{name}' that comes from {table} in this way"
    if is_traced(found) and _without_casts(found) == _without_casts(over_one_table(given)):
        return None
    if step := next((call for call in found.find_all(exp.Anonymous) if call.name == _UNTRACED), None):
        return f"{name} comes from {step.expressions[0].name}, which refresh can't follow; compute it in the query"
    shown = "another expression" if is_bound else spark_sql(found)
    if found.find(exp.Window) or any(row_faults(found)):
        return f"{_PREFIX}{name} is {shown}, and so comes from many rows; the query must group by the slice"
    return (
        f"must be the expression over {table} that gives {name}, and the query computes {name} as {shown}. "
        "Write the same here; a column of another table can't name a slice"
    )


def _window_finding(window: exp.Window, ingestion: Ingestion) -> Finding:
    select, slices = window.parent_select, ", ".join(ingestion.replace_by)
    path: KeyPath = (select and select.meta_get("path")) or _QUERY
    if list(path) == ["transform", "deduplicate"]:
        return [*path, "keys"], f"{_PREFIX}rows of different slices may be duplicates; add {slices} to the keys"
    call = window.this.find(exp.Anonymous)
    what = f"the window function {call.name}" if call else "a window function"
    return path, f"{_PREFIX}{what} sees other slices; add {slices} to its PARTITION BY"


def _projection(path: KeyPath, outputs: Mapping[str, exp.Expr]) -> Level:
    """A SELECT that passes on every column, and adds or replaces the `outputs`."""
    named = [exp.Alias(this=value, alias=build.identifier(name)) for name, value in outputs.items()]
    select = exp.Select(expressions=[*named, exp.Star()])
    select.meta["path"] = path
    return Level(select)


def _untraced(path: KeyPath, names: Iterable[str]) -> Level:
    return _projection(path, {name: build.call(_UNTRACED, ".".join(map(str, path))) for name in names})


def _transform_levels(ingestion: Ingestion, resolve: Resolve) -> Iterator[Level]:
    """The contract's transforms as SELECT levels above the query, in the order in which a load applies them."""

    def parsed(text: str) -> exp.Expr:
        return parse_filled(str(text), parse_expression, resolve)

    transform = ingestion.transform
    yield _projection(["column_mapping"], {new: build.column(old) for old, new in ingestion.column_mapping.items()})
    if ingestion.reshaping:
        at, shape = ingestion.reshaping
        yield _untraced(at, shape.model_copy(update={"columns": {}}).made)
        listed = {}
        for path, column in shape.columns.items():
            value: exp.Expr = build.column(steps_of(path)[0])
            for name in steps_of(path)[1:]:
                value = build.field(value, name)
            value = parsed(column.expression) if column.expression else value
            listed[shape.listed[path]] = build.cast(value, parse_type(column.cast)) if column.cast else value
        yield _projection([*at, "columns"], listed)
    casts = {name: build.cast(build.column(name), parse_type(to)) for name, to in transform.cast.items()}
    yield _projection(["transform", "cast"], casts)
    yield _untraced(["transform", "standardize"], transform.standardize)
    for name, text in transform.derive.items():
        yield _projection(["transform", "derive", name], {name: parsed(text)})
    yield _untraced(["transform", "composite_keys"], transform.composite_keys)
    if transform.deduplicate:
        rank = build.over(build.call("row_number"), build.columns(transform.deduplicate.keys).values())
        yield _projection(["transform", "deduplicate"], {_UNTRACED: rank})
    for each in expressions_in(ingestion):
        if "shape" not in each.path[:2] and list(each.path[:2]) != ["transform", "derive"]:
            yield _projection(each.path, {_UNTRACED: parsed(each.text)})
