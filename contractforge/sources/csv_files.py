"""CSV files as text columns, matched by the names in their headers."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from contractforge.contracts.file_options import FileOptions
from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError, suggestion
from contractforge.sources.text_files import open_text
from contractforge.sql import build
from contractforge.sql.types import STRING, Schema
from contractforge.storage.locations import Location

SEPARATORS = (",", ";", "\t", "|")


def _records(file: Location, options: FileOptions) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line that it starts on."""
    escape = None if options.escape in (None, options.quote) else options.escape
    csv.field_size_limit(2**31 - 1)
    with open_text(file, options) as text:
        reader = csv.reader(text, delimiter=options.sep, quotechar=options.quote, escapechar=escape, strict=True)
        line = 1 + options.skipRows
        try:
            for record in reader:
                if record:
                    yield line, record
                line = reader.line_num + 1 + options.skipRows
        except csv.Error:
            _check_separator(file, line, options)
            raise DataError(f"{file.name}:{line}: a quote is not closed, or text follows a closing quote") from None


def _check_separator(file: Location, line: int, options: FileOptions) -> None:
    with open_text(file, options) as text:
        first = next((each for each in text if each.strip()), "")
    other = max(SEPARATORS, key=first.count)
    if (
        options.sep not in first
        and other in first
        and first.strip().strip(options.quote).count(options.quote) + (not first.startswith(options.quote))
    ):
        raise DataError(f"{file.name}:{line}: fields are separated by {other!r}, not {options.sep!r}; set options.sep")


def column_names(file: Location, options: FileOptions) -> list[str]:
    """From the header, or `_c0`, `_c1`... without one. An empty file has none."""
    line, first = next(_records(file, options), (0, []))
    if len(first) == 1 and "sep" not in options.model_fields_set:
        _check_separator(file, line, options)
    named = sum(bool(name.strip()) for name in first)
    if (
        options.header
        and len(first) > 1
        and named <= ("skipRows" not in options.model_fields_set)
        and (not named or first[0].strip() or len(first) > 2)
    ):
        raise DataError(f"{file.name}:{line}: this is a title or an empty row, not a header; set options.skipRows")
    names = [name.strip() or f"_c{i}" if options.header else f"_c{i}" for i, name in enumerate(first)]
    folded = [name.lower() for name in names]
    if repeated := next((i for i, name in enumerate(folded) if name in folded[:i]), None):
        first_at = folded.index(folded[repeated]) + 1
        raise DataError(f"{file.name}:{line}: columns {first_at} and {repeated + 1} of the header have the same name")
    return names


def find_fault(files: Sequence[Location], options: FileOptions) -> None:
    """Raise for the first malformed line. Engines report one without its place, or with its values."""
    for file in files:
        width = None
        for index, (line, record) in enumerate(_records(file, options)):
            width = width or len(record)
            if len(record) != width:
                if width == 1 and "sep" not in options.model_fields_set:
                    _check_separator(file, 1 + options.skipRows, options)
                hint = (
                    "; if a title stands above the header, set options.skipRows"
                    if index <= 5 and width < len(record)
                    else ""
                )
                hint = hint if "".join(record).strip() or len(record) > 1 else "; the line holds only spaces"
                raise DataError(f"{file.name}:{line}: expected {width} fields, found {len(record)}{hint}")


def read_text_columns(
    engine: Engine, files: Sequence[Location], options: FileOptions, declared: Schema | None, stored: Schema | None
) -> Relation | None:
    """None if the files hold nothing, not even a header."""
    by_layout: dict[tuple[str, ...], list[Location]] = defaultdict(list)
    for file in files:
        if names := column_names(file, options):
            by_layout[tuple(_named_as_declared(file, names, options, declared))].append(file)
    if options.header and declared is None:
        _require_headers(by_layout, stored)
    spelled = {name.lower(): name for layout in reversed(by_layout) for name in layout}
    order = dict.fromkeys(name.lower() for layout in by_layout for name in layout)
    wanted = declared.names if declared else [spelled[name] for name in order]
    parts = []
    for layout, group in by_layout.items():
        if len(layout) == 1 or (not options.header and len(by_layout) > 1):
            find_fault(group, options)
        if not options.header and len(by_layout) > 1:
            raise DataError(f"{group[0].name} has {len(layout)} columns, others differ, and none has a header")
        text = engine.readers.csv(group, [f"c{index}" for index in range(len(layout))], options)
        values = {name.lower(): build.column(f"c{index}") for index, name in enumerate(layout)}
        absent = build.cast(build.literal(None), STRING)
        outputs = {name: build.call("nullif", values.get(name.lower(), absent), options.nullValue) for name in wanted}
        # A spreadsheet saves an empty row as separators alone, which is a blank line like any other.
        is_row = build.any_of(build.negate(build.is_null(value)) for value in values.values())
        parts.append(build.select(outputs, text.name, where=is_row))
    return engine.define(build.union_all(*parts)) if parts else None


def _require_headers(by_layout: Mapping[tuple[str, ...], Sequence[Location]], stored: Schema | None) -> None:
    """In a file that lacks its header, the first row would become new columns."""
    for layout, group in by_layout.items():
        others = [name for other in by_layout if other != layout for name in other]
        has_values = any(re.fullmatch(r"-?[\d.,/: -]*\d|\S+@\S+", name) for name in layout)
        known = {name.lower() for name in (*others, *(stored.names if stored else ()))}
        is_suspect = has_values or (others and layout != next(iter(by_layout)))
        if known and is_suspect and known.isdisjoint(map(str.lower, layout)):
            raise DataError(f"{group[0].name}: its first line names none of the known columns; it may lack its header")


def _named_as_declared(file: Location, names: list[str], options: FileOptions, declared: Schema | None) -> list[str]:
    if declared is None:
        return names
    if not options.header:
        if len(names) != len(declared.names):
            raise DataError(f"{file.name} has {len(names)} columns, and read.schema lists {len(declared.names)}")
        return declared.names
    for name in declared.names:
        if name.lower() not in map(str.lower, names):
            raise DataError(
                f"{file.name}: the header lacks '{name}', which read.schema lists.{suggestion(name, names)}"
            )
    return names
