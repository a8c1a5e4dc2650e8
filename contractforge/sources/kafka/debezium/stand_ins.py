"""The values that Debezium makes up for a deleted row's columns, where PostgreSQL has logged only its key."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from contractforge.sources.kafka.debezium.connect_types import Layout
from contractforge.sources.kafka.debezium.envelope import Row

_ZERO = re.compile(r"(1970-01-01)?[0.:TZ]*|AA==")
"""Matches zero as a number, a time or a decimal's bytes."""


def _may_be_made_up(value: Any, default: Any) -> bool:
    is_zero = not value or isinstance(value, dict) or (isinstance(value, str) and bool(_ZERO.fullmatch(value)))
    return is_zero or value == default


def doubtful(values: Row, layout: Layout | None) -> set[str]:
    """The columns whose values may be made up."""
    defaults = layout.defaults if layout else {}
    return {name for name, value in values.items() if _may_be_made_up(value, defaults.get(name))}


def reason(names: Collection[str]) -> str:
    return (
        f"the message is a deletion, and the database seems not to have logged the row's {', '.join(sorted(names))}; "
        "make merge_keys the connector's key, or set REPLICA IDENTITY FULL on the table"
    )
