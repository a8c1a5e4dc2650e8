"""Events in the shapes that Debezium 3.7 wrote for PostgreSQL 15, where a table logs only its key."""

import math
from base64 import b64encode

import pytest

from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.debezium.envelope import BadMessageError
from contractforge.sources.kafka.debezium.events import Events
from tests.servers.kafka import as_bytes
from tests.sources.kafka.contracts import MIRROR, ON_ONE_BROKER, event, warned

pytestmark = ON_ONE_BROKER
ID = {"field": "id", "type": "int32"}
ANY_SCALE = {"type": "struct", "name": "io.debezium.data.VariableScaleDecimal"}
DELETED = [
    ({"type": "int32"}, 0),
    ({"type": "string"}, ""),
    ({"type": "string", "default": "x"}, "x"),
    ({"type": "boolean"}, False),
    ({"type": "string", "name": "io.debezium.time.ZonedTimestamp"}, "1970-01-01T00:00:00Z"),
    ({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}, "AA=="),
    (ANY_SCALE, {"scale": 0, "value": "AA=="}),
    ({"type": "array", "items": {"type": "int32"}}, []),
]
"""A column that is not null, and what a deletion has in place of its value."""


def changes(message, keys=("id",)):
    events, partition = Events(None, (), keys, {}, can_truncate=True), Partition("t", 0)
    return events.changes(partition, events.run_of(partition), *map(as_bytes, message))


@pytest.mark.parametrize("key", range(len(DELETED)))
def test_a_deletion_by_a_made_up_key_is_bad(key):
    schema = [ID, *({"field": f"c{n}"} | field for n, (field, _) in enumerate(DELETED))]
    before = {"id": 3} | {f"c{n}": value for n, (_, value) in enumerate(DELETED)}
    with pytest.raises(BadMessageError, match=f"seems not to have logged the row's c{key}"):
        changes(event("d", before, 1, schema=schema), [f"c{key}"])
    for keys in (["id"], []):
        assert changes(event("d", before, 1, schema=schema), keys)[0].row == {"id": 3}
    whole = event("d", before | {"c1": "whole"}, 1, schema=schema)
    assert changes(whole, [f"c{key}"])[0].row[f"c{key}"] is not None
    for keys in ([], ["made_by_a_shape"]):
        assert changes(whole, keys)[0].row.items() >= {"c0": 0, "c1": "whole"}.items()


def test_a_made_up_value_fails_no_transform(embedded, topic):
    topic.send(*(event("r", {"id": n, "v": "2"}, 1) for n in (1, 2)), event("d", {"id": 2, "v": ""}, 2))
    embedded.load(topic.source(envelope="debezium"), transform={"cast": {"v": "int"}}, **MIRROR)
    assert embedded.rows("id", "v") == [(1, 2)]


def test_a_key_that_is_not_the_connectors_deletes_no_other_row(embedded, topic):
    source, contract = topic.source(envelope="debezium"), MIRROR | {"merge_keys": "code"}
    topic.send(event("r", {"id": 1, "code": 0}, 1), event("u", {"id": 2, "code": 7}, 2))
    assert "key lacks code" in warned(embedded.load(source, **contract))
    topic.send(event("d", {"id": 2, "code": 0}, 3))
    embedded.refuses(source, "offset 2: .*make merge_keys the connector's key", **contract)


@pytest.mark.parametrize("has_schema", [True, False])
def test_an_array_without_a_placeholder_draws_the_only_warning(embedded, topic, has_schema):
    fields = [ID, {"field": "v", "type": "string"}, {"field": "a", "type": "array", "items": {"type": "double"}}]
    source, schema = topic.source(envelope="debezium"), fields if has_schema else None
    whole, nulls = {"id": 1, "v": "a", "a": [0.5]}, {"id": 1, "v": None, "a": None}
    topic.send(event("r", whole, 1, schema=schema), event("u", nulls, 2, before=whole, schema=schema))
    assert embedded.load(source, **MIRROR)["warnings"] == []
    topic.send(event("u", nulls, 3, schema=schema))
    [warning] = embedded.load(source, **MIRROR)["warnings"]
    assert "an update made a null" in warning


def test_only_a_misspelt_column_of_read_schema_draws_a_warning(embedded, topic):
    source = topic.source(envelope="debezium", read={"schema": "id int, ratio double, nmae string"})
    topic.send(*(event("r", {"id": n, "ratio": v, "name": "a"}, 1) for n, v in enumerate(["-Infinity", 0.5, 1.5])))
    [warning] = embedded.load(source, **MIRROR)["warnings"]
    assert "no record has nmae" in warning
    topic.send(event("d", {"id": 2}, 2))
    assert embedded.load(source, **MIRROR)["warnings"] == []
    assert embedded.rows("id", "ratio") == [(0, -math.inf), (1, 0.5)]


def test_a_number_of_many_digits_is_exact():
    unscaled = b64encode((10**9000 + 1).to_bytes(4000, signed=True)).decode()
    message = event("c", {"id": 1, "n": {"scale": 2, "value": unscaled}}, 1, schema=[ID, {"field": "n"} | ANY_SCALE])
    assert changes(message)[0].row["n"] == "1" + "0" * 8998 + ".01"


@pytest.mark.parametrize(("name", "infinity"), [("Date", 2146033979), ("MicroTimestamp", 2**63 - 1)])
def test_an_infinite_time_is_bad(name, infinity):
    schema = [ID, {"field": "at", "type": "int64", "name": f"io.debezium.time.{name}"}]
    with pytest.raises(BadMessageError, match="at is not a valid"):
        changes(event("c", {"id": 1, "at": infinity}, 1, schema=schema))
