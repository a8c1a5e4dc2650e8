"""The columns that a bundle will produce, as far as they can be known before its source is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import retired_names
from contractforge.contracts.expressions import expressions_in, parameters_in
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import TableName
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, parse_filled
from contractforge.contracts.source_kinds import blaming_plugin
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.errors import ContractError, ContractForgeError, Problem, SqlError, UnsupportedSqlError
from contractforge.extras import missing_driver
from contractforge.impact.last_load import last_load
from contractforge.ingestion import deletion_flag, staging
from contractforge.ingestion.bare_deletions import dispensable_columns
from contractforge.ingestion.columns import follow_transforms, rename_columns, storable
from contractforge.ingestion.transforming.shape import apply_shape
from contractforge.ingestion.transforming.transforms import renamed, transform
from contractforge.sources.base import Shape, SourceKind
from contractforge.sources.unsupported_columns import selected_unsupported
from contractforge.sql.dialect import parse_query
from contractforge.sql.query_columns import QueryColumns
from contractforge.sql.tables import bind_tables
from contractforge.sql.types import Schema
from contractforge.steps.item_prediction import with_item_columns
from contractforge.workspace import Workspace

_KEYS_THAT_AFFECT_COLUMNS = {
    "source",
    "select_columns",
    "column_mapping",
    "shape",
    "schemas",
    "transform",
    "drop_columns",
}
Writers = Callable[[TableName], Sequence[Bundle]]


@dataclass
class Prediction:
    source: Shape = field(default_factory=Shape)
    produced: Shape = field(default_factory=Shape)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    """What could not be checked, apart from the columns that the contract names."""


def _shaped_names(ingestion: Ingestion, names: list[str]) -> list[str] | None:
    """The column names after `shape`, or None if they depend on the types."""
    if ingestion.reshaping is None:
        return names
    shape = ingestion.reshaping[1]
    return list(map(storable, shape.listed.values())) if shape.columns and not shape.flattens else None


def _keys_needing_types(ingestion: Ingestion) -> list[str]:
    """The keys that can be checked only with the columns' types."""
    paths = [each.path for each in expressions_in(ingestion)]
    paths += [ingestion.reshaping[0]] if ingestion.reshaping else []
    paths += [["transform", key] for key in ("cast", "standardize") if getattr(ingestion.transform, key)]
    return list(dict.fromkeys(".".join(map(str, path[: 1 if path[0] == "shape" else 2])) for path in paths))


