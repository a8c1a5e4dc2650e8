"""A source of local files that stands in for the contract's own, and is read by the same reader."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import pyarrow.parquet as pq

from contractforge.contracts.file_options import FileOptions, file_options
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import Resolve, fill
from contractforge.contracts.sources import Source, format_of, parse_source
from contractforge.contracts.store_options import OPTIONS as STORE_OPTIONS
from contractforge.engines.base import Engine
from contractforge.errors import TerminalError
from contractforge.file_formats.text_files import open_text
from contractforge.ingestion.columns import as_the_source_names_them
from contractforge.sources.files.folder_values import column_of
from contractforge.sources.http import documents, json_paths
from contractforge.sources.http.config import HttpConfig
from contractforge.sql import statements
from contractforge.sql.types import Kind, Schema, parse_schema
from contractforge.testing.columns import in_source, named_of_source, used_of_source
from contractforge.testing.model import Row
from contractforge.testing.resolving import Given
from contractforge.testing.tables import NO_COLUMNS, Known, Listed, as_arrow, listed, schema_for
from contractforge.testing.values import as_json, as_text, cell, distinct, is_moment, is_number

_FOLDER = "source"
_COMPRESSED = (".gz", ".zip", ".bz2", ".xz")
_PLAIN_CSV = {"header": True, "multiLine": True, "escape": '"'}
_VALUE_OPTIONS = {"inferSchema", "nullValue", "dateFormat", "timestampFormat", "decimalSeparator", "inferTimestamp"}
_VALUE_OPTIONS |= {"ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace", "thousandsSeparator", "truncateNanoseconds"}
"""The options that say how values are parsed, as opposed to how a file is laid out."""
_FORMATS = {"dateFormat": (Kind.DATE,), "timestampFormat": (Kind.TIMESTAMP, Kind.TIMESTAMP_NTZ)}


def family(file_format: str | None) -> str | None:
    return "json" if file_format in ("jsonl", "ndjson") else file_format


def stored_values(ingestion: Ingestion, existing: Listed | None) -> dict[str, list[Any]]:
    """The existing rows' values, by the lower-case name of the source's column that they came from."""
    names = existing.names if existing else []
    return {old.lower(): existing.values(name) for name in names for old in in_source(ingestion, [name]) if existing}


class StandIn:
    def __init__(self, ingestion: Ingestion, given: Given, folder: Path, resolve: Resolve) -> None:
        """The stand-in's files are written to `folder`."""
        self._ingestion, self._given, self._folder = ingestion, given, folder
        source = ingestion.source
        kept = {
            key: value
            for key, value in source.options.items()
            if key.lower() not in (*map(str.lower, STORE_OPTIONS), "url") and not re.search(r"{{\s*secret", str(value))
        }
        options = fill(kept, resolve) if source.file_format else {}
        self._source = source.model_copy(update={"options": options})
        self._ddl = given.written.ddl or self._own_ddl(resolve)

    def _own_ddl(self, resolve: Resolve) -> str | None:
        source = self._source
        if isinstance(source, HttpConfig) and source.response and source.is_raw and source.is_api:
            return f"{statements.name(source.response.raw_column)} string, response_page_number int"
        return fill(source.read.ddl, resolve) if "ddl" in source.honoured_keys().get("read", ()) else None

    def source(self, engine: Engine, existing: Listed | None, project: Path) -> tuple[Source, Path]:
        """The stand-in source, and the folder that its path is relative to."""
        file, own = self._given.file, self._source.file_format
        ending = family(format_of(file.name)) if file and file.is_file() else None
        if not (file and own) or ending not in (None, "text", family(own)):
            return self._from_rows(listed(self._given, engine), existing), self._folder
        if isinstance(self._source, HttpConfig) and family(own) == "json" and self._is_enveloped(self._source):
            return self._from_saved_response(self._source, file), self._folder
        root = project if file.is_relative_to(project) else file.parent
        options = dict(self._source.options)
        if file.is_file():  # a file named by its path needs no filter
            options = {key: value for key, value in options.items() if key.lower() != "pathglobfilter"}
        regex = self._source.read.file_regex if file.is_dir() else None
        return self._files(own, file.relative_to(root).as_posix(), options, self._ddl, regex), root

    def _files(
        self, file_format: str, path: str, options: Mapping[str, Any], ddl: str | None, regex: str | None = None
    ) -> Source:
        real = self._source
        read = real.read.model_copy(update={"ddl": ddl, "file_regex": regex})
        kind = {"type": real.kind if real.tracks_files else file_format, "format": file_format}
        return parse_source({**kind, "path": path, "options": options}).model_copy(update={"read": read})

    @staticmethod
    def _is_enveloped(source: HttpConfig) -> bool:
        return source.is_api or bool(source.response and source.response.records_path)

    def _from_saved_response(self, source: HttpConfig, file: Path) -> Source:
        """A source for a saved API response. A JSON lines file has one response on each line."""
        response, options = source.response, file_options(source)
        try:
            if not file.is_file():
                raise self._given.refusal("expected a file with one answer of the API")
            if for_each_of(source):
                raise TerminalError(
                    "a saved answer doesn't say which item it is for; give rows, with the item's columns"
                )
            with open_text(file, options) as opened:
                text = opened.read()
            if response and source.is_raw and source.is_api:
                rows = [{response.raw_column: text, "response_page_number": 1}]
            else:
                answers = text.split("\n") if format_of(file.name) in ("jsonl", "ndjson") else [text]
                rows = [row for each in answers if each.strip() for row in self._records(source, each, file.name)]
        except TerminalError as error:
            raise self._given.refusal(str(error)) from None
        (self._folder / "records.json").write_bytes(documents.as_lines(rows))
        return self._files("json", "records.json", self._value_options(options), self._ddl)

    @staticmethod
    def _records(source: HttpConfig, text: str, name: str) -> list[Row]:
        path = source.response.records_path if source.response else None
        found = json_paths.select(documents.parse(text, name), path)
        if found.is_absent:
            raise TerminalError(f"the answer has no {path}, which is the source's records_path.{found.hint}")
        return documents.as_rows(found.records)

    @staticmethod
    def _value_options(options: FileOptions) -> dict[str, Any]:
        return options.model_dump(include=_VALUE_OPTIONS, exclude_defaults=True)

    def _from_rows(self, rows: Listed, existing: Listed | None) -> Source:
        ingestion, kind = self._ingestion, family(self._source.file_format)
        if self._ddl and (for_each := for_each_of(self._source)):
            own, known = parse_schema(self._ddl), Known(as_the_source_names_them(ingestion, ingestion.declared_schema))
            typed = schema_for(rows, known, for_each.names, "the source", stored_values(ingestion, existing))
            added = (f"{statements.name(name)} {typed[name].type}" for name in for_each.names if name not in own)
            self._ddl = ", ".join([*added, self._ddl])
        from_path, schema = self._source.read.path_schema, parse_schema(self._ddl) if self._ddl else NO_COLUMNS
        if self._ddl and not self._given.file:
            rows.require_among([*schema.names, *from_path.names], "the source's schema")
        used = used_of_source(ingestion, rows.names)
        if not self._ddl:
            rows.refuse_misspellings(named_of_source(ingestion))
        used += in_source(ingestion, existing.names) if existing and not rows.rows else []
        names = [name for name in schema.names or distinct([*rows.names, *used]) if name not in from_path]
        options = self._value_options(file_options(self._source))
        for option, kinds in _FORMATS.items():  # dates that are all in ISO form need no format
            times = [v for c in schema if c.type.kind in kinds for v in rows.values(c.name) if v is not None]
            if times and all(map(is_moment, times)):
                options.pop(option, None)
        kind = "csv" if kind == "excel" else kind if kind in ("csv", "json") else "parquet"
        if kind == "parquet":
            known = Known(schema if self._ddl else as_the_source_names_them(ingestion, ingestion.declared_schema))
            typed = schema_for(rows, known, names, "the source", stored_values(ingestion, existing))
            table = as_arrow(rows, Schema.of(typed[name] for name in names))
        for name, positions in self._by_file(rows, kind).items():
            (path := self._folder / _FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
            if kind == "parquet" and names:
                pq.write_table(table.take(positions) if positions else table, path)
            elif kind == "csv":
                _write_csv(path, names, [rows.rows[at] for at in positions], options.get("decimalSeparator", "."))
            else:
                lines = (as_json({name: cell(rows.rows[at], name) for name in names}) for at in positions)
                path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        options |= {"recursiveFileLookup": True} | (_PLAIN_CSV if kind == "csv" else {})
        ddl = self._ddl if kind != "parquet" or not names else None
        return self._files(kind if names else "json", _FOLDER, options, ddl)

    def _by_file(self, rows: Listed, ending: str) -> dict[str, list[int]]:
        """File path to row positions. A row's `file_column` and `folder_columns` choose its file."""
        read, files = self._source.read, dict[str, list[int]]()
        for at, row in enumerate(rows.rows or [{}]):
            written = cell(row, read.file_column) if read.file_column else None
            path = PurePosixPath(f"rows.{ending}" if written is None else as_text(written))
            if path.is_absolute() or not path.name or any(p[0] == "." or "\0" in p for p in path.parts):
                raise rows.given.refusal("expected a path below the source's folder", at, str(read.file_column))
            if path.suffix.lower() in _COMPRESSED:
                message = f"rows are written unpacked; leave out {path.suffix}, or give a real file"
                raise rows.given.refusal(message, at, str(read.file_column))
            named = set(map(column_of, path.parts[:-1]))
            folders = (_folder(name, cell(row, name)) for name in read.folder_columns if name.lower() not in named)
            files.setdefault("/".join([*folders, *path.parts]), []).extend([at] if rows.rows else [])
        if clash := next((name for name in files for other in files if other.startswith(f"{name}/")), None):
            raise rows.given.refusal(f"{clash} would be both a file and a folder")
        return files


def _folder(name: str, value: Any) -> str:
    return f"{quote(name, safe='')}={'__HIVE_DEFAULT_PARTITION__' if value is None else quote(as_text(value), safe='')}"


def _write_csv(path: Path, names: Sequence[str], rows: Sequence[Row], decimal_separator: str) -> None:
    def field(value: Any) -> str | None:
        if value is None:
            return None
        text = as_text(value)
        return text.replace(".", decimal_separator) if is_number(value) else text

    with path.open("w", encoding="utf-8", newline="") as file:
        if names:
            csv.writer(file).writerows([names, *([field(cell(r, n)) for n in names] for r in rows)])
