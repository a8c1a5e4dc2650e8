"""Choosing each spooled column's type, and giving the rows as Arrow batches of one schema."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from contractforge.engines.embedded.arrow_types import schema_of
from contractforge.engines.frames import require_distinct
from contractforge.errors import DataError
from contractforge.sources import as_read
from contractforge.sources.python import conversion
from contractforge.sources.python.arrow_columns import Values, as_plain_values, contains
from contractforge.sources.python.conversion import Conversion
from contractforge.sources.python.inference import MisfitError
from contractforge.sources.python.spool import Chunk, Spool
from contractforge.sources.request import Wanted
from contractforge.sources.trial_conversion import is_settable
from contractforge.sql.fitting import fits
from contractforge.sql.types import Schema, SqlType


@dataclass(frozen=True)
class _Plan:
    """How one column is converted. Without a conversion, its Arrow arrays pass unchanged."""

    name: str
    key: str | None
    """The column's name in the spool. None if the spool lacks it."""
    type: pa.DataType
    conversion: Conversion | None = None
    has_bad_values: bool = False

    def arrays(self, chunk: Chunk) -> dict[str, pa.Array]:
        values = chunk.columns.get(self.key or "")
        if self.conversion and self.has_bad_values:
            given = [None] * chunk.rows if values is None else _listed(values)
            texts = pa.array(list(map(conversion.as_read, given)), pa.string())
            return {self.name: self.conversion.array_with_nulls(given), as_read.text_of(self.name): texts}
        if values is None or (isinstance(values, pa.Array) and values.null_count == len(values)):
            return {self.name: pa.nulls(chunk.rows, self.type)}
        if isinstance(values, pa.Array) and values.type == self.type:
            return {self.name: values}
        if self.conversion is None:  # the column's only Python values were nulls
            return {self.name: pa.nulls(chunk.rows, self.type)}
        if isinstance(values, pa.Array) and pa.types.is_integer(values.type) and pa.types.is_integer(self.type):
            with suppress(pa.ArrowInvalid):
                return {self.name: values.cast(self.type)}
        return {self.name: self.conversion.array(_listed(values))}


def _listed(values: Values) -> list[Any]:
    return values if isinstance(values, list) else as_plain_values(values)


