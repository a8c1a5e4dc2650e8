"""Copying a function's values into a few plain types, since it may mutate them after it has yielded them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from contractforge.file_formats.nesting import MAX_DEPTH, TOO_DEEP

AS_THEY_ARE = frozenset({type(None), bool, int, float, str, bytes, Decimal, date})
_BASES: dict[type, Any] = {str: str.__str__, int: int, float: float, Decimal: Decimal, UUID: str}
_BASES |= dict.fromkeys((bytes, bytearray, memoryview), bytes)


@dataclass(frozen=True)
class Unloadable:
    """Stands for a value that no column can hold. It fails the load only if its column is used."""

    why: str
    text: str = ""


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """A record's fields, or None if the value is not a record."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") else None


def plain(value: Any, truncates: bool, depth: int = 0) -> Any:
    """`truncates` allows a time to lose its nanoseconds."""
    kind = type(value)
    if kind in AS_THEY_ARE:
        return value
    if kind is datetime:
        return value if value.tzinfo is None or value.tzinfo is UTC else _in_utc(value)
    if depth > MAX_DEPTH:
        return Unloadable(TOO_DEEP)
    if kind is dict:
        return {
            plain(k, truncates) if isinstance(k, Enum) else k: plain(v, truncates, depth + 1) for k, v in value.items()
        }
    if kind is list:
        return [plain(item, truncates, depth + 1) for item in value]
    return _of_another_type(value, truncates, depth)


def _in_utc(moment: datetime) -> datetime | Unloadable:
    try:
        return moment.replace(tzinfo=None) if moment.utcoffset() is None else moment.astimezone(UTC)
    except OverflowError:
        return Unloadable("holds a time outside the years 1 to 9999", moment.isoformat())


def _of_another_type(value: Any, truncates: bool, depth: int) -> Any:
    kind = type(value)
    if kind.__name__ in ("NAType", "NaTType"):  # pandas' nulls
        return None
    if isinstance(value, Enum):
        return plain(value.value, truncates, depth)
    if kind.__module__ == "numpy" and hasattr(value, "dtype"):
        return _from_numpy(value, truncates, depth)
    if isinstance(value, datetime):
        if getattr(value, "nanosecond", 0) and not truncates:
            return with_nanoseconds(value)
        parts = value.year, value.month, value.day, value.hour, value.minute, value.second, value.microsecond
        return _in_utc(datetime(*parts, tzinfo=value.tzinfo, fold=value.fold))
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, time):
        return value.isoformat()
    if base := next((base for base in _BASES if isinstance(value, base)), None):
        return _BASES[base](value)
    if (fields := fields_of(value)) is not None:
        return plain(dict(fields), truncates, depth)
    if isinstance(value, list | tuple):
        return plain(list(value), truncates, depth)
    return Unloadable(f"holds a {kind.__name__}, which no column can; convert it in the function", str(value))


def with_nanoseconds(value: Any) -> Unloadable:
    from contractforge.sources.nanoseconds import HAS_NANOSECONDS, REMEDY

    return Unloadable(f"{HAS_NANOSECONDS}; {REMEDY}", str(value))


def _from_numpy(value: Any, truncates: bool, depth: int) -> Any:
    """`item` would give a time in nanoseconds as an integer."""
    if value.ndim:
        return plain(list(value), truncates, depth)
    if value.dtype.kind == "M" and isinstance(value.item(), int):
        coarse = value.astype("datetime64[us]")
        if isinstance(coarse.item(), datetime):
            return coarse.item() if truncates or coarse == value else with_nanoseconds(value)
    if (
        value.dtype.kind == "m"
        or type(item := value.item()) is type(value)
        or (value.dtype.kind, type(item)) == ("M", int)
    ):
        return Unloadable(f"holds a {value.dtype}, which no column can; convert it in the function", str(value))
    return plain(item, truncates, depth)
