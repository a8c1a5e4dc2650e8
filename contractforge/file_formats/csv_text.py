"""A CSV file's records as written, and its regular form, which both engines read the same way."""

from __future__ import annotations

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from contractforge.contracts.file_options import FileOptions
from contractforge.file_formats.file_faults import FileFaultError, too_long
from contractforge.file_formats.text_files import open_text
from contractforge.storage.locations import Location

_LINE_END = re.compile(r"\r\n?|\n")
# Two patterns, because one that starts with a fixed character is searched for much faster.
_LINES_OF_SPACES = {end: re.compile(rf"{end}[ \t]+(?![^\r\n])") for end in "\r\n"}
_CHUNK = 1 << 16
"""In characters. A larger chunk is slower, since its memory is allocated from the system each time."""
_BLANKS = " \t\r\n"


class Record(NamedTuple):
    line: int
    cells: list[str]
    text: str
    """The raw text, without its final line end."""


class BadQuoteError(FileFaultError):
    pass


def _inside_quotes(options: FileOptions) -> str:
    quote, escape = map(re.escape, (options.quote, options.escape or options.quote))
    return f"(?:[^{quote}{escape}]|{quote}{quote}" + (f"|{escape}.)*+" if escape != quote else ")*+")


def without_trailing_spaces(lines: Iterable[str], options: FileOptions) -> Iterator[str]:
    """Drops the spaces before a separator or a line end, outside quotes. A quoted value may span lines."""
    sep, quote, lead = re.escape(options.sep), re.escape(options.quote), " *" * options.ignoreLeadingWhiteSpace
    spaces = re.compile(rf" (?<!  ) *+(?={sep}|[\r\n]|\Z)" if options.sep != " " else r" (?<!  ) *+(?![^\r\n])")
    quoted = rf"(?:\A|(?<={sep})){lead}{quote}{_inside_quotes(options)}(?:{quote}|(\Z))"
    either, is_open = re.compile(f"({quoted})|{spaces.pattern}", re.S), False

    def kept(found: re.Match[str]) -> str:
        nonlocal is_open
        is_open = found[2] is not None
        return found[1] or ""

    for line in lines:
        if is_open:
            yield either.sub(kept, options.quote + line)[1:]
        else:
            yield either.sub(kept, line) if options.quote in line else spaces.sub("", line)


def reader(lines: Iterable[str], options: FileOptions, *, strict: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(
        without_trailing_spaces(lines, options) if options.ignoreTrailingWhiteSpace else lines,
        delimiter=options.sep,
        quotechar=options.quote,
        escapechar=None if options.escape == options.quote else options.escape,
        skipinitialspace=options.ignoreLeadingWhiteSpace,
        strict=strict,
    )


def records(file: Location, options: FileOptions, limit: int | None = None, *, strict: bool = True) -> Iterator[Record]:
    """All but blank lines. `limit` is the most bytes that a record may have."""
    line, size, written = 1 + options.skipRows, 0, list[str]()

    def lines() -> Iterator[str]:
        nonlocal size
        while found := text.readline(limit + 1 if limit else -1):
            if limit and (size := size + len(found.encode())) > limit:
                raise too_long(file, line, limit)
            written.append(found)
            yield found

    with open_text(file, options) as text:
        try:
            for cells in reader(lines(), options, strict=strict):
                if (whole := "".join(written)).strip(_BLANKS):
                    yield Record(line, cells, whole.removesuffix("\n").removesuffix("\r"))
                line, size = line + len(written), 0
                written.clear()
        except csv.Error:
            is_padded = re.search(rf"{re.escape(options.quote)} +({re.escape(options.sep)}|\r?$)", written[-1])
            hint = "; if only spaces follow it, set options.ignoreTrailingWhiteSpace"
            hint *= bool(is_padded) and not options.ignoreTrailingWhiteSpace
            raise BadQuoteError(file, line, f"a quote is not closed, or text follows a closing quote{hint}") from None


def is_regular(file: Location, options: FileOptions, copy_to: Path | None = None) -> bool:
    """Whether all line ends are of one kind, and no line has only spaces. Quotes are ignored, for speed.

    `copy_to` gets a regular file's text as plain UTF-8, which saves unpacking and decoding it again.
    """
    if options.ignoreLeadingWhiteSpace or options.ignoreTrailingWhiteSpace:
        return False
    with (
        open_text(file, options) as text,
        copy_to.open("w", encoding="utf-8", newline="") if copy_to else nullcontext() as copy,
    ):
        last = "\n"
        while chunk := text.read(_CHUNK) + text.readline(1 << 20):
            if isinstance(text.newlines, tuple) or _has_line_of_spaces(last + chunk):
                return False
            if copy:
                copy.write(chunk)
            last = chunk[-1]
    return True


def _has_line_of_spaces(text: str) -> bool:
    return any(end in text and blank.search(text) for end, blank in _LINES_OF_SPACES.items())


def first_line_end(file: Location, options: FileOptions) -> str:
    """The line end that closes the first record."""
    first = next(records(file, options, strict=False), None)
    with open_text(file, options) as text:
        for _ in range(first.line - 1 - options.skipRows + len(_LINE_END.findall(first.text)) if first else 0):
            text.readline()
        found = _LINE_END.search(text.readline())
    return found[0] if found else "\n"


def _without_leading_spaces(options: FileOptions) -> Callable[[str], str]:
    sep, quote = re.escape(options.sep), re.escape(options.quote)
    start = re.compile(rf"(\A|{sep}) *({quote}{_inside_quotes(options)}{quote})?", re.S)
    return lambda text: start.sub(r"\1\2", text)


def write_regular(file: Location, options: FileOptions, to: Path, limit: int | None = None) -> Path:
    """Copy the records as UTF-8, each ending in a line feed. Quoted text is unchanged."""
    texts: Iterable[str] = (record.text for record in records(file, options, limit, strict=False))
    texts = without_trailing_spaces(texts, options) if options.ignoreTrailingWhiteSpace else texts
    with to.open("w", encoding="utf-8", newline="") as copy:
        for text in map(_without_leading_spaces(options), texts) if options.ignoreLeadingWhiteSpace else texts:
            copy.write(f"{text}\n")
    return to


def by_line_end(
    files: Sequence[Location], ready: Callable[[Location], tuple[Location, str]]
) -> dict[str, list[Location]]:
    """Group files by line end, since an engine that guesses the line end alters values.

    `ready` gives a readable copy of a file, and its line end.
    """
    groups: dict[str, list[Location]] = defaultdict(list)
    for readable, end in map(ready, files):
        groups[end].append(readable)
    return groups
