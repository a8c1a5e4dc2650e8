"""Reading the people to erase from options, a form or a file. Errors give an entry's position, never its text."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from contractforge.errors import LimitError, UsageError, suggestion
from contractforge.subjects.people import Identifier

Kinds = Mapping[str, Sequence[str]]
"""Each kind of person in the project, with the names of its columns."""
_MOST_BYTES = 64 << 20
_SEPARATORS = ",;\t"
_KIND_HEADERS = ("subject", "kind")
_PAIR = re.compile(r"[\w-]+\s*=(?!=|$)")  # base64 may end in `=`
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_ROUNDED = re.compile(r"-?\d([.,]\d+)?E\+\d+")


def from_pairs(pairs: Iterable[str], kinds: Kinds) -> list[Identifier]:
    """Each is `kind=identifier`. All that follows the first `=` is the identifier."""
    return [_of_pair(pair, kinds, f"subject {number}") for number, pair in enumerate(pairs, 1)]


def _of_pair(pair: str, kinds: Kinds, place: str) -> Identifier:
    kind, sign, value = pair.partition("=")
    if not sign:
        raise UsageError(f"{place}: write KIND=IDENTIFIER, where the kind is {_choices(kinds)}")
    return _identifier(kind, value, kinds, place)


def _choices(kinds: Kinds) -> str:
    return " or ".join(sorted(kinds))


def _identifier(written: str, value: str, kinds: Kinds, place: str) -> Identifier:
    if (kind := written.strip().lower()) not in kinds:
        raise UsageError(f"{place}: this project's subjects are {_choices(kinds)}.{suggestion(kind, kinds)}")
    if not value.strip():
        raise UsageError(f"{place}: the identifier is empty")
    return Identifier(kind, value)


def from_file(path: Path, kinds: Kinds) -> list[Identifier]:
    try:
        with path.open("rb") as file:
            return from_stream(file, kinds, path.name)
    except OSError as error:
        raise UsageError(f"{path.name} can't be read: {error.strerror}") from None


def from_stream(stream: BinaryIO, kinds: Kinds, name: str) -> list[Identifier]:
    if len(content := stream.read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise LimitError(f"{name} is over {_MOST_BYTES >> 20} MB; split it")
    try:
        return from_text(content.decode("utf-8"), kinds, name)
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text; save it as CSV UTF-8") from None


def from_text(text: str, kinds: Kinds, name: str) -> list[Identifier]:
    """A line is `kind=identifier`, a kind and an identifier as two cells, or an identifier of the header's kind.

    A project with one kind needs no header. Lines above the first header are a title.
    """
    lines = list(_lines(text, name))
    start = next((at for at, line in enumerate(lines[:5]) if _header(line, kinds)), 0)
    if all(" " in line.cells[0] and not _PAIR.match(line.cells[0]) for line in lines[:start]):
        lines = lines[start:]
    _require_no_unknown_header(lines, kinds)
    header, found = _Header(next(iter(kinds)) if len(kinds) == 1 else None), []
    for line in lines:
        if named := _header(line, kinds, is_first=line is lines[0]):
            header = named
        else:
            found.append(_require_unrounded(_of_line(line, header, kinds), line.place))
    if not found:
        raise UsageError(f"{name} lists nobody")
    return found


@dataclass(frozen=True)
class _Line:
    place: str
    cells: list[str] = field(repr=False)

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))


@dataclass(frozen=True)
class _Header:
    kind: str | None
    position: int = 0
    width: int = 1
    """The number of columns. `position` is the index of the column of identifiers."""


def _lines(text: str, name: str) -> Iterator[_Line]:
    for number, written in enumerate(re.split(r"\r\n?|\n", text), 1):
        place, line = f"{name}:{number}", written.strip("\ufeff ")
        if _CONTROL.search(line):
            raise UsageError(f"{place}: the line has a control character; save the list as CSV UTF-8")
        separator = next((each for each in _SEPARATORS if each in re.sub('"[^"]*"', "", line)), ",")
        try:
            cells = [line] if _PAIR.match(line) else next(csv.reader([line], delimiter=separator, strict=True), [])
        except csv.Error:
            raise UsageError(f"{place}: a quote is not closed, or text follows a closing quote") from None
        if any(cells := [cell.strip() for cell in cells]) and not re.fullmatch(r"sep=.|```\w*", line):
            yield _Line(place, cells)


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _header(line: _Line, kinds: Kinds, *, is_first: bool = True) -> _Header | None:
    """After the first line, only a one-column header is recognised, as where two lists were joined."""
    if not is_first and len(line.filled) > 1:
        return None
    cells = list(map(_folded, line.cells))
    if len(line.filled) == 2 and cells[0] in _KIND_HEADERS:
        return _Header(None)
    if not set(cells).isdisjoint(_KIND_HEADERS) or (len(cells) == 2 and line.cells[0].lower() in kinds and cells[1]):
        return None
    named = {
        (kind, at)
        for kind, columns in kinds.items()
        for at, cell in enumerate(cells)
        # among several columns, a bare `id` may be another entity's
        if cell in map(_folded, (kind, *columns)) and (cell != "id" or len(line.filled) == 1)
    }
    if len(named) > 1:
        raise UsageError(
            f"{line.place}: this header could mean several subjects or columns; keep one, named {_choices(kinds)}"
        )
    if named and len(cells) == 2 and line.cells[0].lower() in kinds:
        raise UsageError(f"{line.place}: the identifier is empty")
    return _Header(*named.pop(), len(cells)) if named else None


def _require_no_unknown_header(lines: Sequence[_Line], kinds: Kinds) -> None:
    """Refuse an unknown header, such as `order_id`: the numbers below it would erase the wrong people."""
    if len(lines) < 2 or len(lines[0].filled) > 1 or _PAIR.match(lines[0].filled[0]) or _header(lines[0], kinds):
        return
    first, second = (bool(re.search(r"[\d@]", line.filled[0])) for line in lines[:2])
    if second and not first:
        raise UsageError(
            f"{lines[0].place}: this looks like a header, and names no subject. Write {_choices(kinds)} there or, "
            "if it is an identifier, above it"
        )


def _of_line(line: _Line, header: _Header, kinds: Kinds) -> Identifier:
    place, cells = line.place, line.filled
    if header.kind and header.width > 1:
        if len(line.cells) != header.width:
            raise UsageError(f"{place}: the line has {len(line.cells)} cells, and the header has {header.width}")
        if any(cell.lower() in kinds.keys() - {header.kind} for cell in cells):
            raise UsageError(f"{place}: the line names another kind than its header; write KIND=IDENTIFIER")
        return _identifier(header.kind, line.cells[header.position], kinds, place)
    if len(cells) == 2 and (cells[0].lower() in kinds or not header.kind):
        return _identifier(cells[0], cells[1], kinds, place)
    if len(cells) > 1:
        raise UsageError(
            f"{place}: a line holds one identifier, unless a header names its column. Put one that has a comma in "
            "double quotes"
        )
    if header.kind and not (_PAIR.match(cells[0]) or cells[0].removesuffix("=").strip().lower() in kinds):
        return _identifier(header.kind, cells[0], kinds, place)
    return _of_pair(re.sub(r"=\s*", "=", cells[0], count=1), kinds, place)


def _require_unrounded(identifier: Identifier, place: str) -> Identifier:
    if _ROUNDED.fullmatch(identifier.value):
        raise UsageError(
            f"{place}: a spreadsheet has rounded this number; format its column as text, and fill it again"
        )
    return identifier
