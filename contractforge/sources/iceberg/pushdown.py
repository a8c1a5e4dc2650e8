"""The filter with which PyIceberg skips partitions and files. It may keep too many files, but never too few."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from pyiceberg import types
from pyiceberg.expressions import AlwaysTrue, BooleanExpression, GreaterThanOrEqual, IsNull, LessThan, Reference
from pyiceberg.expressions.literals import Literal, literal
from pyiceberg.expressions.visitors import ResidualEvaluator, UnpartitionedResidualEvaluator
from pyiceberg.manifest import DataFile
from pyiceberg.schema import Schema as IcebergSchema
from pyiceberg.table import ManifestGroupPlanner

from contractforge.sources.request import Wanted
from contractforge.sql.types import Schema

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Planner(ManifestGroupPlanner):
    """Skips PyIceberg's residual filter for each file, which fails where a partition value is null."""

    def _build_residual_evaluator(self, spec_id: int) -> Callable[[DataFile], ResidualEvaluator]:
        unused = UnpartitionedResidualEvaluator(self.table_metadata.schema(), self.row_filter)
        return lambda file: unused


def _as_stored(text: str, kind: types.IcebergType) -> int:
    """A number, or days or microseconds since 1970. Raises ValueError for another type."""
    if isinstance(kind, types.IntegerType | types.LongType):
        return int(text)
    if isinstance(kind, types.DateType):
        return (date.fromisoformat(text[:10]) - _EPOCH.date()).days
    if not isinstance(kind, types.TimestampType | types.TimestamptzType):
        raise ValueError(kind)
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None or isinstance(kind, types.TimestampType):
        moment = moment.replace(tzinfo=UTC)
    return (moment - _EPOCH) // timedelta(microseconds=1)


def _literal(text: str, kind: types.IcebergType) -> Literal[Any]:
    return literal(_as_stored(text, kind))


def row_filter(table: IcebergSchema, columns: Schema, wanted: Wanted) -> BooleanExpression:
    """Rows with a null are kept, so that the load's rules see them."""
    if window := wanted.window(columns):
        name, start, end = window.column.name, window.start, window.end
    elif least := wanted.least(columns):
        name, start, end = least[0].name, least[1], None
    else:
        return AlwaysTrue()
    with suppress(ValueError):
        field, term = table.find_field(name), Reference(name)
        if field in table.fields:  # a name with a dot may also be an inner field's
            inside: BooleanExpression = GreaterThanOrEqual(term=term, value=_literal(start, field.field_type))
            if end is not None:
                inside &= LessThan(term=term, value=_literal(end, field.field_type))
            return inside | IsNull(term=term)
    return AlwaysTrue()
