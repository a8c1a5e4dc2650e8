"""Turning nested records into columns: parse JSON, zip arrays, handle arrays, choose columns, flatten."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.fields import Finding
from contractforge.contracts.file_options import truncates_nanoseconds
from contractforge.contracts.ingestion import SchemaPolicy
from contractforge.contracts.shape import ArrayStep, Flatten, ParseJson, Shape, ZipArrays, json_type, steps_of
from contractforge.engines.base import QueryEngine
from contractforge.errors import suggestion
from contractforge.file_formats.file_faults import OR_QUARANTINE
from contractforge.ingestion.columns import INTERNAL_PREFIX, is_reserved, storable
from contractforge.ingestion.transforming import json_text
from contractforge.ingestion.transforming.pipeline import Computed, Pipeline, Trial
from contractforge.ingestion.transforming.transforms import cast_step
from contractforge.sources import as_read
from contractforge.sources.nanoseconds import HAS_NANOSECONDS, REMEDY, failing_where
from contractforge.sql import build, types
from contractforge.sql.dialect import parse_expression
from contractforge.sql.types import STRING, Kind, Schema, SqlType

Typed = tuple[exp.Expr, SqlType]
_NULL: Typed = (build.null(STRING), STRING)


@dataclass(frozen=True)
class ExistingTable:
    """The existing table. A schema inferred from one batch may lack fields that earlier batches had."""

    schema: Schema
    is_blank: Callable[[str, exp.Expr], bool]
    """Whether a value is null in every row of a relation."""


def is_blank(engine: QueryEngine, rows: str, value: exp.Expr) -> bool:
    return not engine.fetch(build.select({"n": build.call("count", value)}, rows))[0]["n"]


def apply_shape(pipeline: Pipeline, existing: ExistingTable | None = None) -> list[Finding]:
    """Add the contract's shape to the pipeline. Returns warnings."""
    if (reshaping := pipeline.bundle.ingestion.reshaping) is None:
        return []
    return _Shaper(pipeline, reshaping[0], existing).apply(reshaping[1])


