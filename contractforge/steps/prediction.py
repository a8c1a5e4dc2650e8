"""The columns that a bundle will produce, as far as they can be known before its source is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding
from contractforge.contracts.file_options import file_options
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.sources import SPARK_FORMATS, Family, Source
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.errors import ContractError, ContractForgeError, Problem, SqlError, UnsupportedSqlError
from contractforge.ingestion import staging
from contractforge.ingestion.columns import follow_transforms, rename_columns, storable
from contractforge.ingestion.schema_policy import TECHNICAL_TYPES
from contractforge.ingestion.shape import apply_shape
from contractforge.ingestion.transforms import renamed, transform
from contractforge.sources import csv_files
from contractforge.sources.databases.native_sql import native_query
from contractforge.sources.files import read_path
from contractforge.sources.listing import list_files
from contractforge.sources.reading import filled_source
from contractforge.sources.request import Wanted
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import bind_tables
from contractforge.sql.types import STRING, Column, Schema, parse_schema, parse_type
from contractforge.storage.locations import is_url, size_of
from contractforge.workspace import Workspace

_WORTH_READING_BYTES = 16 * 1024 * 1024
Writers = Callable[[TableName], Sequence[Bundle]]


@dataclass(frozen=True)
class Shape:
    """Columns: their names, with their types if those are known too. Without names, `unknown_because` says why."""

    names: Sequence[str] | None = None
    typed: Schema | None = None
    unknown_because: str = ""

    @classmethod
    def of(cls, schema: Schema) -> Shape:
        return cls(schema.names, schema)


@dataclass
class Prediction:
    source: Shape = field(default_factory=Shape)
    produced: Shape = field(default_factory=Shape)
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)


def _declared(bundle: Bundle) -> Shape:
    columns = bundle.ingestion.columns
    return Shape.of(Schema.of(Column(name, parse_type(column.type)) for name, column in columns.items()))


def _shaped_names(ingestion: Ingestion, names: list[str]) -> list[str] | None:
    """As far as they can be told without types."""
    if ingestion.reshaping is None:
        return names
    shape = ingestion.reshaping[1]
    return list(map(storable, shape.listed.values())) if shape.columns and not shape.flattens else None


class Predictor:
    def __init__(self, workspace: Workspace, context: RunContext, writers: Writers) -> None:
        self._workspace = workspace
        self._context = context
        self._writers = writers
        self._known: dict[str, Prediction] = {}

    def predict(self, bundle: Bundle) -> Prediction:
        if bundle.digest not in self._known:
            # Stands in while the work goes on, for a bundle that reads its own table or is on a cycle.
            self._known[bundle.digest] = Prediction(produced=Shape(unknown_because=f"{bundle.target} feeds itself"))
            self._known[bundle.digest] = self._predict(bundle)
        return self._known[bundle.digest]

    def _predict(self, bundle: Bundle) -> Prediction:
        found = Prediction()
        try:
            found.source = self._source(bundle)
        except SqlError as error:
            found.errors += bundle.problems([(["source", "query"], str(error))])
        except ContractError as error:
            found.errors += error.problems
        except ContractForgeError as error:
            found.source = Shape(unknown_because=self._context.secrets.redact(str(error)))
        unshaped = Shape(unknown_because=found.source.unknown_because or "the shape's columns depend on the rows")
        found.produced = (
            _declared(bundle) if bundle.ingestion.columns else unshaped if bundle.ingestion.reshaping else found.source
        )
        names = found.source.names or bundle.ingestion.select_columns
        if not names:
            return found
        ingestion = bundle.ingestion
        naming = rename_columns(ingestion, names)
        found.warnings = naming.warnings
        found.errors += bundle.problems(naming.errors)
        shaped, pipeline = _shaped_names(ingestion, list(naming.renamed)), None
        # A shape's paths are checked against declared types alone: a sample of records may lack an optional field.
        is_sampled = ingestion.reshaping and ingestion.source.file_format and not ingestion.source.read.ddl
        with self._judged(found):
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
                return found
            produced, errors = follow_transforms(ingestion, shaped)
            found.produced = Shape(produced)
            found.errors += bundle.problems(errors)
            if pipeline and not errors:
                transform(pipeline, lambda *_: "")
                found.produced = Shape.of(pipeline.data)
                staging.plan_verdicts(pipeline)
        return found

    @contextmanager
    def _judged(self, found: Prediction) -> Iterator[None]:
        try:
            yield
        except ContractError as error:
            # Spark takes much that the embedded engine's rules refuse, and judges it itself before the write.
            found.errors += error.problems if self._workspace.engine_name == "embedded" else ()

    def _source(self, bundle: Bundle) -> Shape:
        source = bundle.ingestion.source
        if source.family is Family.FRAME:
            return Shape(unknown_because="the rows are passed in when the load starts")
        if source.family is Family.SQL and source.query:
            return self._query(bundle, source.query)
        is_raw = source.response is not None and source.response.mode == "raw"
        if source.read.ddl and not is_raw and (source.is_postgres or source.file_format not in (None, "delta")):
            return Shape.of(parse_schema(source.read.ddl))
        if bundle.reads:
            return self._table(bundle, bundle.reads[0])
        if source.family is Family.DATABASE:
            native_query(source, lambda *_: "")
        # Validating reaches no other machine, and of incremental files only the load knows which count.
        elif source.path and source.family is not Family.INCREMENTAL_FILES:
            filled = filled_source(bundle, self._context)
            if not is_url(filled.path or ""):
                return self._files(bundle, filled)
        return Shape(unknown_because="the source's columns are known only when it is read")

    def _files(self, bundle: Bundle, source: Source) -> Shape:
        options, is_csv = file_options(source), source.file_format == "csv"
        files = list_files(source, bundle.root, []) if source.file_format != "delta" else []
        is_cheap = source.file_format == "parquet" or sum(map(size_of, files)) <= _WORTH_READING_BYTES
        is_cheap = is_cheap and source.file_format not in SPARK_FORMATS
        if is_cheap and not bundle.ingestion.columns and (options.inferSchema or not is_csv):
            return self._read(bundle, source)
        if not is_csv:
            return Shape(unknown_because="the source's columns are known only when it is read")
        names = list({name.lower(): name for file in files for name in csv_files.column_names(file, options)}.values())
        if not names:
            return Shape(unknown_because="the source is empty")
        return Shape(names) if options.inferSchema else Shape.of(Schema.of(Column(name, STRING) for name in names))

    @staticmethod
    def _read(bundle: Bundle, source: Source) -> Shape:
        from contractforge.engines.embedded.engine import EmbeddedEngine

        engine = EmbeddedEngine()
        try:
            rows = read_path(source, bundle.root, engine, Wanted()).rows
        finally:
            engine.release()
        return Shape.of(rows.schema) if rows else Shape(unknown_because="the source is empty")

    def _table(self, reader: Bundle, name: TableName) -> Shape:
        """What its bundles will have written by the time it is read, on top of what it holds now."""
        writers = self._writers(name) if name != reader.target else []
        shapes = [_declared(w) if w.ingestion.columns else self.predict(w).produced for w in writers]
        added = [Column(column, TECHNICAL_TYPES[column]) for w in writers for column in w.ingestion.mode.added_columns]
        shapes.append(Shape.of(Schema.of(added)))
        if unknown := next((shape for shape in shapes if shape.names is None), None):
            return Shape(unknown_because=f"the columns of {name} aren't known yet: {unknown.unknown_because}")
        if not (writers and all(writer.ingestion.columns for writer in writers)):
            if table := self._workspace.store.open(name):
                shapes.insert(0, Shape.of(table.schema))
            elif not writers:
                return Shape(unknown_because=f"{name} does not exist yet, and no bundle here writes it")
        names = {column.lower(): column for shape in shapes for column in shape.names or ()}
        typed = {column.name.lower(): column for shape in reversed(shapes) for column in shape.typed or ()}
        return (
            Shape.of(Schema.of(typed[key] for key in names))
            if typed.keys() == names.keys()
            else Shape(list(names.values()))
        )

    def _query(self, bundle: Bundle, text: str) -> Shape:
        query, planner = parse_filled(text, parse_query), SchemaPlanner()
        assert isinstance(query, exp.Query)
        inputs = {name: self._table(bundle, name) for name in bundle.reads}
        relations = {name: planner.declare(shape.typed).name for name, shape in inputs.items() if shape.typed}
        if len(relations) == len(inputs):
            bound = bind_tables(query, lambda parts: relations[bundle.real_name(split_name(".".join(parts)))])
            assert isinstance(bound, exp.Query)
            try:
                return Shape.of(planner.define(bound).schema)
            except UnsupportedSqlError:
                if self._workspace.engine_name == "embedded":
                    raise
        if all(isinstance(output, exp.Alias | exp.Column) and not output.is_star for output in query.selects):
            return Shape(query.named_selects)
        reasons = (shape.unknown_because for shape in inputs.values() if shape.unknown_because)
        return Shape(unknown_because=next(reasons, "the query's columns are known only when it runs"))
