"""A first bundle for a data file."""

from __future__ import annotations

import json
import os
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contractforge.authoring.csv_layout import Layout, propose_layout
from contractforge.authoring.editor_schema import schema_line
from contractforge.authoring.sheet_layout import propose_sheet_layout
from contractforge.authoring.value_notes import value_notes
from contractforge.contracts.file_options import option_errors
from contractforge.contracts.ingestion import RESERVED_COLUMNS
from contractforge.contracts.names import TableName
from contractforge.contracts.project import bundle_at, find_root
from contractforge.contracts.sources import SPARK_FORMATS, Source, format_of, parse_source
from contractforge.engines.base import Engine, Relation
from contractforge.engines.embedded.engine import EmbeddedEngine
from contractforge.errors import DataError, UsageError
from contractforge.governance.likely_pii import likely_pii
from contractforge.ingestion.columns import INTERNAL_PREFIX, storable
from contractforge.sources.files.reading import read_files
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.types import BIGINT, INT, TIMESTAMP, Column, Schema

_SAMPLE_ROWS, _SHOWN_ROWS = 5_000, 5
_ESCAPED_ONLY_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
"""JSON leaves these characters as they are, and YAML refuses them or reads them as line breaks."""


@dataclass(frozen=True)
class Starter:
    files: list[Path]
    notes: list[str]
    """For the user: the lines skipped, the options guessed, and what is ambiguous."""
    first_rows: list[dict[str, Any]]
    """A preview of the rows as they will load."""
    schema: Schema


@dataclass(frozen=True)
class _Contents:
    schema: Schema
    pii: dict[str, str]
    sample: list[dict[str, Any]]
    unnamed: list[str]
    """Columns with neither a name nor a value, which come from a separator at the end of each line."""


def make_starter(
    file: Path,
    target: TableName,
    folder: Path,
    encoding: str,
    header: bool | None,
    skip_rows: int | None = None,
    sheet: str | None = None,
) -> Starter:
    """Write the ingestion and annotations files, once the whole data file has been read with their options."""
    if existing := bundle_at(folder / target.table):
        raise UsageError(f"{existing.main_file} exists already; choose another table's name or --folder")
    kind = format_of(re.sub(r"\.tsv\b", ".csv", file.name.lower()))
    if sheet is not None and (kind != "excel" or not sheet.strip()):
        raise UsageError("--sheet: expected the name of a workbook's sheet, and a file that is a workbook")
    if kind in (None, "delta", *SPARK_FORMATS):
        raise UsageError(
            f"{file.name}: init reads .csv, .tsv, .json, .jsonl, .ndjson, .parquet, .orc and .txt files, and workbooks"
        )
    stated: dict[str, object] = {"encoding": encoding} if encoding != "utf-8" and kind != "excel" else {}
    for _, message in option_errors(parse_source({"type": kind, "options": stated})):
        raise UsageError(f"--encoding: {message}")
    try:
        layout = propose_layout(file, encoding, header, skip_rows) if kind == "csv" else Layout({}, [])
        layout = propose_sheet_layout(file, sheet, header, skip_rows) if kind == "excel" else layout
        with_times = {"inferTimestamp": True} if kind in ("json", "jsonl", "ndjson") else {}
        options = layout.options | with_times | stated
        source = parse_source({"type": kind, "path": _from_root(file, folder), "options": options})
        contents = _read(source, file)
    except DataError as error:
        as_flags = (
            str(error)
            .replace("set options.encoding", "pass --encoding")
            .replace("set options.sheet to", "pass --sheet with")
        )
        raise DataError(as_flags.replace("set options.skipRows", "pass --skip-rows")) from None
    if with_times and all(column.type != TIMESTAMP for column in contents.schema):
        source = source.model_copy(update={"options": stated})

    kept = Schema.of(column for column in contents.schema if column.name not in contents.unnamed)
    names = _stored_names(kept.names)
    notes = [*layout.notes, *(value_notes(kept, contents.sample, kind) if kind not in ("parquet", "orc") else ())]
    if contents.unnamed:
        places = ", ".join(str(contents.schema.names.index(name) + 1) for name in contents.unnamed)
        notes.append(f"Column {places} has neither a name nor a value, so select_columns leaves it out.")
    # One file's whole numbers say nothing about how large the next file's are.
    schema = Schema.of(
        Column(names[c.name], BIGINT if c.type == INT and kind in ("csv", "excel") else c.type) for c in kept
    )
    texts = {
        "ingestion": _ingestion(source, notes, target, schema, names, selects=bool(contents.unnamed)),
        "annotations": _annotations(file, {names[name]: found for name, found in contents.pii.items()}),
    }
    written = {folder / f"{target.table}.{part}.yaml": [*schema_line(folder, part), *texts[part]] for part in texts}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, lines in written.items():
            path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{folder} can't be written to: {error.strerror}") from None
    first_rows = [{new: row[old] for old, new in names.items()} for row in contents.sample[:_SHOWN_ROWS]]
    return Starter(list(written), notes, first_rows, schema)


