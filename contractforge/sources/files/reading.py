"""File sources: from a path and its options to typed rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import as_text
from contractforge.contracts.file_options import XML_OPTIONS, FileOptions
from contractforge.contracts.placeholders import Resolve
from contractforge.contracts.sources import Source
from contractforge.engines.base import Engine, Relation
from contractforge.engines.file_labels import NO_LABELS, FileLabels
from contractforge.errors import DataError, SourceUnavailableError
from contractforge.file_formats import csv_files
from contractforge.file_formats.file_faults import FileFaultError, FileNames
from contractforge.file_formats.nesting import require_shallow
from contractforge.file_formats.text_files import open_text
from contractforge.sources import as_read
from contractforge.sources.files.folder_skipping import with_skipped
from contractforge.sources.files.later_names import LaterNames
from contractforge.sources.files.listing import files_at, location_of
from contractforge.sources.files.locating import decode_all, first_failing
from contractforge.sources.files.path_columns import PathColumns
from contractforge.sources.files.paths import described
from contractforge.sources.files.plain_copies import options_of_copies, plain_copies
from contractforge.sources.files.set_aside import MalformedLines, with_file_names
from contractforge.sources.files.text_records import CsvRecords, JsonRecords, as_types
from contractforge.sources.files.versions import FileVersions
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.listed_files import ListedFile
from contractforge.sources.nanoseconds import refusing_nanoseconds
from contractforge.sources.request import Attempt, SourceRows, Wanted
from contractforge.sources.sftp.server import connected, downloaded
from contractforge.sources.trial_conversion import tried
from contractforge.sql import build
from contractforge.sql.fitting import conformed, fits
from contractforge.sql.types import Schema
from contractforge.storage.locations import Location

_TYPED_FORMATS = {"parquet": "Parquet", "orc": "ORC", "avro": "Avro"}
JSON_FORMATS = ("json", "jsonl", "ndjson")
_TABLES = ("csv", "excel")


def read_path(source: Source, bundle: Bundle, resolve: Resolve, engine: Engine, wanted: Wanted) -> SourceRows:
    if source.file_format == "delta":
        return SourceRows(wanted.narrow(engine, engine.readers.delta(location_of(source, bundle.root))))
    warnings: list[str] = []
    with connected(location_of(source, bundle.root), engine.readers.temporary_file) as path:
        listed = described(files_at(path, source, bundle.root, warnings), source, bundle, resolve)
        listed = with_skipped(listed, bundle.ingestion, resolve, engine, wanted)
        files = wanted.unloaded(listed) if wanted.unloaded else [file for file in listed if not file.is_skipped]
        downloaded([file.location for file in files])
    if not (files or wanted.unloaded):
        absent = f"no folder has the wanted {' and '.join(source.read.folder_columns)}"
        if bundle.ingestion.mode.traits.replaces_all_rows and not bundle.ingestion.allow_empty:
            raise SourceUnavailableError.absent(f"source.path: {absent}; for an empty table, set allow_empty: true")
        warnings.append(f"{absent}, so no file was read")
    later = LaterNames(bundle.ingestion)
    found = later.rows(_read_listed(source, files, engine, later.wanted(wanted)), engine)
    return replace(found, warnings=[*warnings, *found.warnings])


def _read_listed(source: Source, files: Sequence[ListedFile], engine: Engine, wanted: Wanted) -> SourceRows:
    columns = PathColumns(source.read, files, engine, keeps_number=wanted.numbers_files)
    from_path = source.read.path_schema
    shown = [file.shown for file in files] if from_path.columns else []

    def own(schema: Schema) -> Schema:
        """Without the path columns, so that a row which contradicts its folder is read and reported."""
        return Schema.of(column for column in schema if column.name not in from_path)

    inside = replace(wanted, least=lambda s: wanted.least(own(s)), window=lambda s: wanted.window(own(s)))
    return columns.named(read_files(source, [file.location for file in files], engine, inside, columns.labels, shown))


def read_files(
    source: Source,
    files: Sequence[Location],
    engine: Engine,
    wanted: Wanted,
    labels: FileLabels = NO_LABELS,
    shown: Sequence[str] = (),
) -> SourceRows:
    """The watermark is pushed down only to typed files. A text file's older rows are read, and so counted."""
    if not files:
        return SourceRows(None)
    readable: Sequence[Location] = engine.readers.reachable(downloaded(files))
    names = FileNames(files, readable, shown)
    versions = FileVersions(readable, names)
    labels, malformed = labels.for_copies(files, readable), None
    with versions.unchanged(), names.in_errors():
        plain = plain_copies(source, readable, names, engine, wanted)
        readable, labels = plain.files, labels.for_copies(readable, plain.files)
        whole, whole_labels = readable, with_file_names(labels, readable, names) if wanted.keeps_bad_rows else labels
        if wanted.keeps_bad_rows:
            malformed = MalformedLines(source, whole, engine, plain.left_out)
            readable, labels = malformed.others, whole_labels.for_copies(whole, malformed.others)
            names.add_copies(whole, readable)
        found = _read(source, readable, names, engine, wanted, labels)
        if found.rows and len(files) > 1 and not source.read.ddl:
            union = Schema.of(c for c in found.rows.schema if not (c.name in labels.schema or as_read.is_added(c.name)))
            lost = _lost_column_warnings(source, readable, names, engine, wanted, union)
            found = replace(found, warnings=[*found.warnings, *lost])
        found = malformed.added_to(found, whole_labels) if malformed else found

    def find_fault() -> None:
        versions.require_unchanged()
        with versions.unchanged(), names.in_errors():
            found.find_fault()

    warnings = [*plain.warnings, *found.warnings]
    return replace(found, warnings=warnings, find_fault=find_fault, require_unchanged=versions.require_unchanged)


