"""Parsers for a contract's topics, offsets and times. Each raises ValueError."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from contractforge.contracts.fields import as_text

EARLIEST, LATEST = -2, -1
"""As in Spark's JSON."""
_WORDS = {"earliest": EARLIEST, "latest": LATEST}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"topic {self.topic}, partition {self.number}"

    def at(self, offset: int) -> str:
        return f"{self}, offset {offset}"

    @classmethod
    def of_label(cls, label: str) -> Partition:
        topic, _, number = label.partition("/")
        return cls(topic, int(number))

    @property
    def label(self) -> str:
        """Used in place of a file name in the quarantine."""
        return f"{self.topic}/{self.number}"


@dataclass(frozen=True)
class Time:
    milliseconds: int


Bound = int | Mapping[Partition, int] | Time
"""`EARLIEST` or `LATEST`, an offset for each partition, or a time."""


def listed(value: Any) -> list[str]:
    """The distinct items of a list, or of a comma-separated text."""
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return list(dict.fromkeys(filter(None, (str(item).strip() for item in items))))


def topic_names(value: Any) -> list[str]:
    names = listed(value)
    if not names or not all(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) for name in names):
        raise ValueError("a topic's name has only letters, digits, dots, underscores and hyphens")
    return names


def one_topic(value: Any) -> list[str]:
    return topic_names([value])


def servers(value: Any) -> list[str]:
    found = listed(value)
    if not found or not all(re.fullmatch(r"(\w+://)?([\w.-]+|\[[\w:.%]+\])(:\d{1,5})?", each) for each in found):
        raise ValueError("write each server as host:port")
    return [each.rpartition("://")[2] for each in found]  # Java ignores a scheme too


def _whole(value: Any, least: int) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", text := str(value).strip()) or int(text) < least:
        raise ValueError(f"expected a whole number of at least {least}")
    return int(text)


def positive(value: Any) -> int:
    return _whole(value, 1)


def flag(value: Any) -> bool:
    if (word := str(value).strip().lower()) not in ("true", "false"):
        raise ValueError("expected true or false")
    return word == "true"


def _by_topic(value: Any, inner: type | tuple[type, ...], form: str) -> Mapping[str, Any]:
    with suppress(ValueError):
        value = json.loads(value) if isinstance(value, str) else value
    if not (isinstance(value, Mapping) and value and all(isinstance(each, inner) and each for each in value.values())):
        raise ValueError(f"write it as {form}")
    return {one_topic(topic)[0]: each for topic, each in value.items()}


def partitions(value: Any) -> list[Partition]:
    by_topic = _by_topic(value, (list, tuple), '{"orders": [0, 1]}')
    return sorted({Partition(topic, _whole(each, 0)) for topic, numbers in by_topic.items() for each in numbers})


def offsets(value: Any) -> Bound:
    if (word := str(value).strip().lower()) in _WORDS:
        return _WORDS[word]
    by_topic = _by_topic(value, Mapping, 'earliest, latest, or {"orders": {"0": 120, "1": 85}}')
    return {
        Partition(topic, _whole(number, 0)): _whole(_WORDS.get(str(offset), offset), EARLIEST)
        for topic, by_number in by_topic.items()
        for number, offset in by_number.items()
    }


def time(value: Any) -> Bound:
    """A time without a zone is in UTC."""
    if re.fullmatch(r"[0-9]{1,15}", text := str(as_text(value)).strip()):
        return Time(int(text))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("expected milliseconds since 1970, or a time such as 2026-01-31T08:00:00Z") from None
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return Time(max(0, -(-since // timedelta(milliseconds=1))))
