"""The JSON of a change event and of its key, with or without the converter's schema around it."""

from __future__ import annotations

from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec

from contractforge.sources.kafka.debezium.connect_types import FAULTS, Layout, layout_of

Row = dict[str, Any]
_Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=253_402_300_799_999)]


class BadMessageError(Exception):
    """The error's text gives the reason, and quotes nothing from the Kafka message."""


class Origin(msgspec.Struct):
    """An event's `source`."""

    ts_ms: _Milliseconds | None = None
    connector: Any = None
    name: Any = None
    server_id: Any = None
    db: Any = None
    table: Any = None
    sequence: Any = None
    file: Any = None
    pos: Any = None
    commit_lsn: Any = None


class Event(msgspec.Struct):
    op: Literal["c", "r", "u", "d", "t"] | None = None
    before: Row | None = None
    after: Row | None = None
    source: Origin | None = None


class _Message(Event):
    schema: msgspec.Raw = msgspec.Raw()
    payload: Event | msgspec.UnsetType | None = msgspec.UNSET


_MESSAGE = msgspec.json.Decoder(_Message | None, float_hook=Decimal)
_ANY = msgspec.json.Decoder(float_hook=Decimal)
_NO_EVENT = "the message is not a Debezium change event"


def parse_event(value: bytes | None) -> tuple[Event | None, Layout | None]:
    """The event and its row layout. The event is None for a tombstone."""
    try:
        message = None if value is None else _MESSAGE.decode(value)
    except msgspec.ValidationError:
        raise BadMessageError(_NO_EVENT) from None
    except (ValueError, RecursionError, ArithmeticError):
        is_framed = value and value[0] == 0
        raise BadMessageError(
            "the message is not valid JSON" + ", and may be Avro or Protobuf from a schema registry" * bool(is_framed)
        ) from None
    if message is None or message.payload is None:
        return None, None
    event = message if message.payload is msgspec.UNSET else message.payload
    if event.op is None or (event.op in "cru" and not event.after):
        raise BadMessageError(_NO_EVENT)
    return event, _row_layout(bytes(message.schema)) if len(message.schema) > len("null") else None


@lru_cache(maxsize=64)
def _row_layout(schema: bytes) -> Layout:
    try:
        return layout_of(next(field for field in _ANY.decode(schema)["fields"] if field["field"] == "after"))
    except (*FAULTS, StopIteration):
        raise BadMessageError("the message's schema is not that of a Debezium change event") from None


def parse_key(key: bytes | None) -> tuple[Row, Layout | None]:
    """The key's columns and their layout. A key that is not a JSON object has no columns."""
    try:
        found = _ANY.decode(key or b"null")
        if found.keys() != {"schema", "payload"}:
            return found, None
        return {**found["payload"]}, layout_of(found["schema"]) if found["schema"] else None
    except FAULTS:
        return {}, None
