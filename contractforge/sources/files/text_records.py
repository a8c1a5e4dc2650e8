"""CSV and JSON files as typed rows, and the file and line of a value that fails to convert."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.base import Engine, Relation
from contractforge.engines.file_labels import FileLabels
from contractforge.errors import DataError
from contractforge.file_formats import csv_files, csv_text, json_files
from contractforge.file_formats.file_faults import OR_QUARANTINE, FileFaultError, FileNames
from contractforge.file_formats.nesting import MAX_DEPTH, depth, require_shallow
from contractforge.sources.files.locating import compute, fails, first_failing, first_failing_line
from contractforge.sources.nanoseconds import HAS_NANOSECONDS, REMEDY
from contractforge.sources.request import Attempt, SourceRows, Wanted
from contractforge.sources.text_inference import infer_schema, with_stored_types
from contractforge.sources.text_values import converted, without_null_words
from contractforge.sources.trial_conversion import expected_types, misfits, tried
from contractforge.sql import build
from contractforge.sql.types import STRING, TIMESTAMP, Column, Schema
from contractforge.storage.locations import Location

_TRUNCATING = {"truncateNanoseconds": True}

Place = tuple[Location, int | None]
Find = Callable[[Attempt], Place | None]
"""Gives the first place whose rows, as text, make the attempt fail."""


def _converted(
    engine: Engine, text: Relation, schema: Schema, options: FileOptions, plain: Collection[str] = ()
) -> Relation:
    """The text rows in the schema's types. A column that these files lack is null."""
    outputs = {}
    for column in schema:
        given = text.schema.find(column.name)
        value = build.column(column.name) if given else build.cast(build.literal(None), STRING)
        if not given or given.type != column.type:
            value = converted(value, column.type, options, is_plain=column.name in plain)
        outputs[column.name] = value
    return engine.define(build.select(outputs, text.name))


def as_types(
    engine: Engine, text: Relation, schema: Schema, options: FileOptions, find: Find, plain: Collection[str] = ()
) -> SourceRows:
    """`plain` names the columns in which inference found only plain values."""

    def convert(column: Column, reading: FileOptions, rows: Relation) -> None:
        compute(engine, _converted(engine, rows, Schema((column,)), reading))

    def find_bad_value() -> None:
        compute(engine, text)
        for column in schema:
            if not fails(attempt := partial(convert, column, options), text):
                continue
            message = f"the source's column '{column.name}' {HAS_NANOSECONDS}; {REMEDY}"
            if fails(truncating := partial(convert, column, options.model_copy(update=_TRUNCATING)), text):
                attempt = truncating
                message = (
                    f"the source's column '{column.name}' holds a value that is not a valid {column.type}; "
                    "check that type, and the options nullValue, dateFormat, timestampFormat, decimalSeparator "
                    f"and thousandsSeparator. {OR_QUARANTINE}"
                )
            if (place := find(attempt)) is None:
                raise DataError(message) from None
            raise FileFaultError(place[0], place[1] or 0, message, column.name) from None

    return SourceRows(_converted(engine, text, schema, options, plain), find_bad_value)


