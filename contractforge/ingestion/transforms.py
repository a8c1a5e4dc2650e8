"""Select, rename, cast, standardize, derive, filter and composite keys, as a chain of queries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.placeholders import Resolve, parse_filled
from contractforge.contracts.quality import OnBadValue
from contractforge.contracts.transforms import Standardize
from contractforge.engines.base import Engine, Planner, Relation
from contractforge.errors import ContractError, DataError, SqlError
from contractforge.file_formats.file_faults import OR_QUARANTINE
from contractforge.ingestion import deletion_flag, exact_cast, log_columns
from contractforge.ingestion.bad_values import ELEMENT, Faults, not_valid
from contractforge.ingestion.columns import COPY_PREFIX, INTERNAL_PREFIX, Naming
from contractforge.sources import as_read
from contractforge.sources.listed_files import FILE_NUMBER
from contractforge.sources.trial_conversion import loses_a_value
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression
from contractforge.sql.types import BOOLEAN, STRING, VOID, Column, Schema, parse_type

KEPT = f"{INTERNAL_PREFIX}kept"
CARRIED = f"{as_read.PREFIX}carried"
"""In a replay, a column that stays with a bad row's values through the transforms."""
SET_ASIDE = "To set such rows aside, derive a new column with try_cast or the like, and give it a rule."


@dataclass(frozen=True)
class Trial:
    """A conversion in the form that raises no error."""

    value: exp.Expr
    fails: exp.Expr
    reason: str


@dataclass(frozen=True)
class Computed:
    """A column's new value, and the key of the contract that asks for it."""

    path: KeyPath
    value: exp.Expr
    failure: str | None = None
    """The error message if a row's value can't be computed."""
    trial: Trial | None = None
    """What to compute instead, if bad rows are to be quarantined."""


