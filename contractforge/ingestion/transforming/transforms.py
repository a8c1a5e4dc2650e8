"""Select, rename, cast, standardize, derive, filter and composite keys, as a chain of queries."""

from __future__ import annotations

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.placeholders import Resolve, parse_filled
from contractforge.contracts.quality import OnBadValue
from contractforge.contracts.transforms import Standardize
from contractforge.engines.base import Planner, Relation
from contractforge.file_formats.file_faults import OR_QUARANTINE
from contractforge.ingestion import deletion_flag, log_columns
from contractforge.ingestion.bad_values import not_valid
from contractforge.ingestion.columns import Naming
from contractforge.ingestion.transforming import exact_cast
from contractforge.ingestion.transforming.conversion_flags import ConversionFlags
from contractforge.ingestion.transforming.pipeline import KEPT, Computed, Pipeline, Trial
from contractforge.sources.listed_files import FILE_NUMBER
from contractforge.sources.trial_conversion import loses_a_value
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression
from contractforge.sql.types import STRING, VOID, Column, parse_type


def renamed(bundle: Bundle, planner: Planner, source: Relation, naming: Naming) -> Pipeline:
    outputs: dict[str, exp.Expr] = {new: build.column(old) for new, old in naming.renamed.items()}
    outputs |= build.columns([FILE_NUMBER] * (FILE_NUMBER in source.schema))
    outputs |= deletion_flag.copies(bundle.ingestion, deletion_flag.source_names(source.schema.names) | naming.renamed)
    outputs |= log_columns.copies(bundle.ingestion, source.schema)
    if bundle.ingestion.on_bad_value is OnBadValue.FAIL:
        return Pipeline(bundle, planner, planner.define(build.select(outputs, source.name)))
    flags, used = ConversionFlags(), {value.name for value in outputs.values()} - {FILE_NUMBER}
    flagged = flags.of_source(source.schema, used, bundle.ingestion.source.read.path_schema)
    pipeline = Pipeline(bundle, planner, planner.define(build.select(flagged, source.name)), flags)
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
