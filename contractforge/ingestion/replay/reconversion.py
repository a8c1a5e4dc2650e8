"""In a replay, converts bad rows again from their raw values, with today's types, shape and transforms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.file_options import FileOptions, file_options
from contractforge.contracts.ingestion import Ingestion, SchemaPolicy
from contractforge.contracts.placeholders import Resolve, fill
from contractforge.contracts.quality import OnBadValue
from contractforge.engines.base import Engine, Relation, count_rows, select_all
from contractforge.errors import ContractError
from contractforge.file_formats.json_files import spelled_as_found, with_text_leaves
from contractforge.ingestion import bad_values
from contractforge.ingestion.bad_values import (
    CONVERTED_KEY,
    ELEMENT,
    ELEMENT_KEY,
    ORIGIN_KEYS,
    TYPES_KEY,
    UNFILTERED_KEY,
)
from contractforge.ingestion.columns import (
    INTERNAL_PREFIX,
    absent,
    as_the_source_names_them,
    follow_transforms,
    rename_columns,
)
from contractforge.ingestion.needed_columns import replay_mentions
from contractforge.ingestion.replay.waiting_rows import BAD_ROW
from contractforge.ingestion.transforming.pipeline import CARRIED, Pipeline
from contractforge.ingestion.transforming.shape import ExistingTable, apply_shape, is_blank
from contractforge.ingestion.transforming.transforms import renamed, transform
from contractforge.sources import as_read
from contractforge.sources.text_inference import infer_schema
from contractforge.sources.text_values import without_null_words
from contractforge.sources.trial_conversion import expected_types, is_settable, tried
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import STRING, Column, Kind, Schema, SqlType, parse_schema, parse_type, struct

_TEXT_FORMATS = ("csv", "json", "jsonl", "ndjson", "xml", "excel")
_METADATA = f"{INTERNAL_PREFIX}notes"
_METADATA_TYPE = struct(
    Column(key, STRING) for key in (*ORIGIN_KEYS, ELEMENT_KEY, UNFILTERED_KEY, TYPES_KEY, CONVERTED_KEY)
)


def payload_metadata(key: str, *, is_carried: bool = False) -> exp.Expr:
    """A metadata key of a bad row's payload, such as its file or its line, as text."""
    return build.field(build.field(build.column(CARRIED), _METADATA) if is_carried else build.column(_METADATA), key)


def _has_same_nesting(old: SqlType, new: SqlType) -> bool:
    """Whether two types have their structs and arrays in the same places."""
    if old.kind is new.kind is Kind.STRUCT:
        fields = Schema(old.fields)
        return all(_has_same_nesting(fields[f.name].type, f.type) for f in new.fields if f.name in fields)
    if old.is_nested or new.is_nested:
        return old.kind is new.kind and all(map(_has_same_nesting, old.items, new.items))
    return True


def _without_later_mappings(ingestion: Ingestion, read: Schema) -> Ingestion:
    """A row from before the source renamed a column already has the name that `column_mapping` gives it back."""
    mapping = ingestion.column_mapping
    mapped = set(map(str.lower, mapping))
    later = {
        old.lower(): new
        for old, new in mapping.items()
        if old not in read and new in read and new.lower() not in mapped
    }
    changes = {
        "column_mapping": {old: new for old, new in mapping.items() if old.lower() not in later},
        "select_columns": tuple(later.get(name.lower(), name) for name in ingestion.select_columns),
    }
    return ingestion.model_copy(update=changes)