class Pipeline:
    """Rows that gain columns step by step. It remembers the steps, so that a failure can name its cause."""

    def __init__(self, bundle: Bundle, planner: Planner, rows: Relation, faults: Faults | None = None) -> None:
        self.bundle = bundle
        self.faults = faults
        self.rows = rows
        self._planner = planner
        self._steps: list[tuple[Relation, Computed]] = []

    @property
    def data(self) -> Schema:
        """The columns that are to be stored."""
        return Schema.of(column for column in self.rows.schema if not column.name.startswith(INTERNAL_PREFIX))

    @property
    def copies(self) -> list[str]:
        prefixes = (COPY_PREFIX, as_read.PREFIX) if self.faults else COPY_PREFIX
        return [name for name in self.rows.schema.names if name.startswith(prefixes) or name == FILE_NUMBER]

    def refusal(self, path: KeyPath, message: str) -> ContractError:
        return ContractError(self.bundle.problems([(path, message)]))

    def compute(self, columns: Mapping[str, Computed]) -> None:
        if not columns:
            return
        before, outputs = self.rows, build.columns(self.rows.schema.names)
        values = {name: computed.value for name, computed in columns.items()}
        if self.faults:
            trials = {name: computed.trial for name, computed in columns.items() if computed.trial}
            values |= {name: trial.value for name, trial in trials.items()}
            values = self.faults.computed(values, {name: (trial.fails, trial.reason) for name, trial in trials.items()})
        for name, value in values.items():
            outputs[before.schema[name].name if name in before.schema else name] = value
        try:
            self.rows = self._planner.define(build.select(outputs, before.name))
        except SqlError:
            findings = []
            for computed in columns.values():
                alone = {"value": computed.value, "row": build.column(before.schema.names[0])}
                try:
                    self._planner.define(build.select(alone, before.name))
                except SqlError as error:
                    findings.append((computed.path, str(error)))
            if findings:
                raise ContractError(self.bundle.problems(findings)) from None
            raise
        for name, computed in columns.items():
            if not (found := self.rows.schema[name].type).is_supported:
                raise self.refusal(computed.path, f"this gives {found}, a type that can't be loaded; cast it")
        for name, computed in columns.items():
            failure = None if self.faults and computed.trial else computed.failure
            self._steps.append((before, Computed(computed.path, values[name], failure)))

    def project(self, outputs: Mapping[str, exp.Expr]) -> None:
        """Replace all columns with `outputs`."""
        self.rows = self._planner.define(build.select({**build.columns(self.copies), **outputs}, self.rows.name))
        if self.faults:
            self.faults.projected(outputs)

    def explode(self, name: str, generator: str) -> None:
        """A bad row notes its element's position, so that a replay doesn't load the other elements again."""
        outputs, value = build.columns(self.rows.schema.names), build.column(name)
        if not self.faults:
            self.project(outputs | {name: build.call(generator, value)})
            return
        self.project(outputs | {name: build.call(generator, self.faults.numbered(self.rows.schema[name]))})
        position = build.call("concat_ws", "", build.column(ELEMENT), build.field(value, "at"))
        self.project(outputs | {name: build.field(value, "item"), ELEMENT: position})

    def flag_bad_rows(self) -> None:
        """Once the transforms are done. A row stays if the filter depends on one of its bad values."""
        if not (faults := self.faults):
            return
        names = [n for n in self.rows.schema.names if n in (CARRIED, ELEMENT) or not as_read.is_added(n)]
        is_unfiltered = faults.is_unknown(build.column(KEPT))
        kept = {KEPT: build.any_of([is_unfiltered, build.is_true(build.column(KEPT))])}
        outputs = build.columns(names) | kept | faults.verdict(self.rows.schema, names, is_unfiltered)
        self.rows, self.faults = self._planner.define(build.select(outputs, self.rows.name)), None

    def join(self, other: exp.Query, on: exp.Expr) -> None:
        """Add the columns of the matching row of `other`, which must have at most one match for each row."""
        query = build.select(build.columns([*self.rows.schema.names, *other.named_selects]), self.rows.name)
        self.rows = self._planner.define(build.join(query, other, "other", on, side="LEFT"))

    def is_empty(self, engine: Engine, name: str) -> bool:
        """Whether a text column has no value. In an empty file, a column of any type is inferred as such."""
        if self.data[name].type != STRING:
            return False
        return not engine.fetch(build.select({"n": build.call("count", build.column(name))}, self.rows.name))[0]["n"]

    def compute_conditions(self, conditions: Mapping[str, Computed]) -> None:
        self.compute(conditions)
        for name, computed in conditions.items():
            if (found := self.rows.schema[name].type) not in (BOOLEAN, VOID):
                raise self.refusal(computed.path, f"expected a condition, but this gives {found}")

    def find_fault(self, engine: Engine) -> None:
        """After the whole query has failed, run the steps one by one, and raise an error for the first that fails."""
        for rows, computed in self._steps:
            values = build.select({"value": computed.value}, rows.name)
            try:
                engine.fetch(build.select({"n": build.call("count", build.column("value"))}, values))
            except DataError as error:
                cause = f"{str(error).rstrip('.')}. {SET_ASIDE}"
                raise DataError(str(self.bundle.locator.problem(computed.path, computed.failure or cause))) from None


def renamed(bundle: Bundle, planner: Planner, source: Relation, naming: Naming) -> Pipeline:
    outputs: dict[str, exp.Expr] = {new: build.column(old) for new, old in naming.renamed.items()}
    outputs |= build.columns([FILE_NUMBER] * (FILE_NUMBER in source.schema))
    outputs |= deletion_flag.copies(bundle.ingestion, deletion_flag.source_names(source.schema.names) | naming.renamed)
    outputs |= log_columns.copies(bundle.ingestion, source.schema)
    if bundle.ingestion.on_bad_value is OnBadValue.FAIL:
        return Pipeline(bundle, planner, planner.define(build.select(outputs, source.name)))
    faults, used = Faults(), {value.name for value in outputs.values()} - {FILE_NUMBER}
    flagged = faults.of_source(source.schema, used, bundle.ingestion.source.read.path_schema)
    pipeline = Pipeline(bundle, planner, planner.define(build.select(flagged, source.name)), faults)
    pipeline.project(outputs)
    return pipeline


def transform(pipeline: Pipeline, resolve: Resolve) -> None:
    """Rows that the filter drops stay, with `KEPT` not true, so that one pass over the source counts them."""
    _cast(pipeline)
    _standardize(pipeline)
    _derive(pipeline)
    apply_filter(pipeline, resolve)
    _composite_keys(pipeline)
    _type_the_nulls(pipeline)
    if copies := deletion_flag.copies(pipeline.bundle.ingestion, {name: name for name in pipeline.data.names}):
        pipeline.project(build.columns(pipeline.rows.schema.names) | copies)
    _drop(pipeline)
    pipeline.flag_bad_rows()