class _Records(ABC):
    def __init__(
        self,
        engine: Engine,
        files: Sequence[Location],
        names: FileNames,
        options: FileOptions,
        declared: Schema | None,
        wanted: Wanted,
        labels: FileLabels,
    ) -> None:
        self._labels = labels
        self._engine = engine
        self._files = files
        self._names = names
        self._options = options
        self._declared = declared
        self._stored, self._wanted = wanted.stored, wanted
        self._selected = {name.lower() for name in wanted.columns}
        self._warnings: list[str] = []
        self._plain: Collection[str] = ()
        self._misfits = Schema(())

    @abstractmethod
    def _text_and_schema(self) -> tuple[Relation | None, Schema | None]:
        """The rows of all the files, and the types to give them, if any."""

    @abstractmethod
    def _text(self, files: Sequence[Location], options: FileOptions, labels: FileLabels) -> Relation | None:
        """The text rows of some of the files, or of a part of one file."""

    @abstractmethod
    def _split(self, file: Location) -> tuple[str, Iterator[tuple[int, str]]]:
        """The header's text, and each record's line and text."""

    @abstractmethod
    def _find_malformed(self) -> None: ...

    def _types_to_load(self, inferred: Schema) -> Schema:
        """The types to load. If bad rows are kept, the type in the table or in `columns` wins over the inferred one."""
        wanted, schema = self._wanted, with_stored_types(inferred, self._stored)
        self._misfits = misfits(schema, expected_types(self._stored, wanted.published), may_widen=wanted.may_widen)
        return Schema.of(self._misfits.find(c.name) or c for c in schema) if wanted.keeps_bad_rows else schema

    def _with_bad_rows(self, text: Relation, types: Schema) -> SourceRows:
        def typed(rows: Relation) -> Relation:
            return tried(self._engine, rows, types, self._options, self._plain, self._misfits.names)

        def locate(attempt: Attempt) -> str | None:
            place = self._find(lambda rows: attempt(typed(rows)))
            return self._names.place(*place) if place else None

        return SourceRows(typed(text), self._find_malformed, self._warnings, locate=locate)

    def read(self, published: Schema | None) -> SourceRows:
        try:
            text, schema = self._text_and_schema()
        except DataError:
            self._find_malformed()
            raise
        if text is None:
            return SourceRows(None, self._find_malformed, self._warnings)
        types = self._labels.after(schema) if schema else text.schema
        if self._wanted.keeps_bad_rows:
            return self._with_bad_rows(text, types)
        if published and schema and not self._declared:
            # One bad value makes a column infer as text. Find it now, since a later type error can't give its line.
            texts = Schema.of(column for column in schema if column.type == STRING)
            to_check = Schema.of(c for c in published if c.name in texts and c.type != STRING and not c.type.is_nested)
            if to_check.columns:
                as_types(self._engine, text, to_check, self._options, self._find).find_fault()
        typed = as_types(self._engine, text, types, self._options, self._find, self._plain)

        def find_fault() -> None:
            self._find_malformed()
            typed.find_fault()

        def locate(attempt: Attempt) -> str | None:
            place = self._find(lambda rows: attempt(_converted(self._engine, rows, types, self._options)))
            return self._names.place(*place) if place else None

        def find_misfit() -> None:
            texts = Schema.of(column for column in self._misfits if text.schema[column.name].type == STRING)
            if texts.columns:
                with self._names.in_errors():
                    as_types(self._engine, text, texts, self._options, self._find).find_fault()

        return replace(typed, find_fault=find_fault, locate=locate, find_misfit=find_misfit, warnings=self._warnings)

    def _find(self, attempt: Attempt) -> Place | None:
        def attempt_on(
            files: Sequence[Location], options: FileOptions = self._options, labels: FileLabels = self._labels
        ) -> None:
            if rows := self._text(files, options, labels):
                attempt(rows)

        if (file := first_failing(self._files, attempt_on)) is None:
            return None

        def attempt_on_part(part: Path) -> None:
            plain = self._options.model_copy(update={"encoding": "utf-8", "skipRows": 0})
            copies = self._engine.readers.reachable([part])
            attempt_on(copies, plain, self._labels.for_copies([file], copies))

        return file, first_failing_line(*self._split(file), self._engine.readers.temporary_file, attempt_on_part)


class CsvRecords(_Records):
    def _text_and_schema(self) -> tuple[Relation | None, Schema | None]:
        layouts = csv_files.by_layout(self._files, self._options, self._declared)
        csv_files.check_layouts(layouts, self._options, self._declared, self._stored)
        parts = _csv_as_text(self._engine, layouts, self._options, self._declared, self._labels)
        text = self._union(parts)
        if self._declared or not (text and self._options.inferSchema):
            return text, self._declared
        # An empty row changes no type, and filtering it out would make the reader keep the text columns too.
        unfiltered = (part.where(exp.true(), append=False) for part in parts)
        with_empty_rows = self._engine.define(build.union_all(*unfiltered))
        if self._labels:
            own = build.columns(name for name in text.schema.names if name not in self._labels.schema)
            with_empty_rows = self._engine.define(build.select(own, with_empty_rows.name))
        inferred = infer_schema(self._engine, with_empty_rows, self._options, self._stored)
        self._plain = inferred.plain
        return text, self._types_to_load(inferred.schema)

    def _text(self, files: Sequence[Location], options: FileOptions, labels: FileLabels) -> Relation | None:
        layouts = csv_files.by_layout(files, options, self._declared)
        return self._union(_csv_as_text(self._engine, layouts, options, self._declared, labels))

    def _union(self, parts: Sequence[exp.Select]) -> Relation | None:
        return self._engine.define(build.union_all(*parts)) if parts else None

    def _split(self, file: Location) -> tuple[str, Iterator[tuple[int, str]]]:
        found = csv_text.records(file, self._options)
        header = next(found).text if self._options.header else ""
        return header, ((record.line, record.text) for record in found)

    def _find_malformed(self) -> None:
        csv_files.find_fault(self._files, self._options, self._engine.readers.record_limits.get("csv"))