class Reconversion:
    def __init__(self, bundle: Bundle, engine: Engine, table: Schema, resolve: Resolve) -> None:
        """Rows that are still bad stay quarantined, whatever `on_bad_value` says today."""
        self._ingestion = ingestion = bundle.ingestion.model_copy(update={"on_bad_value": OnBadValue.QUARANTINE})
        self._bundle = replace(bundle, ingestion=ingestion)
        self._engine, self._table, self._resolve = engine, table, resolve
        self.warnings: list[str] = []

    def rows(self, waiting: Relation) -> list[Relation]:
        """The waiting bad rows, converted: one relation for each set of types that they were read in.

        The struct `CARRIED` holds each row's columns from `waiting`.
        """
        layout = {"read": payload_metadata(TYPES_KEY), "converted": payload_metadata(CONVERTED_KEY)}
        is_bad, parts = build.is_not_null(build.column(BAD_ROW)), []
        if count_rows(self._engine, waiting, is_bad) == [0]:
            return []
        notes = {_METADATA: build.call("from_json", build.column(BAD_ROW), str(_METADATA_TYPE))}
        waiting = self._engine.materialize(
            build.select(build.columns(waiting.schema.names) | notes, waiting.name, where=is_bad)
        )
        layouts = build.select(layout, waiting.name)
        groups = build.columns(layout)
        for found in self._engine.fetch(
            build.select(groups | {"n": build.count_rows()}, layouts, group_by=groups.values())
        ):
            own = build.all_of(build.equals(value, found[name]) for name, value in layout.items())
            some = self._engine.define(select_all(waiting, own))
            source = self._source(some, *(Schema(parse_type(found[name]).fields) for name in layout))
            try:
                parts.append(self._own_elements(self._transformed(source)))
            except ContractError as error:
                self.warnings.append(f"{found['n']:,} bad rows don't suit the contract, and were not replayed: {error}")
        return parts

    def _source(self, waiting: Relation, read: Schema, converted: Schema) -> Relation:
        """The rows as the source would give them today."""
        source, engine = self._ingestion.source, self._engine
        is_text = source.file_format in _TEXT_FORMATS
        wanted = self._types(converted) if is_text else read
        held = with_text_leaves(spelled_as_found(wanted, read, [])) if is_text else read
        record = build.call("from_json", build.column(BAD_ROW), str(struct(held)))
        values = {name: build.field(build.column("record"), name) for name in held.names}
        added = {name: payload_metadata(key) for key, name in ORIGIN_KEYS.items()}
        added[as_read.MALFORMED] = build.case((build.is_not_null(added[as_read.RECORD]), "the line is malformed"))
        pairs = (part for name in waiting.schema.names for part in (name, build.column(name)))
        added[CARRIED] = build.call("named_struct", *pairs)
        records = build.select(added | {"record": record}, waiting.name)
        if not is_text:
            return self._typed_again(
                engine.materialize(build.select(values | build.columns(added), records)), converted
            )
        source = source.model_copy(update={"options": fill(source.options, self._resolve)})
        options, own = file_options(source), [c for c in held if c.name not in source.read.path_schema]
        if "json" not in str(source.file_format) and (marker := source.option("nullvalue")) is not None:
            words = options.null_words if options.nullValue else [str(marker)]
            values |= {c.name: without_null_words(values[c.name], words) for c in own if c.type == STRING}
        # The files' date and number formats don't apply to the values of a folder's name.
        values |= {c.name: build.cast(values[c.name], c.type) for c in wanted if c.name in source.read.path_schema}
        text = engine.materialize(build.select(values | build.columns(added), records))
        undeclared = [] if source.read.ddl else [column.name for column in own]
        wanted = self._widened(wanted, text, undeclared)
        schema = Schema.of([*wanted, *(text.schema[name] for name in added)])
        return tried(engine, text, schema, options, undeclared=undeclared)

    def _typed_again(self, rows: Relation, converted: Schema) -> Relation:
        """For a typed source, convert again only the columns that had a bad value. Only those were kept as text."""
        texts = Schema.of(c for c in converted if c.name in rows.schema and rows.schema[c.name].type != c.type)
        if not texts.columns:
            return rows
        today = self._types(texts)
        schema = Schema.of(today.find(column.name) or column for column in rows.schema)
        return tried(self._engine, rows, schema, FileOptions(), undeclared=texts.names)

    def _types(self, converted: Schema) -> Schema:
        """The types that the contract or the table now give the columns. `converted` has the original load's types."""
        ingestion, read = self._ingestion, self._ingestion.source.read
        if read.ddl:
            today = read.with_path_columns(parse_schema(read.ddl))
            converted = Schema.of(column for column in converted if column.name in today)
        else:
            listed = Schema.of(Column(name, parse_type(each.type)) for name, each in ingestion.columns.items())
            expected = expected_types(*(as_the_source_names_them(ingestion, each) for each in (self._table, listed)))
            today = Schema.of(c for c in expected if is_settable(c.type) or c.type == STRING)
        pairs = ((column, (today.find(column.name) or column).type) for column in converted)
        return Schema.of(Column(old.name, new) if _has_same_nesting(old.type, new) else old for old, new in pairs)

    def _widened(self, wanted: Schema, text: Relation, undeclared: Sequence[str]) -> Schema:
        """Where a load would widen an inferred column for these values, so does the replay."""
        ingestion = self._ingestion
        may_widen = (
            ingestion.extensions.databricks.allow_type_widening and ingestion.schema_policy is not SchemaPolicy.STRICT
        )
        names = [name for name in undeclared if is_settable(wanted[name].type)]
        if not (may_widen and names) or ingestion.columns:
            return wanted
        texts = self._engine.define(build.select(build.columns(names), text.name))
        inferred = infer_schema(self._engine, texts, file_options(ingestion.source)).schema
        wider = Schema.of(column for column in inferred if fits(wanted[column.name].type, column.type))
        return Schema.of(wider.find(column.name) or column for column in wanted)

    def _transformed(self, source: Relation) -> Pipeline:
        bundle, ingestion = self._bundle, self._ingestion
        naming = rename_columns(_without_later_mappings(ingestion, source.schema), source.schema.names)
        if naming.errors:
            raise ContractError(bundle.problems(naming.errors))
        pipeline = renamed(bundle, self._engine, source, naming)
        apply_shape(pipeline, ExistingTable(self._table, partial(is_blank, self._engine)))
        produced, errors = follow_transforms(ingestion, pipeline.data.names)
        if errors := errors or list(absent(replay_mentions(ingestion), produced, "a quarantined row")):
            raise ContractError(bundle.problems(errors))
        transform(pipeline, self._resolve)
        return pipeline

    def _own_elements(self, pipeline: Pipeline) -> Relation:
        """Keeps only the quarantined elements of an exploded record, since the load took the others."""
        then, now = payload_metadata(ELEMENT_KEY, is_carried=True), build.column(ELEMENT)
        is_own = build.any_of([build.call("startswith", now, then), build.call("startswith", then, now)])
        names = [name for name in pipeline.rows.schema.names if name not in bad_values.PAYLOAD_COLUMNS]
        return self._engine.materialize(build.select(build.columns(names), pipeline.rows.name, where=is_own))