def _drop(pipeline: Pipeline) -> None:
    """Last, so that the other transforms can use a column which the table is not to keep."""
    names, dropped = pipeline.rows.schema.names, set(map(str.lower, pipeline.bundle.ingestion.drop_columns))
    if (kept := [name for name in names if name.lower() not in dropped]) != list(names):
        pipeline.project(build.columns(kept))


def cast_step(path: KeyPath, value: exp.Expr, to: str) -> Computed:
    """`path` ends in the column's name."""
    wanted = parse_type(to)
    result = build.try_cast(value, wanted)
    trial = Trial(result, loses_a_value(value, result, wanted), not_valid(str(path[-1]), wanted))
    return Computed(path, build.cast(value, wanted), f"a value is not a valid {wanted}. {OR_QUARANTINE}", trial)


def _exact_cast_step(path: KeyPath, column: Column, to: str) -> Computed:
    value, wanted = build.column(column.name), parse_type(to)
    if (alters := exact_cast.would_alter(value, column.type, wanted)) is None:
        return cast_step(path, value, to)
    result = build.case((alters, None), otherwise=build.try_cast(value, wanted))
    trial = Trial(result, loses_a_value(value, result, wanted), not_valid(column.name, wanted))
    strict = build.case((alters, exact_cast.failing(value, wanted)), otherwise=build.cast(value, wanted))
    failure = f"a value is not a valid {wanted}, or would be rounded or cut, which exact_cast forbids. {OR_QUARANTINE}"
    return Computed(path, strict, failure, trial)


def _cast(pipeline: Pipeline) -> None:
    written, steps = pipeline.bundle.ingestion.transform, {}
    for name, to in written.cast.items():
        path = ["transform", "cast", name]
        if written.exact_cast:
            steps[name] = _exact_cast_step(path, pipeline.rows.schema[name], to)
        else:
            steps[name] = cast_step(path, build.column(name), to)
    pipeline.compute(steps)


def _standardize(pipeline: Pipeline) -> None:
    computed = {}
    for name, flags in pipeline.bundle.ingestion.transform.standardize.items():
        path = ["transform", "standardize", name]
        if (found := pipeline.rows.schema[name].type).is_nested:
            raise pipeline.refusal(path, f"applies to text, and this column is {found}")
        computed[name] = Computed(path, _standardized(build.cast(build.column(name), STRING), flags))
    pipeline.compute(computed)


def _standardized(text: exp.Expr, flags: Standardize) -> exp.Expr:
    if flags.normalize_whitespace:
        text = build.call("regexp_replace", text, "[ \t\r\n\f\u00a0]+", " ")
    for function, wanted in (("trim", flags.trim), ("lower", flags.lower), ("upper", flags.upper)):
        text = build.call(function, text) if wanted else text
    return build.call("nullif", text, "") if flags.empty_as_null else text


def _derive(pipeline: Pipeline) -> None:
    for name, text in pipeline.bundle.ingestion.transform.derive.items():
        pipeline.compute({name: Computed(["transform", "derive", name], parse_expression(text))})


def apply_filter(pipeline: Pipeline, resolve: Resolve) -> None:
    condition = parse_filled(pipeline.bundle.ingestion.filter_expression or "true", parse_expression, resolve)
    pipeline.compute_conditions({KEPT: Computed(["filter_expression"], condition)})
    if log_columns.CHANGE in pipeline.rows.schema:
        kept = log_columns.passing_deletions(pipeline.bundle.ingestion, build.column(KEPT))
        pipeline.compute({KEPT: Computed(["filter_expression"], kept)})


def _composite_keys(pipeline: Pipeline) -> None:
    for name, parts in pipeline.bundle.ingestion.transform.composite_keys.items():
        texts = [build.as_text(build.column(part), pipeline.rows.schema[part].type) for part in parts]
        joined = build.call("concat_ws", "|", *(build.call("coalesce", text, "") for text in texts))
        pipeline.compute({name: Computed(["transform", "composite_keys", name], joined)})


def _type_the_nulls(pipeline: Pipeline) -> None:
    """Delta has no type for a bare NULL."""
    untyped = [column.name for column in pipeline.data if column.type == VOID]
    pipeline.compute({name: Computed(["source"], build.cast(build.column(name), STRING)) for name in untyped})
