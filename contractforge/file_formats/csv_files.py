"""CSV files as text columns, matched by the names in their headers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from contractforge.contracts.file_options import FileOptions
from contractforge.errors import suggestion
from contractforge.file_formats.csv_text import BadQuoteError, Record, records
from contractforge.file_formats.file_faults import OR_QUARANTINE, FileFaultError
from contractforge.file_formats.footers import LABEL
from contractforge.file_formats.text_files import open_text
from contractforge.sql.types import Schema
from contractforge.storage.locations import Location

SEPARATORS = (",", ";", "\t", "|")
Layouts = Mapping[tuple[str, ...], Sequence[Location]]
"""The files that have each list of columns."""


def checked_records(file: Location, options: FileOptions, limit: int | None = None) -> Iterator[Record]:
    try:
        yield from records(file, options, limit)
    except BadQuoteError as error:
        check_separator(file, error.line, options)
        raise


def check_separator(file: Location, line: int | None, options: FileOptions) -> None:
    with open_text(file, options) as text:
        first = next((each for each in text if each.strip()), "")
    other = max(SEPARATORS, key=first.count)
    if (
        options.sep not in first
        and other in first
        and first.strip().strip(options.quote).count(options.quote) + (not first.startswith(options.quote))
    ):
        raise FileFaultError(file, line, f"fields are separated by {other!r}, not {options.sep!r}; set options.sep")


def column_names(file: Location, options: FileOptions, declared: Schema | None = None) -> list[str]:
    """The header's names, or `_c0`, `_c1`... without a header. An empty file has no columns."""
    line, first, _ = next(checked_records(file, options), Record(0, [], ""))
    if len(first) == 1 and "sep" not in options.model_fields_set:
        check_separator(file, line, options)
    named = sum(bool(name.strip()) for name in first)
    if (
        options.header
        and len(first) > 1
        and named <= ("skipRows" not in options.model_fields_set)
        and (not named or first[0].strip() or len(first) > 2)
    ):
        raise FileFaultError(file, line, "this is a title or an empty row, not a header; set options.skipRows")
    names = [name.strip() or f"_c{i}" if options.header else f"_c{i}" for i, name in enumerate(first)]
    folded = [name.lower() for name in names]
    for at, name in enumerate(folded):
        if name in folded[:at] and (declared is None or name in declared):
            fault = f"columns {folded.index(name) + 1} and {at + 1} of the header have the same name"
            raise FileFaultError(file, line, fault)
    return names


def find_fault(files: Sequence[Location], options: FileOptions, limit: int | None = None) -> None:
    """Raise for the first malformed line. The engines' own errors omit the line, or quote its values."""
    for file in files:
        width = None
        for index, record in enumerate(checked_records(file, options, limit)):
            width = width or len(record.cells)
            if len(record.cells) != width:
                if width == 1 and "sep" not in options.model_fields_set:
                    check_separator(file, 1 + options.skipRows, options)
                raise FileFaultError(file, record.line, f"{ragged(record, index, width, options)}. {OR_QUARANTINE}")


def ragged(record: Record, index: int, width: int, options: FileOptions) -> str:
    return f"expected {width} fields, found {len(record.cells)}{_hint(record, index, width, options)}"


def _hint(record: Record, index: int, width: int, options: FileOptions) -> str:
    if record.text.startswith("```"):
        return "; the line is a Markdown code fence, so remove it"
    if width < len(record.cells) and f"{options.sep} {options.quote}" in record.text:
        return "; if a space stands before an opening quote, set options.ignoreLeadingWhiteSpace"
    if width < len(record.cells) and index <= 5:
        return "; if a title stands above the header, set options.skipRows"
    if LABEL.match(next(filter(str.strip, record.cells), "")):
        return "; if it is a footer, set options.skipFooter"
    return ""


def by_layout(files: Sequence[Location], options: FileOptions, declared: Schema | None) -> Layouts:
    """A file that holds nothing, not even a header, is left out."""
    layouts: dict[tuple[str, ...], list[Location]] = defaultdict(list)
    for file in files:
        if names := column_names(file, options, declared):
            layouts[tuple(_named_as_declared(file, names, options, declared))].append(file)
    return layouts


def check_layouts(layouts: Layouts, options: FileOptions, declared: Schema | None, stored: Schema | None) -> None:
    if options.header and declared is None:
        _require_headers(layouts, stored)
    for layout, group in layouts.items():
        if len(layout) == 1 or (not options.header and len(layouts) > 1):
            find_fault(group, options)
        if not options.header and len(layouts) > 1:
            raise FileFaultError(group[0], None, f"has {len(layout)} columns, others differ, and none has a header")


def _require_headers(layouts: Layouts, stored: Schema | None) -> None:
    """In a file that lacks its header, the first row would become new columns."""
    for layout, group in layouts.items():
        others = [name for other in layouts if other != layout for name in other]
        has_values = any(re.fullmatch(r"-?[\d.,/: -]*\d|\S+@\S+", name) for name in layout)
        known = {name.lower() for name in (*others, *(stored.names if stored else ()))}
        others_fit = stored is not None and any(name in stored for name in others)
        is_suspect = has_values or others_fit or (others and layout != next(iter(layouts)))
        if known and is_suspect and known.isdisjoint(map(str.lower, layout)):
            raise FileFaultError(group[0], 0, "its first line names none of the known columns; it may lack its header")


def _named_as_declared(file: Location, names: list[str], options: FileOptions, declared: Schema | None) -> list[str]:
    if declared is None:
        return names
    if not options.header:
        if len(names) != len(declared.names):
            raise FileFaultError(file, None, f"has {len(names)} columns, and read.schema lists {len(declared.names)}")
        return declared.names
    for name in declared.names:
        if name.lower() not in map(str.lower, names):
            raise FileFaultError(
                file,
                0,
                f"the header lacks '{name}', which read.schema lists.{suggestion(name, names)}",
            )
    return names
