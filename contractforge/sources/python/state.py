"""A function's `state` as JSON, from which each value comes back with its type."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Callable, Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from contractforge.errors import UsageError
from contractforge.redaction import written_forms

_TAG = "$"
_MAX_DEPTH = 50
_SHORT_SECRET = 8
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


def _datetime(text: str, zone: str | None, fold: int) -> datetime:
    moment = datetime.fromisoformat(text).replace(fold=fold)
    return moment.replace(tzinfo=ZoneInfo(zone)) if zone else moment


_DECODERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": base64.b64decode,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": timedelta,
    "datetime": _datetime,
    "pendulum.datetime": lambda *parts: import_module("pendulum").instance(_datetime(*parts), tz=None),
    "pendulum.date": lambda text: import_module("pendulum").Date.fromisoformat(text),
    "pandas.datetime": lambda text, zone, fold: import_module("pandas").Timestamp(text, tz=zone),
}


def decoded(stored: Any) -> Any:
    """A new copy of the state, with each value's type restored."""
    if isinstance(stored, list):
        return list(map(decoded, stored))
    if not isinstance(stored, dict):
        return stored
    if _TAG not in stored:
        return {key: decoded(item) for key, item in stored.items()}
    tag, *parts = stored[_TAG]
    if tag == "dict":
        return dict(map(decoded, parts))
    return _COLLECTIONS[tag](map(decoded, parts)) if tag in _COLLECTIONS else _DECODERS[tag](*parts)


class Encoder:
    def __init__(self, secrets: Collection[str]) -> None:
        """A short secret matches only as a whole word, since any cursor may contain it by chance."""
        forms = {form for secret in secrets for form in written_forms(secret)}
        patterns = [
            rf"(?<![^\W_]){re.escape(f)}(?![^\W_])" if len(f) < _SHORT_SECRET else re.escape(f) for f in sorted(forms)
        ]
        self._secret = re.compile("|".join(patterns)) if patterns else None

    def encoded(self, value: Any, place: str, depth: int = 0) -> Any:
        """`place` names the value in an error, with only its first key, since deeper keys may be data."""
        if depth > _MAX_DEPTH:
            raise UsageError(f"{place} holds itself, or is nested more than {_MAX_DEPTH} levels deep")
        if type(value).__module__ == "numpy" and value.ndim == 0 and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, Mapping):
            keys = [self.encoded(key, place, depth + 1) for key in value]
            items = [self.encoded(v, place if depth else f"{place}[{k!r}]", depth + 1) for k, v in value.items()]
            pairs = list(zip(keys, items, strict=True))
            is_plain = all(isinstance(key, str) for key in keys) and _TAG not in keys
            return dict(pairs) if is_plain else {_TAG: ["dict", *map(list, pairs)]}
        if type(value) in (list, *_COLLECTIONS.values()):
            items = [self.encoded(item, place, depth + 1) for item in value]
            items = sorted(items, key=repr) if isinstance(value, set | frozenset) else items
            return items if isinstance(value, list) else {_TAG: [type(value).__name__, *items]}
        if isinstance(value, str | bytes | int):
            self._require_no_secret(value.decode(errors="replace") if isinstance(value, bytes) else str(value), place)
        if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
            return value
        if parts := _tagged(value):
            return {_TAG: parts}
        raise UsageError(
            f"{place} holds a {type(value).__name__}, which can't be saved, so nothing was loaded; "
            "use text, numbers, times, bytes, lists, sets and dicts"
        )

    def _require_no_secret(self, text: str, place: str) -> None:
        if self._secret and self._secret.search(text):
            raise UsageError(
                f"{place} holds a secret, and the state is saved in a control table, so nothing was loaded; "
                "keep secrets out of it, also inside a URL"
            )


def _tagged(value: Any) -> list[Any] | None:
    library = type(value).__module__.partition(".")[0]
    prefix = f"{library}." if library in ("pendulum", "pandas") else ""
    if isinstance(value, datetime):
        return [f"{prefix}datetime", value.isoformat(), getattr(value.tzinfo, "key", None), getattr(value, "fold", 0)]
    if isinstance(value, date):
        return [f"{prefix}date", value.isoformat()]
    if isinstance(value, time):
        return ["time", value.isoformat()]
    if type(value) is timedelta:
        return ["timedelta", value.days, value.seconds, value.microseconds]
    if isinstance(value, bytes):
        return ["bytes", base64.b64encode(value).decode()]
    return [type(value).__name__.lower(), str(value)] if type(value) in (float, Decimal, UUID) else None