class _Shaper:
    def __init__(self, pipeline: Pipeline, at: KeyPath, existing: ExistingTable | None) -> None:
        self._pipeline = pipeline
        self._ingestion = ingestion = pipeline.bundle.ingestion
        self._at = at
        is_inferred = ingestion.source.file_format and not ingestion.source.read.ddl
        self._existing = existing if is_inferred and ingestion.schema_policy is SchemaPolicy.PERMISSIVE else None
        self._warnings: list[Finding] = []

    def apply(self, shape: Shape) -> list[Finding]:
        copies = self._pipeline.copies
        for index, parse in enumerate(shape.parse_json):
            self._parse_json([*self._at, "parse_json", index], parse)
        for index, zipped in enumerate(shape.zip_arrays):
            self._zip([*self._at, "zip_arrays", index], zipped)
        for index, step in enumerate(shape.arrays):
            self._array([*self._at, "arrays", index], step)
        if shape.columns:
            self._columns(shape)
        if shape.flatten and shape.flattens:
            self._flatten(shape.flatten)
        copies += filter(as_read.is_added, self._pipeline.copies)
        for name in self._pipeline.rows.schema.names:
            if (is_reserved(self._ingestion, name) and name not in copies) or storable(name) != name:
                message = f"'{name}' is reserved or can't be stored; give it another alias"
                raise self._pipeline.refusal(self._at, message)
        return self._warnings

    def _is_blank(self, found: Typed) -> bool:
        """Whether the value is null in every row, which schema inference types as string."""
        return bool(
            self._existing and found[1] == STRING and self._existing.is_blank(self._pipeline.rows.name, found[0])
        )

    def _require_no_objects(self, key: KeyPath, path: str, found: Typed) -> None:
        """Refuse a value that is an object in only some records, which schema inference types as string."""
        opens = build.case((build.matches(found[0], r"^[\[]*[{]"), 1))
        if self._existing and found[1] == STRING and not self._existing.is_blank(self._pipeline.rows.name, opens):
            raise self._pipeline.refusal(key, f"{path} is an object in some records and not in others, so it is text")

    def _find(self, key: KeyPath, path: str, *, may_lack: bool = True) -> Typed:
        data = self._pipeline.data
        steps = [path] if path in data else steps_of(path)
        found: Typed | None = None
        for index, step in enumerate(steps):
            if found and self._is_blank(found):
                return _NULL
            if found:
                self._require_no_objects(key, ".".join(steps[:index]), found)
            fields = Schema(_element(found[1]).fields) if found else data
            if (field := fields.find(step) or fields.find(storable(step))) is None:
                if self._existing and may_lack:
                    self._warnings.append((key, f"no record of this run has {path}, so it is null"))
                    return _NULL
                owner = f"{'.'.join(steps[:index])} is {found[1]}, and" if found else "at this point the row"
                hint = suggestion(step, fields.names) or " If records may lack it, declare it in source.read.schema."
                raise self._pipeline.refusal(key, f"{owner} has no '{step}'.{hint}")
            found = _field_of(found, field.name) if found else (build.column(field.name), field.type)
        assert found
        return found

    def _find_array(self, key: KeyPath, path: str, *, may_lack: bool = True) -> Typed:
        found = self._find(key, path, may_lack=may_lack)
        if found is _NULL or self._is_blank(found):
            return build.null(types.array(STRING)), types.array(STRING)
        if found[1].kind is not Kind.ARRAY:
            raise self._pipeline.refusal(key, f"{path} is {found[1]}, not an array")
        return found

    def _set(self, name: str, computed: Computed, replaces: str | None) -> None:
        """Add a column. It may replace its own input, the column `replaces`, and no other."""
        if name in self._pipeline.data and name.lower() != str(replaces).lower():
            raise self._pipeline.refusal(computed.path, f"the row already has a column '{name}'; give another alias")
        self._pipeline.compute({name: computed})

    def _drop(self, *names: str) -> None:
        kept = (name for name in self._pipeline.rows.schema.names if name.lower() not in map(str.lower, names))
        self._pipeline.project(build.columns(kept))

    def _parse_json(self, key: KeyPath, step: ParseJson) -> None:
        to = json_type(step.ddl or self._ingestion.schemas[str(step.schema_ref)])
        text, given = self._find([*key, "column"], step.column)
        if given != STRING and not step.cast_input:
            raise self._pipeline.refusal([*key, "column"], f"is {given}, not text; to read it as text, set cast_input")
        text = build.as_json(text) if given.is_nested else build.cast(text, STRING)
        typed, texts = f"{INTERNAL_PREFIX}typed", f"{INTERNAL_PREFIX}texts"
        parsed = {typed: json_text.from_json(text, to), texts: json_text.with_text_values(text, to)}
        self._pipeline.compute({name: Computed(key, value) for name, value in parsed.items()})
        if json_text.holds_times(to) and not truncates_nanoseconds(self._ingestion.source):
            too_fine = json_text.loses_digits(build.column(texts), to)
            failure = f"the column '{step.column}' {HAS_NANOSECONDS}; {REMEDY}"
            self._pipeline.compute({typed: _checked(key, typed, too_fine, failure, f"{step.column} has nanoseconds")})
        failure = (
            "a value is not valid JSON, or holds something that doesn't fit the schema, letter case included. "
            f"To let it be null, derive the column with from_json. {OR_QUARANTINE}"
        )
        is_faulty = json_text.is_faulty(text, build.column(typed), build.column(texts), to)
        reason = f"{step.column} is not JSON that fits its schema"
        self._set(step.name, _checked(key, typed, is_faulty, failure, reason), step.column)
        self._drop(typed, texts, *[step.column] * (step.drop_source and step.name.lower() != step.column.lower()))

    def _zip(self, key: KeyPath, step: ZipArrays) -> None:
        """A shorter or null array is filled up with nulls."""
        arrays = [self._find_array([*key, "columns", path], path) for path in step.columns]
        filled = [build.call("coalesce", value, build.cast(build.call("array"), kind)) for value, kind in arrays]
        fields = (
            types.Column(name, kind.items[0]) for name, (_, kind) in zip(step.columns.values(), arrays, strict=True)
        )
        zipped = build.cast(build.call("arrays_zip", *filled), types.array(types.struct(fields)))
        is_given = build.negate(build.all_of(build.is_null(value) for value, _ in arrays))
        own = next((path for path in step.columns if path.lower() == step.alias.lower()), None)
        self._set(step.alias, Computed(key, build.case((is_given, zipped))), own)

    def _array(self, key: KeyPath, step: ArrayStep) -> None:
        # Exploding a misspelt path would drop every row.
        value, _ = self._find_array([*key, "path"], step.path, may_lack=step.mode != "explode")
        is_null = build.is_null(value)
        by_mode = {
            "to_json": build.as_json(value),
            "size": build.case((is_null, None), otherwise=build.call("size", value)),
            "first": build.call("get", value, 0),
        }
        self._set(step.name, Computed(key, by_mode.get(step.mode, value)), step.path)
        if step.explodes:
            self._pipeline.explode(self._pipeline.rows.schema[step.name].name, step.mode)

    def _columns(self, shape: Shape) -> None:
        """Each column is computed from the input row, so two columns can swap names."""
        computed = {}
        for index, (path, column) in enumerate(shape.columns.items()):
            key = [*self._at, "columns", path]
            is_stored = bool(self._existing and shape.listed[path] in self._existing.schema)
            text = column.expression
            value = parse_expression(text) if text else self._find(key, path, may_lack=is_stored)[0]
            step = cast_step(key, value, column.cast) if column.cast else Computed(key, value)
            computed[f"{INTERNAL_PREFIX}{index}"] = step
        self._pipeline.compute(computed)
        self._pipeline.project(
            {storable(name): build.column(held) for name, held in zip(shape.listed.values(), computed, strict=True)}
        )

    def _flatten(self, flatten: Flatten) -> None:
        for key in ("include", "exclude"):
            for index, path in enumerate(getattr(flatten, key)):
                self._find([*self._at, "flatten", key, index], path)
        outputs: dict[str, exp.Expr] = {}
        origins: dict[str, str] = {}
        for column in self._pipeline.data:
            for steps, found in _leaves([column.name], (build.column(column.name), column.type), flatten):
                name = storable(flatten.separator.join(steps))
                if self._was_flattened_before(name, flatten.separator):
                    if self._is_blank(found):
                        continue
                    self._require_no_objects([*self._at, "flatten"], ".".join(steps), found)
                if (other := origins.setdefault(name.lower(), ".".join(steps))) != ".".join(steps):
                    message = f"{other} and {'.'.join(steps)} would both be named '{name}'; choose another separator"
                    raise self._pipeline.refusal([*self._at, "flatten"], message)
                outputs[name] = found[0]
        self._pipeline.project(outputs)

    def _was_flattened_before(self, name: str, separator: str) -> bool:
        stored = self._existing.schema if self._existing else Schema(())
        return name not in stored and any(
            each.lower().startswith(f"{name}{separator}".lower()) for each in stored.names
        )


