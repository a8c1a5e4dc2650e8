"""Which of a table's columns are not to be shown, because they hold PII or were made from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import TableName
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.shape import steps_of
from contractforge.contracts.sources import Family
from contractforge.governance.access_items import COLUMN_MASK
from contractforge.governance.catalog import Catalog
from contractforge.sql.dialect import parse_expression, parse_query

ALL = "*"
"""Among the names: any column may hold PII."""


def declared_in(bundle: Bundle) -> Iterator[str]:
    yield from bundle.annotations.pii if bundle.annotations else ()
    yield from (mask.column for mask in (bundle.access.column_masks if bundle.access else ()))


def marked_in(catalog: Catalog, table: TableName) -> Iterator[str]:
    labels = catalog.labels(table)
    for label, value in labels.values.items() if labels else ():
        if label.column and label.key == "pii" and value.lower() != "false":
            yield label.column
    yield from (item.column for item in catalog.protections(table) if item.kind == COLUMN_MASK)


def _names_in(tree: exp.Expr) -> list[str]:
    return [identifier.name for identifier in tree.find_all(exp.Identifier)]


def _kin(ingestion: Ingestion) -> Iterator[Sequence[str]]:
    """Groups of columns of which one is made from the others."""
    yield from ingestion.column_mapping.items()
    yield from ([name, *parts] for name, parts in ingestion.transform.composite_keys.items())
    yield from ([name, *_names_in(parse_expression(text))] for name, text in ingestion.transform.derive.items())
    if ingestion.reshaping:
        shape = ingestion.reshaping[1]
        yield from ([step.name, *steps_of(step.column)] for step in shape.parse_json)
        yield from ([step.name, *steps_of(step.path)] for step in shape.arrays)
        yield from ([step.alias, *steps_of(path)] for step in shape.zip_arrays for path in step.columns)
        for path, name in shape.listed.items():
            yield [name, *steps_of(path), *_names_in(parse_expression(shape.columns[path].expression or "NULL"))]
    if ingestion.source.family is Family.SQL and ingestion.source.query:
        query = parse_filled(ingestion.source.query, parse_query)
        yield from ([alias.alias, *(c.name for c in alias.find_all(exp.Column))] for alias in query.find_all(exp.Alias))
        # These name columns by position, so nothing says where a value went.
        if query.find(exp.SetOperation, exp.Pivot) or any(each.columns for each in query.find_all(exp.TableAlias)):
            yield [ALL, *_names_in(query)]


def personal_columns(bundle: Bundle, writers: Callable[[TableName], Sequence[Bundle]]) -> set[str]:
    """In lower case. What a contract upstream marks counts too, and so does all that is kin to a marked column."""
    lineage = [bundle]
    for each in lineage:
        known = {other.stem for other in lineage}
        lineage += [w for table in (each.target, *each.reads) for w in writers(table) if w.stem not in known]
    found = {name.lower() for each in lineage for name in declared_in(each)}
    groups = [set(map(str.lower, group)) for each in lineage for group in _kin(each.ingestion)]
    while wider := [group for group in groups if group & found and group - found]:
        found = found.union(*wider)
    return found
