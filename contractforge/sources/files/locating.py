"""Finding the file and the line that a failure comes from. Engines don't report it, so the input is bisected."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from contractforge.engines.base import Engine, Relation
from contractforge.errors import DataError
from contractforge.sql import build

Item = TypeVar("Item")


def compute(engine: Engine, rows: Relation, names: Sequence[str] = ()) -> None:
    """Evaluate these columns, or all columns, in every row, and discard the values."""
    wanted = enumerate(names or rows.schema.names)
    engine.fetch(build.select({f"n{at}": build.call("count", build.column(name)) for at, name in wanted}, rows.name))


def decode_all(engine: Engine, rows: Relation) -> None:
    """Read every value of typed files. A count alone would be answered from their statistics."""
    totals = {}
    for at, column in enumerate(rows.schema):
        value = build.column(column.name)
        if column.type.is_nested:
            totals[f"n{at}"] = build.call("count", value)
        else:
            totals[f"n{at}"] = build.call("sum", build.call("length", build.as_text(value, column.type)))
    engine.fetch(build.select(totals, rows.name))


def fails(attempt: Callable[..., object], *arguments: object) -> bool:
    try:
        attempt(*arguments)
    except DataError:
        return True
    return False


def first_failing(items: Sequence[Item], attempt: Callable[[Sequence[Item]], object]) -> Item | None:
    """Bisect for the first item that fails on its own."""
    while len(items) > 1:
        half = len(items) // 2
        items = items[:half] if fails(attempt, items[:half]) else items[half:]
    return items[0] if items and fails(attempt, items) else None


def first_failing_line(
    header: str,
    records: Iterable[tuple[int, str]],
    new_file: Callable[[str], Path],
    attempt: Callable[[Path], object],
) -> int | None:
    """`records` are line numbers with their text. `attempt` gets UTF-8 files of the header and some records."""
    lines, offsets = array("q"), array("q", [0])
    with new_file("records").open("w+b") as spool:
        for line, text in records:
            lines.append(line)
            offsets.append(offsets[-1] + spool.write(f"{text}\n".encode()))

        def attempt_part(part: Sequence[int]) -> None:
            spool.seek(offsets[part[0]])
            with (path := new_file("part")).open("wb") as copy:
                copy.write(f"{header}\n".encode() if header else b"")
                while left := offsets[part[-1] + 1] - spool.tell():
                    copy.write(spool.read(min(left, 1 << 20)))
            attempt(path)

        found = first_failing(range(len(lines)), attempt_part)
    return None if found is None else lines[found]
