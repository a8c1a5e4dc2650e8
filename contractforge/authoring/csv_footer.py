"""Guesses a table's footer. Lines are skipped only if they are clearly not data; doubtful lines get a note."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from contractforge.file_formats.footers import LABEL, ROWS_COMPARED, Cells, Likeness, likeness, start_with_values

MOST_LINES = 5


@dataclass(frozen=True)
class Footer:
    rows: int = 0
    options: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def propose_footer(rows: Sequence[Cells], lines: Sequence[Sequence[int]], sep: str, *, is_whole: bool) -> Footer:
    """`rows` are the table's last rows, or with `is_whole` all of them. `lines` has each row's line numbers."""
    doubt = None
    for start in range(max(1, len(rows) - MOST_LINES), len(rows)):
        first, above = rows[start], rows[max(0, start - ROWS_COMPARED) : start]
        if any(likeness(row, above) is Likeness.ROW and not _is_sparse(row, above) for row in rows[start + 1 :]):
            continue
        adds_up = is_whole and _adds_up(first, rows[:start])
        if _is_footer(first, above, adds_up=adds_up):
            return _proposed(first, lines[start:], sep)
        if likeness(first, above) is not Likeness.ROW or (adds_up and start > 2):
            doubt = doubt or start
    if doubt is None:
        return Footer()
    remedy = f"If it starts a footer, set skipFooter: {sum(map(len, lines[doubt:]))}."
    return Footer(notes=[f"Line {lines[doubt][0]} may be a footer, such as totals, and loads as a row. {remedy}"])


def _first_filled(row: Cells) -> str:
    return next(filter(None, row), "")


def _is_sparse(row: Cells, above: Sequence[Cells]) -> bool:
    return not row[0][:1].isdigit() and sum(map(bool, row)) < min(sum(map(bool, each)) for each in above)


def _is_footer(row: Cells, above: Sequence[Cells], *, adds_up: bool) -> bool:
    """Two signs of a footer are required, since `Total` may be a customer, and a word among ids may be a typo."""
    if any(LABEL.match(_first_filled(each)) for each in above):
        return False  # a table with subtotals
    is_labelled = bool(LABEL.match(_first_filled(row)))
    is_misplaced = start_with_values(above) and not row[0][:1].isdigit()
    is_ragged = all(len(each) != len(row) for each in above)
    if is_labelled:
        return is_misplaced or is_ragged or adds_up or _is_sparse(row, above)
    is_alone = sum(map(bool, row)) == 1 and _is_sparse(row, above)
    if is_misplaced and row[0][:1] not in ("", "-"):
        return (is_ragged and likeness(row, above) is Likeness.FOOTER) or adds_up or (is_alone and " " in row[0])
    is_a_sentence = is_ragged and is_alone and (row[0].count(" ") > 1 or row[0].startswith("#"))
    return is_a_sentence or (adds_up and not row[0] and all(each[0] for each in above))


def _adds_up(row: Cells, above: Sequence[Cells]) -> bool:
    """Whether one of the row's cells is the sum of its column, with either decimal sign."""

    def number(text: str, point: str) -> float:
        return float(re.sub(rf"[^\w{point}-]", "", text).replace(point, "."))

    for at, point in ((at, point) for at in range(1, len(row)) for point in ".,"):
        with suppress(ValueError, IndexError, OverflowError):
            values = [number(each[at], point) for each in above if each[at]]
            if sum(map(bool, values)) > 1 and math.isclose(sum(values), number(row[at], point)):
                return True
    return False


def _proposed(first: Cells, rows: Sequence[Sequence[int]], sep: str) -> Footer:
    """The options that skip the footer. `footerPattern` matches its first word, or else its empty first cell."""
    numbers = [number for row in rows for number in row]
    word = re.match(r"\W*[^\W\d]+|[^\w\s]+", _first_filled(first))
    start = word[0] if word else "" if first[0] else sep
    options: dict[str, object] = {"skipFooter": len(numbers)}
    lines = f"Line {numbers[0]} is" if len(numbers) == 1 else f"Lines {numbers[0]} to {numbers[-1]} are"
    note = f"{lines} skipped as a footer, and a file without it will fail. If that is data, remove skipFooter"
    pattern = {"footerPattern": re.escape(start)} if start else {}
    return Footer(len(rows), options | pattern, [f"{note}{' and footerPattern' * bool(pattern)}."])
