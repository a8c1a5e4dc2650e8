"""Reading a table or a query through a `Client`."""

from __future__ import annotations

from collections.abc import Generator, Sequence

import pyarrow as pa

from contractforge.contracts.sources import Source
from contractforge.engines.embedded.arrow_types import arrow_type
from contractforge.engines.frames import require_distinct
from contractforge.errors import DataError, UsageError, suggestion
from contractforge.sources.databases.client import Client, Described, Origin, Output, Parameters, SourceColumn
from contractforge.sources.databases.conditions import (
    Joined,
    compares_alike,
    condition_sql,
    is_exact_number,
    progress_conditions,
)
from contractforge.sources.databases.filters import filter_condition
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.request import Reading
from contractforge.sql import types
from contractforge.sql.fitting import fits
from contractforge.sql.types import TIMESTAMP_KINDS, Kind, Schema, SqlType

NO_COLUMNS = Schema(())
LOOSE = "any"
"""The prefix of the `native` type of a column that may hold values of any type."""


def client_batches(
    client: Client, source: Source, origin: Origin, reading: Reading
) -> Generator[pa.RecordBatch, None, None]:
    """At least one batch, so that a source without rows still has columns."""
    wanted = reading.wanted
    declared = declared_schema(source)
    known = Schema((*(wanted.published or ()), *(wanted.stored or ())))
    described = client.describe(origin, declared or NO_COLUMNS)
    require_distinct(column.name for column in described.columns)
    outputs = _as_declared(described, declared) if declared else [_by_default(c, known) for c in described.columns]

    parameters = Parameters()
    where = _where(client, outputs, reading, parameters)
    start = source.incremental and source.incremental.watermark_column
    outputs = _selected(outputs, [*wanted.columns, start] if wanted.columns and start else wanted.columns)
    listed = ", ".join(f"{client.selected(output)} AS c{at}" for at, output in enumerate(outputs))
    sql = f"SELECT {listed} FROM {described.sql}" + (f" WHERE {where}" if where else "")

    names = [declared[each.source.name].name if declared else each.source.name for each in outputs]
    schema = pa.schema(zip(names, (arrow_type(each.type) for each in outputs), strict=True))
    yield pa.RecordBatch.from_pylist([], schema)
    for arrays in client.arrays(*parameters.statement(sql, client.parameter_style), outputs):
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _by_default(column: SourceColumn, known: Schema) -> Output:
    found = known.find(column.name)
    return Output(column, found.type if found and found.type in column.alternatives else column.type)


def _as_declared(described: Described, declared: Schema) -> list[Output]:
    found, outputs = {column.name.lower(): column for column in described.columns}, []
    for column in declared:
        if (actual := found.get(column.name.lower())) is None:
            hint = suggestion(column.name, [each.name for each in described.columns])
            raise UsageError(f"source.read.schema: the source has no column '{column.name}'.{hint}")
        if not _may_read_as(actual, column.type):
            raise DataError(
                f"{column.name} is {actual.type}, which doesn't fit read.schema's {column.type}; use transform.cast"
            )
        outputs.append(Output(actual, column.type, is_declared=True))
    return outputs


def _may_read_as(column: SourceColumn, to: SqlType) -> bool:
    """Any value can be text, and each number is checked against its declared type."""
    given = column.type
    if to.is_nested or to.kind is Kind.VOID:
        return False
    return (
        to in (types.STRING, *column.alternatives)
        or column.native.startswith(LOOSE)
        or fits(given, to)
        or (is_exact_number(given) and (is_exact_number(to) or to == types.BOOLEAN))
        or (given, to) == (types.STRING, types.BINARY)
        or (given.kind in TIMESTAMP_KINDS and to.kind in TIMESTAMP_KINDS)
    )


def _selected(outputs: list[Output], wanted: Sequence[str]) -> list[Output]:
    """The wanted columns. All columns if a wanted one is missing, so that the load's error can suggest a name."""
    by_name = {output.source.name.lower(): output for output in outputs}
    names = list(dict.fromkeys(map(str.lower, wanted)))
    return [by_name[name] for name in names] if names and by_name.keys() >= set(names) else outputs


def _where(client: Client, outputs: Sequence[Output], reading: Reading, parameters: Parameters) -> str | None:
    columns = Schema.of(output.column for output in outputs)
    alike = {each.source.name: each.source for each in outputs if compares_alike(each.source.type, each.type)}
    condition = Joined("AND", (*progress_conditions(reading.wanted, columns), filter_condition(reading, columns)))
    return condition_sql(
        condition,
        lambda each: client.compared(alike[each.column], each, parameters.bind) if each.column in alike else None,
    )
