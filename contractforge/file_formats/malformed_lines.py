"""The lines of a CSV or JSON file that give no row, and a copy of the file without them."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from contractforge.contracts.file_options import FileOptions
from contractforge.file_formats import csv_files, csv_text, json_files
from contractforge.file_formats.file_faults import FileFaultError
from contractforge.file_formats.text_files import open_text
from contractforge.sql.types import Schema
from contractforge.storage.locations import Location

_MIN_LINES_TO_REFUSE = 10
"""A file with some good lines is never refused for fewer malformed lines than this."""
_MAX_MALFORMED_LINES = 100_000


class Malformed(NamedTuple):
    line: int
    reason: str
    text: str


def _require_mostly_good(file: Location, found: Sequence[Malformed], good: int) -> None:
    """Refuse a file whose lines are mostly malformed: the options are wrong, or it has another format."""
    if found and (not good or len(found) >= max(good + 1, _MIN_LINES_TO_REFUSE) or len(found) > _MAX_MALFORMED_LINES):
        amount = f"over {_MAX_MALFORMED_LINES:,}" if len(found) > _MAX_MALFORMED_LINES else "most" if good else "all"
        cause = f"{amount} of the lines are malformed, so none was quarantined; check the file and source.options"
        raise FileFaultError(file, found[0].line, f"{found[0].reason}; {cause}")


def _widths(file: Location, options: FileOptions) -> Counter[int]:
    """How many records have each number of fields. It is several times quicker than `csv_text.records`."""
    with open_text(file, options) as text:
        try:
            widths = Counter(map(len, csv_text.reader(text, options)))
        except csv.Error:
            widths = Counter(len(record.cells) for record in csv_files.checked_records(file, options))
    del widths[0]
    return widths


def in_csv(file: Location, options: FileOptions, declared: Schema | None) -> list[Malformed]:
    """The lines with the wrong number of fields. A quoting error is raised, since it hides where later rows start."""
    if len(widths := _widths(file, options)) < 2:
        return []
    if options.header:
        width = len(csv_files.column_names(file, options, declared))
    else:
        width = len(declared.names) if declared else widths.most_common(1)[0][0]
    found, good = list[Malformed](), 0
    for index, record in islice(enumerate(csv_files.checked_records(file, options)), options.header, None):
        if len(record.cells) == width:
            good += 1
            continue
        reason = csv_files.ragged(record, index, width, options)
        if "\n" in record.text or "\r" in record.text:
            cause = "the record spans lines, so a quote may be left open, and it can't be quarantined"
            raise FileFaultError(file, record.line, f"{reason}; {cause}")
        found.append(Malformed(record.line, reason, record.text))
        if len(found) > _MAX_MALFORMED_LINES:
            break
    if found and width == 1:
        csv_files.check_separator(file, 1 + options.skipRows, options)
    _require_mostly_good(file, found, good)
    return [each._replace(reason=each.reason.partition(";")[0]) for each in found]


def _lines(file: Location, options: FileOptions) -> Iterator[tuple[int, str]]:
    with open_text(file, options, newline=None) as text:
        yield from ((number, line.rstrip("\n")) for number, line in enumerate(text, 1) if line.strip())


def _starts_with_a_cut_line(file: Location, options: FileOptions) -> bool:
    """Whether a file that looks like one document is really JSON lines with a truncated first line."""
    first = [text for _, text in islice(_lines(file, options), 2)]
    if len(first) < 2 or not all(text.startswith("{") for text in first) or json_files.fault_of_line(first[1]):
        return False
    try:
        json_files.find_fault([file], options)
    except FileFaultError:
        return True
    return False


def in_json(file: Location, options: FileOptions) -> list[Malformed]:
    """The lines that are not JSON objects. Empty for a single document, where an error hides the next record."""
    if json_files.is_one_document(file, options) and not _starts_with_a_cut_line(file, options):
        return []
    found, good = list[Malformed](), 0
    for number, text in _lines(file, options):
        if reason := json_files.fault_of_line(text):
            found.append(Malformed(number, reason, text))
        else:
            good += 1
        if len(found) > _MAX_MALFORMED_LINES:
            break
    _require_mostly_good(file, found, good)
    return found


def write_without(file: Location, options: FileOptions, lines: Sequence[Malformed], to: Path) -> Path:
    """Copy the file with these lines blanked, so that its options and line numbers stay valid."""
    numbers = {each.line for each in lines}
    with open_text(file, options) as text, to.open("w", encoding=options.encoding, newline="") as copy:
        copy.write("\n" * options.skipRows)
        for number, line in enumerate(text, 1 + options.skipRows):
            copy.write(line[len(line.rstrip("\r\n")) :] if number in numbers else line)
    return to