class Batches:
    def __init__(self, spool: Spool, wanted: Wanted, declared: Schema | None, hinted: Schema) -> None:
        """`declared` is `read.schema`, and `hinted` has the types that a dlt resource gives its columns."""
        self._spool, self._wanted, self._declared, self._hinted = spool, wanted, declared, hinted
        self.warnings: list[str] = []
        require_distinct(spool.columns)
        if spool.rows and not spool.columns:
            raise DataError("the function's rows have no columns")
        keys = {key.lower(): key for key in spool.columns}
        names = declared.names if declared else list(spool.columns)
        if not (declared or spool.rows or all(seen.blank_type for seen in spool.columns.values())):
            names = []  # as in an empty pandas frame, whose types say nothing about the rows to come
        self._plans = list(filter(None, (self._plan_if_used(name, keys.get(name.lower())) for name in names)))
        if declared and (others := [key for key in spool.columns if key not in declared]):
            self.warnings.append(f"read.schema leaves out the function's columns {', '.join(others[:20])}")

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if self._plans:
            yield self._batch(Chunk(0, {}))
            yield from (self._batch(chunk) for chunk in self._spool if chunk.rows)

    def _batch(self, chunk: Chunk) -> pa.RecordBatch:
        arrays: dict[str, pa.Array] = {}
        for plan in self._plans:
            try:
                arrays |= plan.arrays(chunk)
            except MisfitError as error:
                raise _refusal(plan.name, error) from None
        return pa.record_batch(arrays)

    def _plan_if_used(self, name: str, key: str | None) -> _Plan | None:
        """None for an unselected column that doesn't convert: such a column may hold anything."""
        selected = set(map(str.lower, self._wanted.columns))
        is_used = not selected or name.lower() in selected
        try:
            plan = self._plan(name, key)
            return plan if is_used or self._converts(plan) else None
        except MisfitError as error:
            if is_used:
                raise _refusal(name, error) from None
            return None

    def _plan(self, name: str, key: str | None) -> _Plan:
        if self._declared:
            plan = _converting(name, key, self._declared[name].type, is_declared=True)
            return plan if not self._may_quarantine(plan) or self._converts(plan) else _quarantining(plan)
        expected, is_declared = self._expected(name)
        seen = self._spool.columns[name]
        arrow = next(iter(seen.arrow_types)) if seen.profile.is_blank and len(seen.arrow_types) == 1 else None
        own = _column_type(arrow) if arrow else None
        if own and (expected is None or fits(own, expected)):
            return _Plan(name, key, arrow)
        self._profile_arrow_values(name)
        if own:
            return self._as_expected(name, own, expected, is_declared) or _Plan(name, key, arrow)
        if seen.profile.is_blank and expected is None:
            if seen.blank_type and _column_type(seen.blank_type):
                return _Plan(name, key, seen.blank_type)
            self.warnings.append(f"{name} has only nulls, so it is a string; for another type, declare it")
        with suppress(MisfitError):
            own = seen.profile.type(expected)
        return self._as_expected(name, own, expected, is_declared) or self._inferred(name, expected)

    def _expected(self, name: str) -> tuple[SqlType | None, bool]:
        """The type that the column must fit, and whether the contract or a dlt hint declares it."""
        published, stored, hinted = (
            schema.find(name) if schema else None
            for schema in (self._wanted.published, self._wanted.stored, self._hinted)
        )
        found = published or stored or hinted
        return found.type if found else None, bool(published or hinted)

    def _profile_arrow_values(self, name: str) -> None:
        seen = self._spool.columns[name]
        for chunk in self._spool if seen.arrow_types else ():
            if isinstance(values := chunk.columns.get(name), pa.Array):
                seen.profile.add(_listed(values))

    def _inferred(self, name: str, expected: SqlType | None) -> _Plan:
        return _converting(name, name, self._spool.columns[name].profile.type(expected), is_declared=False)

    def _as_expected(self, name: str, own: SqlType | None, expected: SqlType | None, is_declared: bool) -> _Plan | None:
        """Python values have no width or scale, so they take the expected type if it holds them all."""
        if expected is None:
            return None
        to = self._spool.columns[name].profile.type(expected, prefers_expected=True)
        plan = _converting(name, name, to, is_declared=is_declared)
        if (to == own and not self._may_quarantine(plan)) or self._converts(plan):
            return plan
        stays_as_it_is = own is not None and (fits(own, to) or (self._wanted.may_widen and fits(to, own)))
        return _quarantining(plan) if self._may_quarantine(plan) and not stays_as_it_is else None

    def _may_quarantine(self, plan: _Plan) -> bool:
        return bool(self._wanted.keeps_bad_rows and plan.conversion and is_settable(plan.conversion.to))

    def _converts(self, plan: _Plan) -> bool:
        try:
            for chunk in self._spool if plan.conversion else ():
                plan.arrays(chunk)
        except MisfitError:
            return False
        return True


def _column_type(arrow: pa.DataType) -> SqlType | None:
    """None unless arrays of this type can pass unchanged. Lists that are all empty have no item type yet."""
    found = schema_of(pa.schema([("values", arrow)]))["values"].type
    return found if found.is_supported and not contains(arrow, pa.types.is_null) else None


def _converting(name: str, key: str | None, to: SqlType, *, is_declared: bool) -> _Plan:
    how = Conversion(to, is_declared=is_declared)
    return _Plan(name, key, how.arrow, how)


def _quarantining(plan: _Plan) -> _Plan:
    return _Plan(plan.name, plan.key, plan.type, plan.conversion, has_bad_values=True)


def _refusal(name: str, error: MisfitError) -> DataError:
    return DataError(f"the function's column '{name}' {error}")