def _lost_column_warnings(
    source: Source, files: Sequence[Location], names: FileNames, engine: Engine, wanted: Wanted, union: Schema
) -> Iterator[str]:
    """Warn of a file that has lost or renamed columns, which the union of all files would hide.

    Every CSV header is checked, as that is cheap. For other formats, only the first file and the last are.
    """
    options, kind = options_of_copies(source), "csv" if source.file_format in _TABLES else str(source.file_format)
    from_path = source.read.path_schema

    def folded(name: str) -> str:
        return wanted.former_names.get(name.lower(), name).lower()

    def columns(file: Location) -> dict[str, str]:
        if kind == "csv":
            found = csv_files.column_names(file, options) if options.header else []
        elif kind in _TYPED_FORMATS:
            found = engine.readers.typed(kind, [engine.readers.files_in_microseconds(kind, [file])[0][0]]).schema.names
        else:
            found = engine.readers.json_schema([file], options).names if kind in JSON_FORMATS else []
        return {folded(name): name for name in found if name not in from_path}

    own = [folded(name) for name in union.names if name not in from_path]
    stored = wanted.stored.names if wanted.stored and source.tracks_files and kind not in JSON_FORMATS else []
    expected = {name.lower(): (name, "the table") for name in stored if name.lower() in own}
    last = columns(files[-1])
    if kind != "csv" and not expected and all(name in last for name in own):
        return  # saves reading the first JSON file again
    used = {name.lower() for name in wanted.columns}
    for file in files if kind == "csv" else (files[0], files[-1]):
        found = last if file == files[-1] else columns(file)
        lost = [each for key, each in expected.items() if found and key not in found and (key in used or not used)]
        gained = [name for key, name in found.items() if key not in expected]
        if lost and (gained or kind not in JSON_FORMATS):  # JSON records often omit null fields
            fact = f"{names.place(file)} lacks {', '.join(name for name, _ in lost)}, which {lost[0][1]} has"
            hint = f". If it was renamed to {' or '.join(gained)}, join the two with coalesce in transform.derive"
            yield f"{fact}, so that is null in its rows{hint if gained else ''}"
            return
        expected = {key: (name, names.place(file)) for key, name in found.items()} | expected


def _read(
    source: Source, files: Sequence[Location], names: FileNames, engine: Engine, wanted: Wanted, labels: FileLabels
) -> SourceRows:
    options, declared = options_of_copies(source), declared_schema(source)
    if source.file_format in _TYPED_FORMATS:
        return _typed(source.file_format, files, names, engine, options, declared, wanted, labels)
    if source.file_format == "text":
        for file in files:
            with open_text(file, options) as text:
                text.read(1)
        return SourceRows(
            _as_declared(engine, engine.readers.lines(files, options, labels), declared and labels.after(declared))
        )
    if source.file_format == "xml":
        return _xml(source, files, engine, options, declared, labels, keeps_bad_rows=wanted.keeps_bad_rows)
    records = CsvRecords if source.file_format in _TABLES else JsonRecords
    return records(engine, files, names, options, declared, wanted, labels).read(wanted.published)


