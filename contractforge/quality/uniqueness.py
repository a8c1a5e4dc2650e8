"""The rules against duplicates: unique_key and the merge keys within a load, and grain in the whole table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.quality import Severity
from contractforge.engines.base import Engine
from contractforge.quality.checks import Check
from contractforge.quality.rule import PlannedTable, RowsRead, Rule, applies_to_deletions
from contractforge.sql import build
from contractforge.sql.types import Schema


class UniqueKey(Rule[tuple[str, ...]]):
    key = "unique_key"
    severity = Severity.ABORT

    def for_replay(self) -> tuple[str, ...]:
        """Each load of an append may have quarantined a row with the same key, so the watermark joins the key."""
        if self.setting and self.ingestion.mode.traits.only_adds_rows:
            return (*self.setting, *self.ingestion.watermark_columns)
        return self.setting

    def check_rows(self, rows: RowsRead, values: Sequence[Any]) -> Iterator[Check]:
        if self.setting:
            repeated, involved = _duplicates_in_load(self.ingestion, rows, self.setting)
            yield self.result(self.key, repeated, _message(self.setting, repeated, involved), repeated)


class MergeKeysUnique(Rule[None]):
    severity = Severity.ABORT

    def check_rows(self, rows: RowsRead, values: Sequence[Any]) -> Iterator[Check]:
        if self.ingestion.change_order:  # only a tie for a key's latest change matters, and the mode finds that
            return
        if columns := (*self.ingestion.keys, *filter(None, [self.ingestion.sequence_column])):
            repeated, involved = _duplicates_in_load(self.ingestion, rows, (*columns, *rows.place_in_log))
            remedy = "a column to the key" if rows.place_in_log else "transform.deduplicate, or a column to the key"
            message = f"{_message(columns, repeated, involved)}; add {remedy}"
            yield self.result("merge_keys_unique", repeated, message, repeated)


class Grain(Rule[None]):
    severity = Severity.ABORT

    def check_table(self, table: PlannedTable) -> Iterator[Check]:
        if grain := [table.schema[name].name for name in self.ingestion.grain]:
            keys = {table.schema[name].name for name in self.ingestion.keys}
            # The keys are unique, and so is a grain that includes them.
            if keys and keys <= set(grain):
                repeated, involved = 0, 0
            else:
                values = build.select(_comparable(table.schema, grain), table.after(grain))
                repeated, involved = count_duplicates(table.engine, values)
            yield self.result("grain", repeated, _message(grain, repeated, involved), repeated)


def count_duplicates(engine: Engine, keys: exp.Query) -> tuple[int, int]:
    """How many distinct rows of `keys` repeat, and how many rows the repeats add up to."""
    if engine.are_plainly_distinct(keys):
        return 0, 0
    groups = build.select({"n": build.count_rows()}, keys, group_by=build.columns(keys.named_selects).values())
    totals = {"repeated": build.count_rows(), "involved": build.call("sum", build.column("n"))}
    [found] = engine.fetch(build.select(totals, groups, where=build.operator(exp.GT, build.column("n"), 1)))
    return found["repeated"], int(found["involved"] or 0)


def _duplicates_in_load(ingestion: Ingestion, rows: RowsRead, columns: Sequence[str]) -> tuple[int, int]:
    if (key := frozenset(map(str.lower, columns))) not in rows.duplicates:
        keyless = build.all_of([rows.is_rejected, build.any_of(build.is_null(build.column(c)) for c in columns)])
        counted = [rows.is_checked, build.negate(keyless)]
        if ingestion.transform.deduplicate:  # a bad row that can't be ranked is deduplicated by its replay
            counted.append(build.negate(rows.is_bad))
        if ingestion.slice_columns or rows.place_in_log or not applies_to_deletions(ingestion, columns):
            counted.append(build.negate(rows.is_deletion))
        values = _comparable(rows.relation.schema, columns)
        query = build.select(values, rows.relation.name, where=build.all_of(counted))
        rows.duplicates[key] = count_duplicates(rows.engine, query)
    return rows.duplicates[key]


def _comparable(schema: Schema, columns: Sequence[str]) -> dict[str, exp.Expr]:
    return {name: build.comparable(build.column(name), schema[name].type) for name in columns}


def _message(columns: Sequence[str], repeated: int, involved: int) -> str:
    noun = "key" if repeated == 1 else "keys"
    return f"{repeated:,} duplicate {noun} on ({', '.join(columns)}), in {involved:,} rows"
