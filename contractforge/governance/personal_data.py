"""Which of a table's columns are not to be shown, because they hold PII or were made from it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import renames
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.loading import Entry
from contractforge.contracts.names import TableName
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.shape import steps_of
from contractforge.governance.access_items import COLUMN_MASK
from contractforge.governance.catalog import Catalog
from contractforge.sql.dialect import parse_expression, parse_query

ALL = "*"
"""In a set of PII columns, this name means that any column may hold PII."""


def declared_in(bundle: Bundle) -> Iterator[str]:
    yield from (name for names in bundle.ingestion.subject_columns.values() for name in names)
    yield from bundle.annotations.pii if bundle.annotations else ()
    yield from (mask.column for mask in (bundle.access.column_masks if bundle.access else ()))


def tagged_or_masked_in(catalog: Catalog, table: TableName) -> Iterator[str]:
    labels = catalog.labels(table)
    for label, value in labels.values.items() if labels else ():
        if label.column and label.key == "pii" and value.lower() != "false":
            yield label.column
    yield from (item.column for item in catalog.protections(table) if item.kind == COLUMN_MASK)
    yield from (column for each in catalog.tag_policies(table, anyone=True).matches for column in each.masked)


def _names_in(tree: exp.Expr) -> list[str]:
    return [identifier.name for identifier in tree.find_all(exp.Identifier)]


def _related_columns(ingestion: Ingestion) -> Iterator[Sequence[str]]:
    """Groups of columns in which one column is computed from the others."""
    yield from ingestion.column_mapping.items()
    yield from renames(ingestion)
    yield from for_each.columns.items() if (for_each := for_each_of(ingestion.source)) else ()
    yield from ([name, *parts] for name, parts in ingestion.transform.composite_keys.items())
    yield from ([name, *_names_in(parse_expression(text))] for name, text in ingestion.transform.derive.items())
    if ingestion.reshaping:
        shape = ingestion.reshaping[1]
        yield from ([step.name, *steps_of(step.column)] for step in shape.parse_json)
        yield from ([step.name, *steps_of(step.path)] for step in shape.arrays)
        yield from ([step.alias, *steps_of(path)] for step in shape.zip_arrays for path in step.columns)
        for path, name in shape.listed.items():
            yield [name, *steps_of(path), *_names_in(parse_expression(shape.columns[path].expression or "NULL"))]
    yield from (pair for reference in ingestion.quality_rules.references for pair in reference.pairs)
    if query := _query(ingestion):
        yield from _aliased_columns(query)


def _aliased_columns(query: exp.Expr) -> Iterator[list[str]]:
    tables = {table.alias_or_name for table in query.find_all(exp.Table, exp.Subquery)}
    fields = (output for output in _unnamed_outputs(query) if isinstance(output, exp.Column))  # such as `person.age`
    for alias in (*query.find_all(exp.Alias), *fields):
        qualifiers = [c.parts[0] for c in alias.find_all(exp.Column) if c.table and c.parts[0].name in tables]
        yield [each.name for each in alias.find_all(exp.Identifier) if not any(each is q for q in qualifiers)]


def _unnamed_outputs(query: exp.Expr) -> Iterator[exp.Expr]:
    """The outputs without an alias, in each SELECT that feeds the result. A cast keeps its value's name."""
    for select in query.find_all(exp.Select):
        if not select.find_ancestor(exp.Where, exp.Having, exp.Qualify, exp.Alias):
            outputs = (output for output in select.expressions if not isinstance(output, exp.Alias))
            yield from (output.this if isinstance(output, exp.Cast) else output for output in outputs)


def _with_related(found: set[str], related: Iterable[Sequence[str]]) -> set[str]:
    groups = [set(map(str.lower, group)) for group in related]
    while wider := [group for group in groups if group & found and group - found]:
        found = found.union(*wider)
    return found


def personal_outputs(query: exp.Expr, personal: set[str]) -> set[str]:
    """The names under which a query may return the `personal` columns of its tables."""
    starts = tuple(personal)  # a flattened struct's fields start with its name
    found = personal | {name.lower() for name in _names_in(query) if name.lower().startswith(starts)}
    found = _with_related(found, _aliased_columns(query))
    return {ALL} if found and _hides_its_lineage(query, found) else found


def _query(ingestion: Ingestion) -> exp.Expr | None:
    query = ingestion.source.warehouse_query
    return parse_filled(query, parse_query) if query else None


def _hides_its_lineage(query: exp.Expr, personal: set[str]) -> bool:
    """Whether the query matches columns by position, or passes values on without naming their columns."""
    stars = [star.parent if isinstance(star.parent, exp.Column) else star for star in query.find_all(exp.Star)]
    # The engine names these: `col` for an explode, and a field's name for `inline`.
    computed = [
        output for output in _unnamed_outputs(query) if not (isinstance(output, exp.Column) or _is_count(output))
    ]
    computed += query.find_all(exp.Lateral, exp.Unnest)
    return bool(
        query.find(exp.SetOperation, exp.Pivot)
        or any(alias.columns for alias in query.find_all(exp.TableAlias))
        or any(not (isinstance(star.parent, exp.Select) or _is_count(star.parent)) for star in stars)
        or any(name.lower() in personal for each in (*stars, *computed) for name in _names_in(each))
        or any(_is_one_value(star.parent) for star in stars if isinstance(star.parent, exp.Select))
    )


def _is_count(node: exp.Expr | None) -> bool:
    return isinstance(node, exp.Anonymous) and node.name.lower() == "count"


def _is_one_value(select: exp.Expr) -> bool:
    """Whether the SELECT is a scalar subquery in an output, as in `SELECT (SELECT * FROM t) AS x`."""
    node = select
    while node.parent and not isinstance(node.parent, exp.Exists):
        if isinstance(node.parent, exp.Select) and node.arg_key == "expressions":
            return True
        node = node.parent
    return False


def lineage_of(bundle: Bundle, may_write: Callable[[TableName], Sequence[Entry]]) -> list[Bundle] | None:
    """The bundle and all bundles upstream of it. None if one of them is invalid."""
    lineage = [bundle]
    tables: set[TableName] = set()
    for each in lineage:
        for table in {each.target, *each.reads, *each.consults} - tables:
            tables.add(table)
            writers = [entry.bundle for entry in may_write(table)]
            if None in writers:
                return None
            lineage += filter(None, writers)
    return lineage


def personal_columns(bundle: Bundle, may_write: Callable[[TableName], Sequence[Entry]], catalog: Catalog) -> set[str]:
    """The PII columns in lower case. PII upstream counts too, and so does every column made from or into one."""
    if (lineage := lineage_of(bundle, may_write)) is None:  # an invalid contract can't say which columns are PII
        return {ALL}
    tables = {table for each in lineage for table in (each.target, *each.reads, *each.consults)}
    found = {name.lower() for each in lineage for name in declared_in(each)}
    found |= {name.lower() for table in tables for name in tagged_or_masked_in(catalog, table)}
    found = _with_related(found, (group for each in lineage for group in _related_columns(each.ingestion)))
    queries = filter(None, (_query(each.ingestion) for each in lineage))
    return {ALL} if found and any(_hides_its_lineage(query, found) for query in queries) else found