def _typed(
    file_format: str,
    files: Sequence[Location],
    names: FileNames,
    engine: Engine,
    options: FileOptions,
    declared: Schema | None,
    wanted: Wanted,
    labels: FileLabels,
) -> SourceRows:
    prepared = dict(zip(files, engine.readers.files_in_microseconds(file_format, files), strict=True))

    def read(some: Sequence[Location]) -> Relation:
        copies = [prepared[file][0] for file in some]
        return engine.readers.typed(file_format, copies, labels.for_copies(some, copies))

    def find_undecodable() -> None:
        def decode(some: Sequence[Location]) -> None:
            decode_all(engine, read(some))

        if (file := first_failing(files, decode)) is not None:
            try:
                decode([file])
            except FileFaultError as fault:
                raise FileFaultError(file, None, fault.text) from None
            except DataError as error:
                cause = f"is damaged, or uses a part of {_TYPED_FORMATS[file_format]} that this engine lacks"
                raise FileFaultError(file, None, f"can't be decoded: it {cause} ({error})") from None

    try:
        rows = read(files)
    except DataError:
        find_undecodable()
        raise
    rows = _as_declared(engine, rows, declared and labels.after(declared))
    require_shallow(rows.schema)
    truncated = {column: names.place(file) for file in reversed(files) for column in prepared[file][1]}
    exact = refusing_nanoseconds(engine, wanted.narrow(engine, rows), {} if options.truncateNanoseconds else truncated)

    def find_fault() -> None:
        find_undecodable()
        exact.find_fault()

    def locate(attempt: Attempt) -> str | None:
        def attempt_on(some: Sequence[Location]) -> None:
            attempt(_as_declared(engine, _with_columns(engine, read(some), rows.schema), rows.schema))

        return None if (file := first_failing(files, attempt_on)) is None else names.place(file)

    return SourceRows(exact.rows, find_fault, locate=locate)


def _with_columns(engine: Engine, rows: Relation, schema: Schema) -> Relation:
    """The rows, plus a null column for each column of `schema` that they lack."""
    nulls = {c.name: build.cast(build.literal(None), c.type) for c in schema if c.name not in rows.schema}
    return engine.define(build.select(build.columns(rows.schema.names) | nulls, rows.name))


def _xml(
    source: Source,
    files: Sequence[Location],
    engine: Engine,
    options: FileOptions,
    declared: Schema | None,
    labels: FileLabels,
    *,
    keeps_bad_rows: bool,
) -> SourceRows:
    given = {name: str(as_text(value)) for name in XML_OPTIONS if (value := source.option(name.lower())) is not None}
    text = engine.readers.xml(files, given, declared, labels)
    if text.schema.names == labels.schema.names:
        raise DataError(f"no <{given['rowTag']}> element was found; check options.rowTag")
    if declared is None:
        return SourceRows(text)
    if keeps_bad_rows:
        return SourceRows(tried(engine, text, labels.after(declared), options))

    def find(attempt: Attempt) -> tuple[Location, None] | None:
        file = first_failing(files, lambda some: attempt(engine.readers.xml(some, given, declared, labels)))
        return None if file is None else (file, None)

    return as_types(engine, text, labels.after(declared), options, find)


def _as_declared(engine: Engine, rows: Relation, declared: Schema | None) -> Relation:
    if declared is None:
        return rows
    for column in declared:
        if (found := rows.schema.find(column.name)) is None:
            raise DataError(f"the source lacks {column.name}, which read.schema lists")
        if not fits(found.type, column.type):
            raise DataError(
                f"{column.name} is {found.type}, which doesn't fit read.schema's {column.type}; use transform.cast"
            )
    outputs = {c.name: conformed(build.column(c.name), rows.schema[c.name].type, c.type) for c in declared}
    return engine.define(build.select(outputs, rows.name))
