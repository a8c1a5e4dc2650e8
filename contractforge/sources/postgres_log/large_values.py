"""Filling in the large (TOASTed) values that an update didn't change, and that the log therefore omits.

Such a value comes from an earlier change of the row in this read, else from the target, else from the source's table if
the log shows that nothing has overwritten it. Each of these is exact.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import pyarrow as pa
from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.engines.frames import write_parquet
from contractforge.sources.databases.adbc import Connections
from contractforge.sources.databases.native_sql import quoted_name
from contractforge.sources.postgres_log.batches import query_batches
from contractforge.sources.postgres_log.change_rows import ORDER
from contractforge.sources.postgres_log.columns import LogColumn
from contractforge.sources.postgres_log.moment import Moment
from contractforge.sources.postgres_log.row_trails import EarlierValue, RowTrails
from contractforge.sources.postgres_log.values import typed_values
from contractforge.sql import build

_T = TypeVar("_T")
_GAPS = pa.schema([(name, pa.int64()) for name in ("gap", "donor", "number")])
_KEYS_IN_A_QUERY = 1000
IS_INCOMPLETE = "__change_is_incomplete"


def _chunks(items: Iterable[_T], size: int) -> Iterator[list[_T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk


@dataclass(frozen=True)
class LargeValues:
    engine: Engine
    connections: Connections
    table_name: str
    key: Sequence[LogColumn]
    trails: RowTrails
    moment: Moment
    stored: Relation | None

    def filled(self, rows: Relation, columns: Sequence[LogColumn], untraceable: Iterable[str]) -> Relation:
        """Adds the column `IS_INCOMPLETE`, which is true for a row with a value that can't be found."""
        outputs, lacking = build.columns(rows.schema.names, "r"), []
        joins = []
        for at, column in enumerate(columns):
            alias, name = f"v{at}", column.declared.name
            joins.append((alias, self._values(rows, column, is_traceable=column.name not in untraceable)))
            gap, value = build.column("gap", alias), build.column("value", alias)
            outputs[name] = build.call("coalesce", outputs[name], value)
            lacking.append(build.all_of([build.is_not_null(gap), build.is_null(value)]))
        query = build.select(outputs | {IS_INCOMPLETE: build.any_of(lacking)}, rows.name, alias="r")
        for alias, values in joins:
            on = build.equals(build.column(ORDER, "r"), build.column("gap", alias))
            query = build.join(query, values, alias, on, side="LEFT")
        return self.engine.materialize(query)

    def _values(self, rows: Relation, column: LogColumn, *, is_traceable: bool) -> exp.Select:
        """For each change that lacks the column's value: the value, or null if it can't be found."""
        earlier: dict[int, EarlierValue] = {}

        def traced() -> Iterator[dict[str, int]]:
            for order, seen in self.trails.trace(column.name, self.moment.shows):
                if isinstance(seen, EarlierValue):
                    yield {"gap": order, "number": earlier.setdefault(seen.number, seen).number}
                else:
                    yield {"gap": order, "donor": seen}

        found = traced() if is_traceable else ({"gap": order} for order in self.trails.gaps(column.name))
        gaps = self._relation(_GAPS, (pa.RecordBatch.from_pylist(chunk, _GAPS) for chunk in _chunks(found, 50_000)))
        value = build.call("coalesce", build.column(column.declared.name, "d"), build.column("value", "e"))
        query = build.select({"gap": build.column("gap", "g"), "value": value}, gaps.name, alias="g")
        from_donor = build.equals(build.column("donor", "g"), build.column(ORDER, "d"))
        from_earlier = build.equals(build.column("number", "g"), build.column("number", "e"))
        query = build.join(query, rows.name, "d", from_donor, side="LEFT")
        return build.join(query, self._earlier_values(column, earlier), "e", from_earlier, side="LEFT")

    def _earlier_values(self, column: LogColumn, earlier: dict[int, EarlierValue]) -> exp.Query:
        parts = []
        if earlier and (stored := self._from_the_target(column, list(earlier.values()))):
            parts.append(build.select(build.columns(["number", "value"]), stored.name))
            for row in self.engine.fetch(build.select(build.columns(["number"]), stored.name)):
                del earlier[row["number"]]
        schema = pa.schema([("number", pa.int64()), ("value", column.arrow_type)])
        present = self._relation(schema, (each.cast(schema) for each in self._from_the_source(column, earlier)))
        value = build.cast(build.column("value"), column.declared.type)
        return build.union_all(build.select({"number": build.column("number"), "value": value}, present.name), *parts)

    def _from_the_target(self, column: LogColumn, earlier: Sequence[EarlierValue]) -> Relation | None:
        stored, needed = self.stored, [each.declared for each in (*self.key, column)]
        if not stored or any(c.name not in stored.schema or stored.schema[c.name].type != c.type for c in needed):
            return None
        schema = pa.schema([("number", pa.int64()), *((f"k{at}", c.arrow_type) for at, c in enumerate(self.key))])

        def keys(chunk: Sequence[EarlierValue]) -> pa.RecordBatch:
            parts = [
                typed_values(pa.array([each.first_key[at] for each in chunk], pa.string()), part, self.connections)
                for at, part in enumerate(self.key)
            ]
            return pa.record_batch([[each.number for each in chunk], *parts], schema=schema)

        def in_target(each: LogColumn) -> exp.Expr:
            return build.column(stored.schema[each.declared.name].name, "t")

        wanted = self._relation(schema, map(keys, _chunks(earlier, 50_000)))
        same = [
            build.equals(build.cast(build.column(f"k{at}", "w"), part.declared.type), in_target(part))
            for at, part in enumerate(self.key)
        ]
        outputs = {"number": build.column("number", "w"), "value": in_target(column)}
        query = build.select(outputs, wanted.name, alias="w", where=build.is_not_null(in_target(column)))
        return self.engine.materialize(build.join(query, stored.name, "t", build.all_of(same)))

    def _from_the_source(self, column: LogColumn, earlier: dict[int, EarlierValue]) -> Iterator[pa.RecordBatch]:
        same = " AND ".join(
            f"q.{quoted_name(part.name)} = (given.item ->> {at})::{part.input_type}"
            for at, part in enumerate(self.key, 1)
        )
        query = (
            f"SELECT (given.item ->> 0)::int8 AS number, {column.sent(f'q.{quoted_name(column.name)}')} AS value"
            f" FROM json_array_elements($1::json) AS given(item) JOIN {self.table_name} AS q ON {same}"
        )
        keys = ([each.number, *each.key_in_snapshot] for each in earlier.values() if each.key_in_snapshot)
        for chunk in _chunks(keys, _KEYS_IN_A_QUERY):
            given = json.dumps(chunk, ensure_ascii=False)
            yield from query_batches(self.connections, query, given, snapshot=self.moment.snapshot)

    def _relation(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Relation:
        readers = self.engine.readers
        file = write_parquet(readers.temporary_file("large-values.parquet"), schema, batches)
        return readers.typed("parquet", readers.reachable([file]))
