"""Reading only the part of a table that a batch's keys can match, so that a few recent rows cost little."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from contractforge.engines.base import Engine, Relation
from contractforge.sql import build
from contractforge.sql.types import DATETIME_KINDS, INTEGER_DIGITS, STRING, Column, Kind


def key_bounds(engine: Engine, rows: Relation, keys: Sequence[str]) -> Iterator[tuple[Column, str, str]]:
    """The minimum and maximum, as text, of each key column whose type allows file skipping."""
    kinds = [*INTEGER_DIGITS, *DATETIME_KINDS] + ([] if engine.logs_queries else [Kind.STRING])  # text may be PII
    ranged = [column for key in keys if (column := rows.schema[key]).type.kind in kinds]
    ends = {f"{end}_{n}": build.call(end, build.column(c.name)) for n, c in enumerate(ranged) for end in ("min", "max")}
    texts = {name: build.cast(value, STRING) for name, value in ends.items()}
    [found] = engine.fetch(build.select(texts, rows.name)) if ranged else [{}]
    for n, column in enumerate(ranged):
        least, greatest = found[f"min_{n}"], found[f"max_{n}"]
        # The engines format a year past 9999 differently.
        if least is not None and (
            column.type.kind not in DATETIME_KINDS or (least[:4].isdigit() and least[4] == greatest[4] == "-")
        ):
            yield column, least, greatest


def in_key_range(engine: Engine, stored: Relation, rows: Relation, keys: Sequence[str]) -> Relation:
    """The stored rows within the range of the keys in `rows`. May include other rows too."""
    alike = [key for key in keys if stored.schema[key].type == rows.schema[key].type]
    for column, least, greatest in key_bounds(engine, rows, alike):
        stored = engine.narrow(stored, stored.schema[column.name], least, greatest)
    return stored