def _from_root(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file.absolute(), find_root(folder.absolute()) or folder)).as_posix()


def _read(source: Source, file: Path) -> _Contents:
    engine = EmbeddedEngine()
    try:
        found = read_files(source, [file.absolute()], engine, Wanted())
        if found.rows is None:
            raise UsageError(f"{file.name} holds no rows to learn its columns from")
        try:
            rows = engine.materialize(build.select(build.columns(found.rows.schema.names), found.rows.name))
        except DataError:
            found.find_fault()
            raise
        sample = engine.fetch(build.select(build.columns(rows.schema.names), rows.name).limit(_SAMPLE_ROWS))
        unnamed = _unnamed_and_empty(engine, rows) if source.option("header") and sample else []
        return _Contents(rows.schema, likely_pii(engine, rows), sample, unnamed)
    finally:
        engine.release()


def _unnamed_and_empty(engine: Engine, rows: Relation) -> list[str]:
    unnamed = [name for at, name in enumerate(rows.schema.names) if name == f"_c{at}"]
    counts = {name: build.call("count", build.column(name)) for name in unnamed}
    [found] = engine.fetch(build.select(counts, rows.name)) if counts else [{}]
    return [name for name, count in found.items() if not count]


def _stored_names(names: Iterable[str]) -> dict[str, str]:
    stored: dict[str, str] = {}
    taken = set(RESERVED_COLUMNS)
    for name in names:
        is_allowed = storable(name) == name and not name.lower().startswith(INTERNAL_PREFIX)
        stored[name] = name if is_allowed else storable(name).strip("_").lower() or "column"
        while stored[name].lower() in taken:
            stored[name] += "_"
        taken.add(stored[name].lower())
    return stored


def _yaml(value: object) -> str:
    is_word = re.fullmatch(r"(?i)(?!(null|true|false|yes|no|on|off)$)[^\W\d][\w./-]*", str(value))
    if isinstance(value, str) and is_word:
        return value
    return _ESCAPED_ONLY_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _block(key: str, entries: Mapping[str, object], indent: str = "") -> list[str]:
    lines = [f"{indent}  {_yaml(name)}: {_yaml(value)}" for name, value in entries.items()]
    return [f"{indent}{key}:", *lines] if lines else []


def _ingestion(
    source: Source, notes: list[str], target: TableName, schema: Schema, names: dict[str, str], *, selects: bool
) -> list[str]:
    return [
        *_block("source", {"type": source.kind, "path": source.path}),
        *_block("options", source.options, "  "),
        *(f"# {line}" for note in notes for line in textwrap.wrap(note, 118)),
        *_block("target", dict(zip(("catalog", "schema", "table"), target.parts, strict=True))),
        "# To keep earlier rows, choose append, or upsert with merge_keys.",
        "mode: overwrite",
        *([f"select_columns: [{', '.join(map(_yaml, names))}]"] if selects else []),
        *_block("column_mapping", {old: new for old, new in names.items() if old != new}),
        "columns:",
        *(f"  {_yaml(column.name)}: {{type: {_yaml(str(column.type))}}}" for column in schema),
    ]


def _annotations(file: Path, pii: Mapping[str, str]) -> list[str]:
    lines = _block("table", {"description": f"Loaded from {file.name}."})
    if pii:
        lines += ["", "# These may hold personal data. Check them and the other columns, and uncomment.", "# columns:"]
    return lines + [
        f"#   {_yaml(name)}: {{pii: {{type: {kind}, sensitivity: restricted}}}}" for name, kind in pii.items()
    ]
