"""For `on_bad_value: quarantine`: adding each row's file name, and a row for each malformed line."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.file_options import FileOptions, file_options
from contractforge.contracts.sources import Source
from contractforge.engines.base import Engine
from contractforge.engines.file_labels import FileLabels
from contractforge.file_formats import malformed_lines
from contractforge.file_formats.file_faults import FileFaultError, FileNames
from contractforge.file_formats.malformed_lines import Malformed
from contractforge.sources.as_read import FILE, LINE, MALFORMED, RECORD
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.request import SourceRows
from contractforge.sql import build
from contractforge.sql.types import STRING, Column, Schema
from contractforge.storage.locations import Location

_FIELDS = {"line": LINE, "reason": MALFORMED, "text": RECORD}


def with_file_names(labels: FileLabels, files: Sequence[Location], names: FileNames) -> FileLabels:
    texts = {file: [*labels.texts.get(file, ()), names.place(file)] for file in files}
    return FileLabels(Schema((*labels.schema, Column(FILE, STRING))), texts)


def _malformed_in(source: Source, file: Location) -> list[Malformed]:
    if source.file_format == "csv":
        declared = declared_schema(source)
        return malformed_lines.in_csv(file, file_options(source), declared)
    return malformed_lines.in_json(file, file_options(source)) if "json" in str(source.file_format) else []


class MalformedLines:
    def __init__(
        self, source: Source, files: Sequence[Location], engine: Engine, left_out: Mapping[Location, list[Malformed]]
    ) -> None:
        """`left_out` has the lines that are already missing from some of the files."""
        self._engine = engine
        found = {file: lines for file in files if (lines := _malformed_in(source, file))}
        self._found = {**found, **left_out}
        readers, options = engine.readers, file_options(source)
        copies = {
            file: malformed_lines.write_without(file, options, lines, readers.temporary_file("text"))
            for file, lines in found.items()
        }
        self.others = [readers.reachable([copies[file]])[0] if file in copies else file for file in files]
        """For each file, the file or copy to read for its well-formed lines."""

    def added_to(self, found: SourceRows, labels: FileLabels) -> SourceRows:
        if not self._found:
            return found
        if (rows := found.rows) is None:
            file, [first, *_] = next(iter(self._found.items()))
            raise FileFaultError(file, first.line, first.reason)
        readers = self._engine.readers
        lists = readers.reachable([self._listed(lines) for lines in self._found.values()])
        schema = Schema.of(Column(name, STRING) for name in _FIELDS)
        lines = readers.json(lists, schema, FileOptions(), labels.for_copies(self._found, lists))
        good = build.columns(rows.schema.names) | dict.fromkeys(_FIELDS.values(), build.cast(exp.Null(), STRING))
        bad = {
            c.name: build.column(c.name) if c.name in labels.schema else build.cast(exp.Null(), c.type)
            for c in rows.schema
        }
        bad |= {name: build.column(field) for field, name in _FIELDS.items()}
        both = build.union_all(build.select(good, rows.name), build.select(bad, lines.name))
        return replace(found, rows=self._engine.define(both))

    def _listed(self, lines: Sequence[Malformed]) -> Location:
        with (path := self._engine.readers.temporary_file("malformed.json")).open("w", encoding="utf-8") as listed:
            listed.writelines(f"{json.dumps(each._asdict() | {'line': str(each.line)})}\n" for each in lines)
        return path