class JsonRecords(_Records):
    _reader_schema = Schema(())

    def _text_and_schema(self) -> tuple[Relation | None, Schema | None]:
        try:
            found = self._engine.readers.json_schema(self._files, self._options)
        except RecursionError:
            json_files.find_too_deep(self._files, self._options, None)
            raise
        schema = self._declared or self._types_to_load(self._without_unused_case_variants(found))
        if any(depth(column.type) > MAX_DEPTH for column in schema):
            json_files.find_too_deep(self._files, self._options, schema)
            require_shallow(schema)
        spelled = json_files.spelled_as_found(schema, found, self._warnings)
        self._reader_schema = json_files.reader_schema(spelled, found)
        text = self._text(self._files, self._options, self._labels)
        if text and self._options.inferTimestamp and not self._declared:
            schema = with_stored_types(self._with_timestamps(text, schema), self._stored)
        return text, schema

    def _without_unused_case_variants(self, found: Schema) -> Schema:
        """Keys that differ only in letter case are allowed where select_columns leaves them out."""
        counts = Counter(name.lower() for name in found.names)
        unused = {name for name, count in counts.items() if count > 1 and self._selected and name not in self._selected}
        return Schema.of(column for column in found if column.name.lower() not in unused)

    def _with_timestamps(self, text: Relation, schema: Schema) -> Schema:
        if not (names := [column.name for column in schema if column.type == STRING]):
            return schema
        texts = self._engine.define(build.select(build.columns(names), text.name))
        inferred = infer_schema(self._engine, texts, self._options, self._stored)
        times = {column.name: column for column in inferred.schema if column.type == TIMESTAMP}
        self._plain = inferred.plain.intersection(times)
        return Schema.of(times.get(column.name, column) for column in schema)

    def _text(self, files: Sequence[Location], options: FileOptions, labels: FileLabels) -> Relation | None:
        schema = self._reader_schema
        return self._engine.readers.json(files, schema, options, labels) if schema.columns else None

    def _split(self, file: Location) -> tuple[str, Iterator[tuple[int, str]]]:
        # In valid JSON, a line break can appear only between tokens.
        found = json_files.records(file, self._options)
        return "", ((record.line, record.text.replace("\r", " ").replace("\n", " ")) for record in found)

    def _find_malformed(self) -> None:
        json_files.find_fault(self._files, self._options, self._engine.readers.record_limits.get("json"))


def _csv_as_text(
    engine: Engine, layouts: csv_files.Layouts, options: FileOptions, declared: Schema | None, labels: FileLabels
) -> list[exp.Select]:
    """A query for the files of each layout."""
    spelled = {name.lower(): name for layout in reversed(list(layouts)) for name in layout}
    order = dict.fromkeys(name.lower() for layout in layouts for name in layout)
    wanted = declared.names if declared else [spelled[name] for name in order]
    parts = []
    for layout, group in layouts.items():
        names = [f"c{index}" for index in range(len(layout))]
        text, cells = engine.readers.csv(group, names, options, labels), [build.column(name) for name in names]
        values = dict(zip(map(str.lower, layout), cells, strict=True))
        absent = build.cast(build.literal(None), STRING)
        outputs = {name: without_null_words(values.get(name.lower(), absent), options.null_words) for name in wanted}
        # A spreadsheet saves an empty row as separators alone, which is a blank line like any other.
        is_row = build.any_of(build.negate(build.is_null(value)) for value in cells)
        parts.append(build.select(outputs | build.columns(labels.schema.names), text.name, where=is_row))
    return parts