class Predictor:
    def __init__(self, workspace: Workspace, context: RunContext, writers: Writers) -> None:
        self._workspace = workspace
        self._context = context
        self._writers = writers
        self._predictions: dict[str, Prediction] = {}

    def predict(self, bundle: Bundle) -> Prediction:
        if bundle.digest not in self._predictions:
            # A provisional entry ends the recursion for a bundle that reads its own table or is on a cycle.
            self._predictions[bundle.digest] = Prediction(
                produced=Shape(unknown_because=f"{bundle.target} feeds itself")
            )
            self._predictions[bundle.digest] = self._predict(bundle)
        return self._predictions[bundle.digest]

    def _context_of(self, bundle: Bundle) -> RunContext:
        return self._context.with_defaults(bundle.environment.default_parameters)

    def _placeholder_values(self, bundle: Bundle) -> Resolve:
        """Resolves a parameter to its value, and any placeholder without a value to an empty string."""
        values = self._context_of(bundle).parameters
        return lambda kind, name: values.get(name, "") if kind == "parameter" else ""

    def _unset_parameters(self, bundle: Bundle) -> list[str]:
        return [name for name in parameters_in(bundle.ingestion) if name not in self._context_of(bundle).parameters]

    def _predict(self, bundle: Bundle) -> Prediction:
        found = Prediction()
        found.unchecked += [f"the parameter '{name}' (it has no value here)" for name in self._unset_parameters(bundle)]
        if not self._trace_columns(bundle.with_parameters(self._placeholder_values(bundle)), found):
            why = found.source.unknown_because or "the types depend on the rows"
            found.unchecked += (
                [f"the types in {parts} ({why})"] if (parts := ", ".join(_keys_needing_types(bundle.ingestion))) else []
            )
        return found

    def _trace_columns(self, bundle: Bundle, found: Prediction) -> bool:
        """Follow the columns from the source to the table. Returns whether their types were followed too."""
        try:
            found.source = self._source(bundle, found)
        except SqlError as error:
            found.errors += bundle.problems([(["source", "query"], str(error))])
        except ContractError as error:
            found.errors += error.problems
        except ContractForgeError as error:
            found.source = Shape(unknown_because=self._context.secrets.redact(str(error)))
        self._allow_for_bare_deletions(bundle, found)
        unshaped = Shape(unknown_because=found.source.unknown_because or "the shape's columns depend on the rows")
        if bundle.ingestion.columns:
            found.produced = Shape.of(bundle.ingestion.declared_schema)
        else:
            found.produced = unshaped if bundle.ingestion.reshaping else found.source
        names = found.source.names or bundle.ingestion.select_columns
        if not names:
            return False
        ingestion = bundle.ingestion
        naming = rename_columns(ingestion, names)
        if found.source.typed:
            naming.errors.extend(selected_unsupported(ingestion, found.source.typed))
        found.warnings = naming.warnings
        found.errors += bundle.problems(naming.errors)
        shaped, pipeline = _shaped_names(ingestion, list(naming.renamed)), None
        # A shape's paths are checked against declared types alone: a sample of records may lack an optional field.
        is_sampled = ingestion.reshaping and ingestion.source.file_format and not ingestion.source.read.ddl
        with self._collecting_errors(bundle, found):
            if (
                found.source.typed
                and not naming.errors
                and not (is_sampled and self._workspace.store.open(bundle.target))
            ):
                planner = SchemaPlanner()
                started = renamed(bundle, planner, planner.declare(found.source.typed), naming)
                apply_shape(started)
                shaped, pipeline = started.data.names, started
            if shaped is None:
                return False
            produced, errors = follow_transforms(ingestion, shaped)
            if found.source.names:
                errors += deletion_flag.unknown_columns(ingestion, names, produced)
            found.produced = Shape(produced)
            found.errors += bundle.problems(errors)
            if pipeline and not errors:
                transform(pipeline, self._placeholder_values(bundle))
                found.produced = Shape.of(pipeline.data)
                staging.plan_verdicts(pipeline)
            return pipeline is not None
        return True  # `_collecting_errors` has recorded the error

    def _allow_for_bare_deletions(self, bundle: Bundle, found: Prediction) -> None:
        source, ingestion = found.source, bundle.ingestion
        if not (ingestion.delete_when and source.names and (table := self._workspace.store.open(bundle.target))):
            return
        if lacking := dispensable_columns(ingestion, source.names, table.schema):
            names = [column.name for column in lacking]
            typed = source.typed and Schema.of([*source.typed, *lacking])
            found.source = replace(source, names=[*source.names, *names], typed=typed)
            found.unchecked.append(f"whether the rows can do without {', '.join(names)} (deletions can)")

    @contextmanager
    def _collecting_errors(self, bundle: Bundle, found: Prediction) -> Iterator[None]:
        try:
            yield
        except ContractError as error:
            # Spark accepts much that the embedded engine refuses, and makes its own check before the write.
            if self._workspace.capabilities.runs_spark:
                found.unchecked += [f"{each} (left to Spark, with all that follows it)" for each in error.problems]
                return
            lacking = set(self._unset_parameters(bundle))
            unbound = {
                bundle.locator.problem(each.path, "").field
                for each in expressions_in(bundle.ingestion)
                if lacking & {name for _, name in PLACEHOLDER.findall(each.text)}
            }
            for problem in error.problems:
                if any(f"{key}.".startswith(f"{problem.field}.") for key in unbound):
                    found.unchecked.append(f"{problem.field} and all that follows it (it needs its parameter's value)")
                else:
                    found.errors.append(problem)

    def _source(self, bundle: Bundle, found: Prediction) -> Shape:
        source = bundle.ingestion.source
        if query := source.warehouse_query:
            return self._query(bundle, query, found)
        if bundle.reads:
            return self.table(bundle, bundle.reads[0])
        assert isinstance(source, SourceKind)
        if self._workspace.capabilities.submits_jobs and (refusal := source.refusal_in_a_job):
            found.errors += bundle.problems([(["source", "type"], refusal)])
        if source.conn_id and (refusal := self._context.secrets.connections.refusal(source.conn_id)):
            found.errors += bundle.problems([(["source", "conn_id"], refusal)])
        if missing := missing_driver(*source.extras):  # no error, so that a pull request's check needs no driver
            found.warnings += [] if self._workspace.capabilities.submits_jobs else [(["source"], missing)]
            if not source.read.ddl:
                return Shape(unknown_because=missing)
        with blaming_plugin(source.kind):
            shape = source.shape_before_read(bundle, self._context_of(bundle))
        if bundle.item_table:
            shape = with_item_columns(bundle, shape, self.table(bundle, bundle.item_table))
        found.unchecked += shape.unchecked
        return shape

    def _written_by(self, writer: Bundle) -> Shape:
        """The columns that a bundle writes.

        If they can't be predicted, its last load's columns, unless the contract has changed since.
        """
        predicted = self.predict(writer).produced
        if predicted.typed or not self._workspace.may_have_tables or writer.unchosen_environments:
            return predicted
        if (table := self._workspace.store.open(writer.target)) is None:
            return predicted
        last = last_load(writer, self._workspace.ledger(writer.evidence_home))
        if last is None or any(
            last.bundle.resolved.get(key) != writer.resolved.get(key) for key in _KEYS_THAT_AFFECT_COLUMNS
        ):
            return predicted
        if predicted.names is None:
            return replace(Shape.of(table.schema), as_last_loaded=(writer.stem,))
        return Shape.of(table.schema) if all(name in table.schema for name in predicted.names) else predicted

    def table(self, reader: Bundle, name: TableName) -> Shape:
        """The columns that `reader` will find in a table: the current ones, and the ones that its bundles will add."""
        writers = self._writers(name) if name != reader.target else []
        shapes = [
            Shape.of(w.ingestion.declared_schema) if w.ingestion.columns else self._written_by(w) for w in writers
        ]
        added = [column for writer in writers for column in writer.ingestion.mode.technical_schema]
        shapes.append(Shape.of(Schema.of(added)))
        if unknown := next((shape for shape in shapes if shape.names is None), None):
            return Shape(unknown_because=f"the columns of {name} aren't known yet: {unknown.unknown_because}")
        if not (writers and all(writer.ingestion.columns for writer in writers)):
            if table := self._workspace.store.open(name):
                retired = {old for writer in writers for old in retired_names(writer.ingestion)}
                shapes.insert(0, Shape.of(Schema.of(c for c in table.schema if c.name.lower() not in retired)))
            elif not writers:
                return Shape(unknown_because=f"{name} does not exist yet, and no bundle here writes it")
        names = {column.lower(): column for shape in shapes for column in shape.names or ()}
        typed = {column.name.lower(): column for shape in reversed(shapes) for column in shape.typed or ()}
        is_typed = typed.keys() == names.keys()
        schema = Schema.of(typed[key] for key in names) if is_typed else None
        stems = tuple(stem for shape in shapes for stem in shape.as_last_loaded)
        return Shape(schema.names if schema else list(names.values()), schema, as_last_loaded=stems)

    def _query(self, bundle: Bundle, text: str, found: Prediction) -> Shape:
        query, planner = parse_filled(text, parse_query, self._placeholder_values(bundle)), SchemaPlanner()
        assert isinstance(query, exp.Query)

        inputs = {name: self.table(bundle, name) for name in bundle.reads}
        stems = tuple(dict.fromkeys(stem for shape in inputs.values() for stem in shape.as_last_loaded))
        found.source = Shape(as_last_loaded=stems)
        relations = {name: planner.declare(shape.typed).name for name, shape in inputs.items() if shape.typed}
        reason = next((shape.unknown_because for shape in inputs.values() if shape.unknown_because), "")
        if len(relations) == len(inputs):
            bound = bind_tables(query, lambda parts: relations[bundle.queried_table(parts)])
            assert isinstance(bound, exp.Query)
            try:
                return replace(Shape.of(planner.define(bound).schema), as_last_loaded=stems)
            except UnsupportedSqlError:
                if not self._workspace.capabilities.runs_spark:
                    raise
                reason = "it uses SQL that only Spark can judge"
        by_name = QueryColumns(query, lambda parts: inputs.get(bundle.queried_table(parts), Shape()).names)
        by_name.check()
        has_names = all(shape.names is not None for shape in inputs.values())
        reason = reason or "the types of its tables depend on the rows"
        found.unchecked.append(f"the {'types' if has_names else 'columns and types'} in source.query ({reason})")
        return Shape(by_name.outputs, unknown_because=reason, as_last_loaded=stems)
