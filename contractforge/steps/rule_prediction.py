"""Checking a bundle's `references` and `queries` rules against predicted columns, without reading a row."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.quality import QueryRule, Reference
from contractforge.contracts.rule_tables import (
    Parts,
    bind_rule_query,
    name_in_query,
    parse_rule_query,
    tables_in_query,
)
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.errors import ContractForgeError, SqlError
from contractforge.quality.references import matched_values, referenced_column
from contractforge.quality.rule import UnfitRuleError
from contractforge.sources.base import Shape
from contractforge.sql.query_columns import QueryColumns
from contractforge.sql.types import STRING, Schema
from contractforge.steps.prediction import Prediction


class RulePrediction:
    def __init__(
        self, bundle: Bundle, found: Prediction, shape_of: Callable[[TableName], Shape], *, runs_spark: bool
    ) -> None:
        self._bundle, self._found, self._shape_of, self._runs_spark = bundle, found, shape_of, runs_spark

    def check(self) -> None:
        """Add the errors and the postponed checks to the prediction."""
        rules = self._bundle.ingestion.quality_rules
        for index, reference in enumerate(rules.references):
            path: KeyPath = ["quality_rules", "references", index]
            with self._collecting(path):
                self._reference(reference, path)
        for index, rule in enumerate(rules.queries):
            with self._collecting(["quality_rules", "queries", index, "query"]):
                self._query(rule)

    @contextmanager
    def _collecting(self, path: KeyPath) -> Iterator[None]:
        try:
            yield
        except UnfitRuleError as error:
            self._found.errors += self._bundle.problems([error.finding])
        except SqlError as error:
            self._found.errors += self._bundle.problems([(path, str(error))])

    def _stored(self, name: TableName) -> Shape:
        try:
            return self._shape_of(name)
        except ContractForgeError:
            return Shape(unknown_because=f"{name} can't be read from here")

    def _shape(self, parts: Parts | None) -> Shape:
        target = self._bundle.target
        if parts and (name := self._bundle.consulted_name(parts)) != target:
            return self._stored(name)
        produced, stored = self._found.produced, self._stored(target)
        if produced.names is None:
            return produced
        added = self._bundle.ingestion.mode.technical_schema
        if produced.typed is None:
            return Shape([*produced.names, *(stored.names or ()), *added.names])
        # A stored column keeps its type, which the columns of an empty file don't show.
        columns = {column.name.lower(): column for column in (*produced.typed, *added, *(stored.typed or ()))}
        return Shape.of(Schema.of(columns.values()))

    def _reference(self, reference: Reference, path: KeyPath) -> None:
        own, other = self._found.produced.typed, self._shape(split_name(reference.table))
        if other.names is None:
            self._found.unchecked.append(f"the columns that {reference.rule_name} needs ({other.unknown_because})")
        elif own and other.typed and all(name in own for name in reference.columns):
            # A column that has only nulls is read as text, so text stands for the type that the table has.
            stored = self._stored(self._bundle.target).typed or own
            own = Schema.of((stored.find(each.name) or each) if each.type == STRING else each for each in own)
            matched_values(reference, path, own, other.typed)
        else:
            for _, name in reference.pairs:
                referenced_column(reference, path, name, list(other.names))

    def _query(self, rule: QueryRule) -> None:
        query = parse_rule_query(rule)
        shapes = {parts: self._shape(parts) for parts in (None, *tables_in_query(query))}
        QueryColumns(query, lambda parts: shapes.get(name_in_query(parts), Shape()).names).check()
        planner = SchemaPlanner()
        relations = {parts: planner.declare(shape.typed).name for parts, shape in shapes.items() if shape.typed}
        if len(relations) < len(shapes):
            reason = next((s.unknown_because for s in shapes.values() if s.unknown_because), "they depend on the rows")
            self._found.unchecked.append(f"the types in the query of {rule.name} ({reason})")
            return
        try:
            planner.define(bind_rule_query(query, relations.__getitem__))
        except SqlError as error:
            if not (self._runs_spark or PLACEHOLDER.search(rule.query)):
                raise
            self._found.unchecked.append(f"the query of {rule.name}, which is left to the load ({error})")
