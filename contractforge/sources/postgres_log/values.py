"""From the log's text of a column to its values, which must equal those that a query gives.

Arrow parses the usual forms of the usual types. Any other text goes back to the server, which reads it as the column's
type and sends it as it would in a snapshot, with the same checks.
"""

from __future__ import annotations

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from contractforge.sources.databases.adbc import Connections
from contractforge.sources.postgres_log.batches import query_batches
from contractforge.sources.postgres_log.columns import LogColumn
from contractforge.sql import types
from contractforge.sql.types import DATETIME_KINDS, Kind, SqlType

_NUMBERS = (Kind.SMALLINT, Kind.INT, Kind.BIGINT, Kind.FLOAT, Kind.DOUBLE)


def typed_values(texts: pa.Array, column: LogColumn, connections: Connections) -> pa.Array:
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), column.arrow_type)
    with suppress(pa.ArrowInvalid):
        if (values := _parsed(texts, column)) is not None:
            return values
    return _from_the_server(texts, column, connections)


def _parsed(texts: pa.Array, column: LogColumn) -> pa.Array | None:
    kind = column.type.kind
    if column.type == types.STRING:
        if column.postgres_type == "character":
            return pc.ascii_rtrim(texts, " ")
        return None if column.has_own_cast and column.postgres_type != "xml" else texts
    if kind in (*_NUMBERS, *DATETIME_KINDS):
        return texts.cast(column.arrow_type)
    if kind is Kind.DECIMAL and column.postgres_type == "numeric" and _all_fit(texts, column.type):
        return texts.cast(column.arrow_type)
    if kind is Kind.BOOLEAN and _all(pc.is_in(texts.drop_null(), pa.array(["t", "f"]))):
        return pc.equal(texts, "t")
    if kind is Kind.BINARY and _all(pc.starts_with(texts, "\\x")):
        return pa.array([text and bytes.fromhex(text[2:]) for text in texts.to_pylist()], pa.binary())
    return None


def _all(conditions: pa.Array) -> bool:
    return bool(pc.all(conditions).as_py())


def _all_fit(texts: pa.Array, to: SqlType) -> bool:
    """Arrow doesn't notice every overflow."""
    pattern = rf"^-?(0|\d{{0,{to.precision - to.scale}}})(\.\d{{0,{to.scale}}})?$"
    return _all(pc.match_substring_regex(texts, pattern))


def _from_the_server(texts: pa.Array, column: LogColumn, connections: Connections) -> pa.Array:
    distinct = texts.dictionary_encode()
    # An enum's label may have been renamed since, and a domain may have a new constraint.
    is_text = column.type == types.array(types.STRING) and not (column.has_own_cast or column.input_type == "box[]")
    query = f"""
        SELECT {column.sent("q.value")} FROM (
            SELECT written::{"text[]" if is_text else column.input_type} AS value, place
            FROM json_array_elements_text($1::json) WITH ORDINALITY AS given(written, place) OFFSET 0
        ) AS q ORDER BY place
    """
    batches = list(query_batches(connections, query, json.dumps(distinct.dictionary.to_pylist(), ensure_ascii=False)))
    values = pa.concat_arrays([batch.column(0).cast(column.arrow_type) for batch in batches])
    return values.take(distinct.indices)