def _checked(key: KeyPath, name: str, fault: exp.Expr, failure: str, reason: str) -> Computed:
    """The column's value. Where `fault` holds, it fails the load or makes the row bad."""
    value = build.column(name)
    trial = Trial(build.case((fault, None), otherwise=value), fault, reason)
    return Computed(key, failing_where(fault, value), failure, trial)


def _element(nested: SqlType) -> SqlType:
    return _element(nested.items[0]) if nested.kind is Kind.ARRAY else nested


def _field_of(parent: Typed, name: str, depth: int = 0) -> Typed:
    """A struct's field, or that field of each element of an array."""
    value, kind = parent
    if kind.kind is not Kind.ARRAY:
        return build.field(value, name), Schema(kind.fields)[name].type
    each, found = _field_of((build.column(f"item{depth}"), kind.items[0]), name, depth + 1)
    return build.call("transform", value, build.function_of([f"item{depth}"], each)), types.array(found)


def _leaves(steps: Sequence[str], found: Typed, flatten: Flatten) -> Iterator[tuple[Sequence[str], Typed]]:
    """The path and value of each flattened column. A struct in `exclude`, or outside `include`, stays whole."""
    own = [step.lower() for step in steps]
    included, excluded = ([steps_of(path.lower()) for path in paths] for paths in (flatten.include, flatten.exclude))
    is_chosen = not included or any(path[: len(own)] == own[: len(path)] for path in included)
    if found[1].kind is Kind.STRUCT and len(steps) <= flatten.max_depth and is_chosen and own not in excluded:
        for field in found[1].fields:
            yield from _leaves([*steps, field.name], _field_of(found, field.name), flatten)
    else:
        yield steps, found
