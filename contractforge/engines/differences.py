"""Reading two versions of a table without the rows that they certainly share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import date
from typing import TYPE_CHECKING

from contractforge.engines.base import Apart, Engine, Relation
from contractforge.errors import SchemaError
from contractforge.sql import build
from contractforge.sql.types import INTEGER_DIGITS, Column, Kind
from contractforge.storage.base import Table

if TYPE_CHECKING:
    from contractforge.delta.differences import SomeFiles
    from contractforge.delta.files import DataFile, TableFiles

ReadFiles = Callable[["TableFiles", Sequence["DataFile"]], Relation]


def scan_apart(
    engine: Engine, earlier: Table, later: Table, read: ReadFiles, most_partitions: int | None = None
) -> Apart:
    """`read` scans a list of a table's plain Parquet files, from at most `most_partitions` partitions."""
    if (sides := _differing_files(earlier, later)) is None:
        return Apart(engine.scan(earlier), engine.scan(later))
    files = [file for side in sides for file in side.files]
    counts = sum(file.rows for file in files), sum(file.rows for file in sides[1].table.all)
    partitions = {tuple(file.partition.values()) for file in files}
    if all(side.table.are_readable for side in sides) and len(partitions) <= (most_partitions or len(partitions)):
        before, after = (read(side.table, side.files) for side in sides)
        return Apart(before, after, *counts)
    # Only Delta's reader applies deletion vectors and column mapping. It takes no list of files, but can skip by a
    # range.
    before, after = engine.scan(earlier), engine.scan(later)
    if not files:
        nothing = engine.define(build.select(build.columns(after.schema.names), after.name, where=build.literal(False)))
        return Apart(nothing, nothing, *counts)
    if narrowest := min(_value_ranges(sides), key=lambda found: found[0], default=None):
        before, after = (engine.narrow(rows, *narrowest[1:]) for rows in (before, after))
    return Apart(before, after, *counts)


def _differing_files(earlier: Table, later: Table) -> tuple[SomeFiles, SomeFiles] | None:
    if not later.location:
        return None
    from contractforge.delta.differences import differing_files  # a job on Databricks has no delta-rs
    from contractforge.delta.files import TableFiles

    try:
        return differing_files(TableFiles(earlier), TableFiles(later))
    except SchemaError:  # a table feature that only Spark reads
        return None


def _value_ranges(sides: Sequence[SomeFiles]) -> Iterator[tuple[int, Column, str, str]]:
    """The value range of the differing files, for each column whose statistics cover all their rows.

    Yields the number of files that overlap the range, the column, and the range's two ends.
    """
    for column in sides[1].table.info.schema:
        if column.type.kind not in (*INTEGER_DIGITS, Kind.DATE) or column not in sides[0].table.info.schema.columns:
            continue
        value = (lambda text: date.fromisoformat(text).toordinal()) if column.type.kind is Kind.DATE else int
        bounds = []
        for side in sides:
            chosen = {file.path for file in side.files}
            of_each = zip(side.table.all, *side.table.bounds(column.name), strict=True)
            bounds += [(low, high, has_nulls, file.path in chosen) for file, low, high, has_nulls in of_each]
        own = [(low, high, has_nulls) for low, high, has_nulls, is_chosen in bounds if is_chosen]
        if any(low is None or high is None or has_nulls for low, high, has_nulls in own):
            continue
        try:
            least, greatest = (
                min((str(each[0]) for each in own), key=value),
                max((str(each[1]) for each in own), key=value),
            )
            apart = sum(
                bool(low and high) and (value(str(high)) < value(least) or value(str(low)) > value(greatest))
                for low, high, _, _ in bounds
            )
        except ValueError:  # a year past 9999
            continue
        yield len(bounds) - apart, column, least, greatest
