"""A first bundle for a data file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from contractforge.authoring.csv_layout import Layout, propose_layout
from contractforge.contracts.file_options import option_errors
from contractforge.contracts.ingestion import RESERVED_COLUMNS
from contractforge.contracts.names import TableName
from contractforge.contracts.project import bundle_at, find_root
from contractforge.contracts.sources import SPARK_FORMATS, Source, format_of
from contractforge.engines.embedded.engine import EmbeddedEngine
from contractforge.errors import DataError, UsageError
from contractforge.governance.likely_pii import likely_pii
from contractforge.ingestion.columns import storable
from contractforge.sources.files import read_files
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.types import BIGINT, INT, Schema


def write_starter(file: Path, target: TableName, folder: Path, encoding: str, header: bool | None) -> list[Path]:
    """Write the ingestion and annotations files, once the whole data file has been read with their options."""
    if existing := bundle_at(folder / target.table):
        raise UsageError(f"{existing.main_file} exists already; choose another table's name or --folder")
    kind = format_of(re.sub(r"\.tsv\b", ".csv", file.name.lower()))
    if kind in (None, "delta", *SPARK_FORMATS):
        raise UsageError(f"{file.name}: init reads .csv, .tsv, .json, .jsonl, .ndjson, .parquet, .orc and .txt files")
    stated: dict[str, object] = {"encoding": encoding} if encoding != "utf-8" else {}
    for _, message in option_errors(Source(type=kind, options=stated)):
        raise UsageError(f"--encoding: {message}")
    try:
        layout = propose_layout(file, encoding, header) if kind == "csv" else Layout({}, [])
        source = Source(type=kind, path=_from_root(file, folder), options=layout.options | stated)
        schema, pii = _read(source, file)
    except DataError as error:
        raise DataError(str(error).replace("set options.encoding", "pass --encoding")) from None

    names = _stored_names(schema.names)
    texts = {
        "ingestion": _ingestion(source, layout.notes, target, schema, names),
        "annotations": _annotations(file, {names[name]: found for name, found in pii.items()}),
    }
    written = {folder / f"{target.table}.{part}.yaml": [*_schema_line(folder, part), *texts[part]] for part in texts}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, lines in written.items():
            path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{folder} can't be written to: {error.strerror}") from None
    return list(written)


def _from_root(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file.absolute(), find_root(folder.absolute()) or folder)).as_posix()


def _read(source: Source, file: Path) -> tuple[Schema, dict[str, str]]:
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
        return rows.schema, likely_pii(engine, rows)
    finally:
        engine.release()


def _stored_names(names: Iterable[str]) -> dict[str, str]:
    stored: dict[str, str] = {}
    taken = set(RESERVED_COLUMNS)
    for name in names:
        stored[name] = name if storable(name) == name else storable(name).strip("_").lower() or "column"
        while stored[name].lower() in taken:
            stored[name] += "_"
        taken.add(stored[name].lower())
    return stored


def _yaml(value: object) -> str:
    is_word = re.fullmatch(r"(?i)(?!(null|true|false|yes|no|on|off)$)[^\W\d][\w./-]*", str(value))
    return value if isinstance(value, str) and is_word else json.dumps(value, ensure_ascii=False)


def _block(key: str, entries: Mapping[str, object], indent: str = "") -> list[str]:
    lines = [f"{indent}  {_yaml(name)}: {_yaml(value)}" for name, value in entries.items()]
    return [f"{indent}{key}:", *lines] if lines else []


def _ingestion(source: Source, notes: list[str], target: TableName, schema: Schema, names: dict[str, str]) -> list[str]:
    # One file's whole numbers say nothing about how large the next file's are.
    types = {names[c.name]: BIGINT if c.type == INT and source.kind == "csv" else c.type for c in schema}
    return [
        *_block("source", {"type": source.kind, "path": source.path}),
        *_block("options", source.options, "  "),
        *(f"    # {note}" for note in notes),
        *_block("target", dict(zip(("catalog", "schema", "table"), target.parts, strict=True))),
        "# To keep earlier rows, choose append, or upsert with merge_keys.",
        "mode: overwrite",
        *_block("column_mapping", {old: new for old, new in names.items() if old != new}),
        "columns:",
        *(f"  {_yaml(name)}: {{type: {_yaml(str(found))}}}" for name, found in types.items()),
    ]


def _annotations(file: Path, pii: Mapping[str, str]) -> list[str]:
    lines = _block("table", {"description": f"Loaded from {file.name}."})
    if pii:
        lines += ["", "# These may hold personal data. Check them and the other columns, and uncomment.", "# columns:"]
    return lines + [
        f"#   {_yaml(name)}: {{pii: {{type: {kind}, sensitivity: restricted}}}}" for name, kind in pii.items()
    ]


def _schema_line(folder: Path, part: str) -> list[str]:
    """If `contractforge schema --out schemas` has been run here or above."""
    candidates = (each / "schemas" / f"{part}.schema.json" for each in (folder.absolute(), *folder.absolute().parents))
    found = next(filter(Path.is_file, candidates), None)
    return [f"# yaml-language-server: $schema={Path(os.path.relpath(found, folder)).as_posix()}"] if found else []
