"""The columns of a test's given rows, as far as the contracts show them. No source or warehouse is read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.file_options import file_options
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.rule_tables import parse_rule_query
from contractforge.ingestion import deletion_flag
from contractforge.ingestion.columns import is_reserved, storable
from contractforge.ingestion.needed_columns import row_mentions, source_mentions
from contractforge.sql.dialect import parse_query
from contractforge.sql.types import Column, Schema, parse_type
from contractforge.steps.prediction import Predictor
from contractforge.testing.tables import Known
from contractforge.testing.values import distinct
from contractforge.workspace import Workspace


def cast_types(ingestion: Ingestion) -> Schema:
    derived = set(map(str.lower, ingestion.transform.derive))
    return Schema.of(Column(n, parse_type(t)) for n, t in ingestion.transform.cast.items() if n.lower() not in derived)


def in_source(ingestion: Ingestion, names: list[str]) -> list[str]:
    """The source's names for these target columns, without the columns that the load computes."""
    made = {name.lower() for name in (*ingestion.transform.derive, *ingestion.transform.composite_keys)}
    old_names = {storable(new).lower(): old for old, new in ingestion.column_mapping.items()}
    kept = (name for name in names if name.lower() not in made and not is_reserved(ingestion, name))
    return [] if ingestion.reshaping else [old_names.get(name.lower(), name) for name in kept]


def named_of_source(ingestion: Ingestion) -> list[str]:
    named = [*(name for _, name in row_mentions(ingestion)), *deletion_flag.named_columns(ingestion)]
    return [*(name for _, name in source_mentions(ingestion)), *in_source(ingestion, named)]


def used_of_source(ingestion: Ingestion, given: list[str]) -> list[str]:
    """The columns that the contract needs and the given rows omit. A column in `required_columns` stays missing."""
    skipped = {
        storable(n).lower() for n in (*given, *in_source(ingestion, [*ingestion.quality_rules.required_columns]))
    }
    return distinct(name for name in named_of_source(ingestion) if storable(name).lower() not in skipped)


def used_of_table(bundle: Bundle, name: TableName) -> Iterator[str]:
    """The table's columns that the `references` rules and the queries name unambiguously."""
    rules = bundle.ingestion.quality_rules
    for reference in rules.references:
        if bundle.real_name(split_name(reference.table)) == name:
            yield from (column for _, column in reference.pairs)
    text = bundle.ingestion.source.warehouse_query
    for query in (*([parse_filled(text, parse_query)] if text else []), *map(parse_rule_query, rules.queries)):
        try:
            yield from _used_by_query(bundle, query, name)
        except (SqlglotError, ValueError):
            continue  # the load reports it


def _used_by_query(bundle: Bundle, query: exp.Expr, name: TableName) -> Iterator[str]:
    for scope in traverse_scope(query):
        aliases = {each.alias.lower() for each in scope.expression.expressions}
        aliases -= {
            column.name.lower() for each in scope.expression.expressions for column in each.find_all(exp.Column)
        }
        for alias, (_, origin) in scope.selected_sources.items():
            if isinstance(origin, exp.Table) and bundle.real_name([p.name.lower() for p in origin.parts]) == name:
                for column in scope.columns:
                    is_alone = not column.table and len(scope.selected_sources) == 1
                    if column.table.lower() == alias.lower() or (is_alone and column.name.lower() not in aliases):
                        yield column.name
                joins = scope.expression.args.get("joins") or ()
                yield from (each.name for join in joins for each in join.args.get("using") or ())


class Upstreams:
    """Predicts the columns of the project's tables. It reads no source file, so every machine gets the same result."""

    def __init__(self, loader: Loader, empty: Workspace) -> None:
        self._loader = loader
        self._predictor = Predictor(empty, RunContext(), self._writers)
        self._known: dict[TableName, Known] = {}

    def _writers(self, name: TableName) -> list[Bundle]:
        return list(map(_without_files, self._loader.writers_of(name)))

    def known(self, name: TableName) -> Known:
        if name not in self._known:
            writers = self._writers(name)
            self._known[name] = self._written_by(writers[0]) if len(writers) == 1 else Known()
        return self._known[name]

    def _written_by(self, writer: Bundle) -> Known:
        ingestion, source = writer.ingestion, writer.ingestion.source
        whole = ingestion.declared_schema if ingestion.columns else self._predictor.predict(writer).produced.typed
        own = whole or cast_types(ingestion)
        types = Schema.of([*own, *(column for column in ingestion.mode.technical_schema if column.name not in own)])
        reads_text = source.file_format in ("csv", "excel") and not file_options(source).inferSchema
        makes_none = not (ingestion.transform.derive or ingestion.reshaping or source.read.folder_columns)
        return Known(types, whole is not None, reads_text and makes_none, ingestion)


def _without_files(bundle: Bundle) -> Bundle:
    if not bundle.ingestion.source.path:
        return bundle
    source = bundle.ingestion.source.model_copy(update={"path": None})
    return replace(bundle, ingestion=bundle.ingestion.model_copy(update={"source": source}))
