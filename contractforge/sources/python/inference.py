"""The type that holds all of a column's plain values."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from contractforge.sources.python.values import Unloadable
from contractforge.sql import types
from contractforge.sql.types import MAX_PRECISION, Column, Kind, Schema, SqlType

_MOST_FIELDS = 2000
_USUAL_SCALE = 18
"""As in Spark's inference, so that a later load's decimals fit the column too."""
_NAMES = {bool: "booleans", int: "integers", float: "floats", Decimal: "decimals", str: "text", bytes: "bytes"}
_NAMES |= {date: "dates", list: "lists", dict: "dicts"}
_AWARE, _NAIVE = "times with a zone", "times without a zone"
_TYPES = {"booleans": types.BOOLEAN, "text": types.STRING, "bytes": types.BINARY, "dates": types.DATE}
_TYPES |= {"floats": types.DOUBLE, _AWARE: types.TIMESTAMP, _NAIVE: types.TIMESTAMP_NTZ}
_REMEDY = "convert them in the function, or declare the column in read.schema"


class MisfitError(ValueError):
    """Values that a type can't hold. The message follows a column's name, and quotes no value."""


class Profile:
    """A summary of the values seen in one column, or in one nested field."""

    def __init__(self) -> None:
        self._kinds: set[str] = set()
        self._is_bigint = True
        self._digits = self._scale = 0
        self._item: Profile | None = None
        self._fields: dict[str, Profile] = {}
        self._refusal: str | None = None

    @property
    def is_blank(self) -> bool:
        return not (self._kinds or self._refusal)

    def add(self, values: Sequence[Any]) -> None:
        found = set(map(type, values))
        for kind in found - {type(None)}:
            some: Any = values if len(found) == 1 else [value for value in values if type(value) is kind]
            self._kinds |= {_NAMES[kind]} if kind in _NAMES else set()
            if kind is int:
                least, greatest = min(some), max(some)
                self._is_bigint &= least >= -(2**63) and greatest < 2**63
                self._digits = max(self._digits, Decimal(max(-least, greatest)).adjusted() + 1)
            elif kind is Decimal:
                self._add_decimals(some)
            elif kind is datetime:
                self._kinds |= {_AWARE if value.tzinfo else _NAIVE for value in some}
            elif kind is list:
                self._item = self._item or Profile()
                self._item.add([item for value in some for item in value])
            elif kind is dict:
                self._add_dicts(some)
            elif kind is Unloadable:
                self._refusal = some[0].why

    def _add_decimals(self, values: Sequence[Decimal]) -> None:
        for value in filter(None, values):
            if not value.is_finite():
                self._refusal = "holds a Decimal that is NaN or infinite, which a decimal column can't"
                return
            _, digits, exponent = value.as_tuple()
            scale = -int(exponent)
            if scale > _USUAL_SCALE:  # trailing zeros need no decimal places
                scale -= len(digits) - len(bytes(digits).rstrip(b"\0"))
            self._digits, self._scale = max(self._digits, value.adjusted() + 1), max(self._scale, scale)

    def _add_dicts(self, values: Sequence[dict[Any, Any]]) -> None:
        names = dict.fromkeys(name for value in values for name in value)
        if not all(isinstance(name, str) and name for name in names) or len({*names, *self._fields}) > _MOST_FIELDS:
            self._refusal = (
                f"holds dicts whose keys are not names, or are over {_MOST_FIELDS:,}; "
                "declare it in read.schema as a map, or as a string for JSON"
            )
        for name in () if self._refusal else names:
            self._fields.setdefault(name, Profile()).add([value.get(name) for value in values])

    def type(self, expected: SqlType | None = None, *, prefers_expected: bool = False) -> SqlType:
        """The inferred type. Where all values are null, or with `prefers_expected`, it is the `expected` type."""
        is_like_a_map = expected and expected.kind is Kind.MAP and self._kinds == {"dicts"}
        if expected and (self.is_blank or (prefers_expected and (is_like_a_map or not expected.is_nested))):
            return expected
        if self._refusal:
            raise MisfitError(self._refusal)
        if self._kinds == {"lists"} and self._item:
            item = expected.items[0] if expected and expected.kind is Kind.ARRAY else None
            return types.array(self._item.type(item, prefers_expected=prefers_expected))
        if self._kinds == {"dicts"}:
            return self._struct(expected, prefers_expected)
        return self._scalar()

    def _struct(self, expected: SqlType | None, prefers_expected: bool) -> SqlType:
        if not self._fields:  # a struct needs a field
            is_alike = expected and expected.kind in (Kind.STRUCT, Kind.MAP)
            return expected if expected and is_alike else types.map_of(types.STRING, types.STRING)
        if len(set(map(str.lower, self._fields))) < len(self._fields):
            raise MisfitError("has fields whose names differ only in letter case; rename them in the function")
        known, fields = Schema(expected.fields if expected else ()), []
        for name, profile in self._fields.items():
            try:
                found = profile.type(known[name].type if name in known else None, prefers_expected=prefers_expected)
            except MisfitError as error:
                raise MisfitError(f"has a field '{name}' that {error}") from None
            fields.append(Column(name, found))
        return types.struct(fields)

    def _scalar(self) -> SqlType:
        kinds = self._kinds
        if not kinds:
            return types.STRING
        if kinds == {"integers"} and self._is_bigint:
            return types.BIGINT
        if kinds <= {"integers", "decimals"}:
            room = MAX_PRECISION - self._digits
            if self._scale > room:
                raise MisfitError(f"needs more than {MAX_PRECISION} digits; declare it in read.schema as a string")
            return types.decimal(MAX_PRECISION, max(self._scale, min(room, _USUAL_SCALE)) if "decimals" in kinds else 0)
        if kinds == {"integers", "floats"}:
            return types.DOUBLE
        if len(kinds) > 1:
            raise MisfitError(f"mixes {' and '.join(sorted(kinds))}; {_REMEDY}")
        return _TYPES[next(iter(kinds))]
