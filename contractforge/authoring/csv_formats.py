"""Guesses a CSV file's number and date formats. An option applies to the whole file, so all columns must agree."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from contractforge.contracts.file_options import GROUPING_SIGNS

_NULL_WORDS = ("NA", "N/A", "n/a", "NULL", "null", r"\N", "#N/A")
_NUMBER = re.compile(r"-?\d+([.,]\d+)*")
_DIGITS = re.compile(rf"-?\d+([{''.join(GROUPING_SIGNS)}]\d+)*")
_THOUSANDS = r"-?[1-9]\d{0,2}(%s\d{3})+"
_DATE_FORMATS = {
    **{
        f"{first}{sign}{second}{sign}yyyy": f"%{first.lower()}{sign}%{second.lower()}{sign}%Y"
        for sign in "/.-"
        for first, second in ("dM", "Md")
    },
    **{f"yyyy{sign}M{sign}d": f"%Y{sign}%m{sign}%d" for sign in "/."},
    **{f"d{sign}MMM{sign}yyyy": f"%d{sign}%b{sign}%Y" for sign in " -"},
    "MMM d, yyyy": "%b %d, %Y",
}
_CLOCKS = {" H:mm:ss": " %H:%M:%S", " H:mm": " %H:%M", " h:mm:ss a": " %I:%M:%S %p", " h:mm a": " %I:%M %p"}
_DAY = (
    r"\d{1,4}[/.-]\d\d?[/.-](\d\d|\d{4})|\d{4}[/.]\d\d?[/.]\d|"
    r"\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
)
_DATE = re.compile(_DAY)
_TIME = re.compile(rf"({_DAY})[ T]\d\d?:\d\d.*")
_ISO = re.compile(r"\d{4}-\d\d-\d\d.*")

Columns = Mapping[str, Sequence[str]]
Proposal = tuple[dict[str, object], list[str]]
"""Options, and notes on what was chosen or left open."""


def propose_formats(columns: Columns, sep: str | None) -> Proposal:
    given = {name: [cell for cell in cells if cell and cell not in _NULL_WORDS] for name, cells in columns.items()}
    given = {name: cells for name, cells in given.items() if cells}
    numbers, dates, nulls = _grouped_numbers(given) or _numbers(given, sep), _dates(given), _nulls(columns, given)
    return numbers[0] | dates[0] | nulls[0], numbers[1] + dates[1] + _mixed_dates(given) + nulls[1]


def _nulls(columns: Columns, given: Columns) -> Proposal:
    """Propose a null word only if it occurs solely in columns of numbers or dates. In text, `NA` may be Namibia."""
    typed = {name for pattern in (_DIGITS, _DATE, _TIME, _ISO) for name in _all_match(given, pattern)}
    places = {word: found for word in _NULL_WORDS if (found := [n for n, cells in columns.items() if word in cells])}
    words = [word for word, names in places.items() if typed.issuperset(names)]
    notes = [f"In {_listed(places[word])}, {word} is read as null. If not, remove it from nullValue." for word in words]
    notes += [f"If {word} stands for a missing value, list it in nullValue." for word in places if word not in words]
    return {"nullValue": words} if words else {}, notes


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def _all_match(columns: Columns, pattern: re.Pattern[str]) -> dict[str, Sequence[str]]:
    return {name: cells for name, cells in columns.items() if all(map(pattern.fullmatch, cells))}


def _shows_decimal_commas(cells: Sequence[str]) -> bool:
    """Whether commas are clearly decimal. `1,234` may be a thousand, and one odd cell may be a typo or a list."""
    clear = [cell for cell in cells if "," in cell and not re.fullmatch(_THOUSANDS % ",", cell)]
    is_common = len(set(clear)) > 1 or 2 * len(clear) >= len(cells)
    return is_common and all(cell.count(",") <= 1 for cell in cells)


def _spelling(signs: str, point: str) -> re.Pattern[str]:
    return re.compile(rf"-?(0|[1-9]\d*|[1-9]\d{{0,2}}([{signs}]\d{{3}})+)([{point}]\d+)?")


def _proves_grouping(cells: Sequence[str], signs: str, point: str) -> bool:
    """Whether the signs clearly group thousands. `1.234` may be a fraction, and `612 345 678` a fixed-length code."""
    groups = max(sum(map(cell.count, signs)) for cell in cells)
    if not groups or any(point in cell for cell in cells):
        return bool(groups)
    return "'" in signs or (len(set(map(len, cells))) > 1 and (groups > 1 or " " in signs))


def _grouped_numbers(columns: Columns) -> Proposal | None:
    """The thousands and decimal separators, if the values allow exactly one reading."""
    numbers = _all_match(columns, _DIGITS)
    proofs = {}
    for signs, point in ((signs, point) for signs in GROUPING_SIGNS for point in ".," if point not in signs):
        fitting = _all_match(numbers, _spelling(signs, point))
        grouped = [name for name, cells in fitting.items() if re.search(f"[{signs}]", "".join(cells))]
        has_commas = (signs, point) == (".", ",") and any(map(_shows_decimal_commas, fitting.values()))
        if grouped and (has_commas or any(_proves_grouping(cells, signs, point) for cells in fitting.values())):
            proofs[signs, point] = list(fitting), grouped
    if len({signs for signs, _ in proofs}) != 1:
        return None
    signs, point = max(proofs, key=lambda way: len(proofs[way][0]))
    if len(proofs) > 1 and point == "," and not any(map(_shows_decimal_commas, numbers.values())):
        return None
    (read, grouped), other = proofs[signs, point], "," if point == "." else "."
    example = f"1{signs[0]}234{point}5"
    notes = [
        f"In {_listed(grouped)}, {signs[0]!r} groups thousands, as in {example}. If not, remove thousandsSeparator."
    ]
    if left := [name for name in _all_match(numbers, _spelling(point, other)) if name not in read]:
        notes.append(f"Values in {_listed(left)} stay text, since they aren't spelled like {example}.")
    chosen: dict[str, object] = {"decimalSeparator": point} if point != "." else {}
    return chosen | {"thousandsSeparator": signs[0]}, notes


def _numbers(columns: Columns, sep: str | None) -> Proposal:
    numbers = {
        name: cells for name, cells in _all_match(columns, _NUMBER).items() if not all(map(_DATE.fullmatch, cells))
    }
    with_commas = [name for name, cells in numbers.items() if any("," in cell for cell in cells)]
    with_points = [name for name, cells in numbers.items() if any(cell.count(".") == 1 for cell in cells)]
    notes = [
        f'In {name!r} a point is read as a decimal point. If it groups thousands, set thousandsSeparator: ".", '
        'decimalSeparator: "," and the type under columns.'
        for name in with_points
        if all(re.fullmatch(_THOUSANDS % r"\.", cell) for cell in numbers[name] if "." in cell)
    ]
    if not with_commas:
        return {}, notes
    # A comma-separated file rarely has decimal commas.
    if sep != "," and not with_points and all(_shows_decimal_commas(numbers[name]) for name in with_commas):
        chosen = f"In {_listed(with_commas)} a comma is read as a decimal comma. If not, remove decimalSeparator."
        return {"decimalSeparator": ","}, [chosen]
    left_open = (
        f"Values in {_listed(with_commas)} stay text, since a comma there may be a decimal comma, group thousands or "
        'part a list. For decimal commas in every column, set decimalSeparator: ",", or for thousands '
        'thousandsSeparator: ",", and the types under columns.'
    )
    return {}, [left_open, *notes]


def _fits(cell: str, pattern: str) -> bool:
    try:
        datetime.strptime(cell, pattern)  # noqa: DTZ007
    except ValueError:
        return False
    return bool(re.search(r"\d{4}", cell))


def _fitting(columns: Columns, formats: Mapping[str, str]) -> list[str]:
    cells = {cell for column in columns.values() for cell in column}
    return [name for name, pattern in formats.items() if all(_fits(cell, pattern) for cell in cells)]


def _mixed_dates(columns: Columns) -> list[str]:
    """A note on columns that mix `15.03.2026` with `15.03.2026 08:30`, which no single format reads."""
    mixed = [
        name
        for name, cells in _all_match(columns, re.compile(f"{_DAY}|{_TIME.pattern}")).items()
        if not any(all(map(pattern.fullmatch, cells)) for pattern in (_DATE, _TIME, _ISO))
    ]
    cause = "only some have a time of day. Convert them in transform.derive"
    return [f"Dates in {_listed(mixed)} stay text, since {cause}."] if mixed else []


def _dates(columns: Columns) -> Proposal:
    """All columns share one order of day and month. If a column is ambiguous, two cells must prove the order."""
    dates, times = _all_match(columns, _DATE), _all_match(columns, _TIME)
    non_iso = [name for name, cells in (dates | times).items() if not all(map(_ISO.fullmatch, cells))]
    if not non_iso:
        return {}, []
    dates, times = (found if found.keys() & non_iso else {} for found in (dates, times))
    clocks = {day + clock: _DATE_FORMATS[day] + pattern for day in _DATE_FORMATS for clock, pattern in _CLOCKS.items()}
    days = {name: [re.split(r"[ T](?=\d\d?:)", cell)[0] for cell in cells] for name, cells in (dates | times).items()}
    readings = _fitting(days, _DATE_FORMATS)
    clock = next((name for name in _fitting(times, clocks) if readings and name.startswith(f"{readings[0]} ")), None)
    if len(readings) == 1 and (clock or not times):
        proofs = {
            name: {cell for cell in set(cells) if len(_fitting({name: [cell]}, _DATE_FORMATS)) == 1}
            for name, cells in days.items()
        }
        if all(proofs.values()) or len(set().union(*proofs.values())) > 1:
            chosen: dict[str, object] = {"dateFormat": readings[0]} if dates else {}
            return chosen | ({"timestampFormat": clock} if times else {}), [
                f"Dates in {_listed(days)} are read as {readings[0]}."
            ]
    readings = list(dict.fromkeys(found for name in non_iso for found in _fitting({name: days[name]}, _DATE_FORMATS)))
    cause = f"they may be {' or '.join(readings)}" if len(readings) > 1 else "they fit no one known format"
    remedy = "Set dateFormat, or for times timestampFormat, and the types under columns."
    return {}, [f"Dates in {_listed(non_iso)} stay text, since {cause}. {remedy}"]
