import json
from base64 import b64encode
from datetime import UTC, date, datetime
from decimal import Decimal

from tests.sources.kafka.contracts import MIRROR, ON_ONE_BROKER, event, tombstone, warned

pytestmark = ON_ONE_BROKER
HISTORY = MIRROR | {"mode": "historical"}
UNAVAILABLE = "__debezium_unavailable_value"
DECIMAL = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
SCHEMA = [
    {"field": "id", "type": "int32"},
    {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
    {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
    {"field": "zoned", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
    {"field": "clock", "type": "int64", "name": "io.debezium.time.MicroTime"},
    {"field": "price", **DECIMAL, "parameters": {"scale": "2", "connect.decimal.precision": "10"}},
    {"field": "any", "type": "struct", "name": "io.debezium.data.VariableScaleDecimal"},
    {"field": "blob", "type": "bytes"},
    {"field": "days", "type": "array", "items": {"type": "int32", "name": "io.debezium.time.Date"}},
    {"field": "tags", "type": "map", "keys": {"type": "string"}, "values": {"type": "string"}},
    {"field": "ratio", "type": "double"},
]


def events(topic, **keys):
    return topic.source(envelope="debezium", **keys)


def row(key, v):
    return {"id": key, "v": v}


def test_the_embedded_schema_gives_the_types(lab, topic):
    written = {"id": 1, "day": -1, "at": -1, "zoned": "2024-01-01T01:00:00.5+01:00", "clock": 3_723_500_000}
    written |= {"price": "z8c=", "any": {"scale": 3, "value": "MDk="}, "blob": "/wA=", "days": [1, None]}
    written |= {"tags": {"a": "b"}, "ratio": 0.1}
    topic.send(event("r", written, 1, schema=SCHEMA), event("c", {"id": 2}, 2, schema=SCHEMA))
    lab.load(events(topic), **MIRROR)
    topic.send(event("d", {"id": 2}, 3, schema=SCHEMA), tombstone(2))
    lab.load(events(topic), **MIRROR)
    assert lab.rows(*written) == [
        (
            *(1, date(1969, 12, 31), datetime.fromisoformat("1969-12-31 23:59:59.999999")),
            *(datetime(2024, 1, 1, 0, 0, 0, 500000, UTC), "01:02:03.5", Decimal("-123.45"), "12.345", b"\xff\x00"),
            *([date(1970, 1, 2), None], [("a", "b")], 0.1),
        )
    ]
    assert (lab.types()["id"], lab.types()["price"]) == ("integer", "decimal(10,2)")


def test_events_without_a_schema_are_mirrored(embedded, topic):
    contract = MIRROR | {"transform": {"derive": {"twice": "v * 2"}}, "drop_columns": "v"}

    def after(*messages):
        topic.send(*messages)
        embedded.load(events(topic), **contract)
        return embedded.rows("id", "twice") if embedded.path().exists() else None

    assert after(event("d", {"id": 9}, 1)) is None
    assert after(*(event("r", row(n, 1), 2) for n in (1, 2, 3)), event("u", row(1, 2), 3)) == [(1, 4), (2, 2), (3, 2)]
    assert after(event("d", {"id": 2}, 4)) == [(1, 4), (3, 2)]
    assert after(tombstone(2), tombstone(3)) == [(1, 4)]
    assert after() == [(1, 4)]
    assert after(event("c", row(4, 1), 5), event("t", None, 6), event("c", row(5, 1), 7)) == [(5, 2)]
    assert after(event("u", row(6, 1), 8, before=row(5, 1))) == [(6, 2)]
    assert after(event("t", None, 9)) == []


def test_an_append_keeps_the_changes_at_their_offsets(embedded, topic):
    topic.send(event("r", row(1, "a"), 1), event("u", row(1, "b"), 2), event("d", {"id": 1}, 3))
    embedded.load(events(topic), mode="append")
    topic.send(tombstone(1), event("t", None, 4))
    embedded.load(events(topic), mode="append")
    found = embedded.rows("__change_position", "__change", "id", "v", "__changed_at")
    assert [(*each[:4], each[4].timestamp()) for each in found] == [
        (0, "snapshot", 1, "a", 1),
        (1, "update", 1, "b", 2),
        (2, "delete", 1, None, 3),
        (4, "truncate", None, None, 4),
    ]


def test_events_that_come_again_leave_a_history_alone(embedded, topic):
    sent = [event("u", row(1, "b"), 2), event("d", {"id": 1}, 3), tombstone(1), event("c", row(1, "c"), 4)]
    topic.send(event("r", row(1, "a"), 1), *sent)
    embedded.load(events(topic), **HISTORY)
    topic.send(*sent[:2])
    assert "2 events were skipped" in warned(embedded.load(events(topic), **HISTORY))
    topic.send(*sent[2:], event("u", row(1, "d"), 5))
    embedded.load(events(topic), **HISTORY)
    versions = embedded.rows("v", "valid_from", "valid_to")
    assert [(v, start.timestamp(), end and end.timestamp()) for v, start, end in versions] == [
        *(("a", 1, 2), ("b", 2, 3), ("c", 4, 5), ("d", 5, None))
    ]


def test_a_declared_schema_reads_days_and_refuses_to_guess_a_unit(embedded, topic):
    source = events(topic, read={"schema": "id int, day date, price decimal(20,2), blob binary, at timestamp"})
    topic.send(event("c", {"id": 1, "day": 2024, "price": "123456789012345678.91", "blob": "/w==", "other": 1}, 1))
    embedded.load(source, **MIRROR)
    assert embedded.rows("day", "price", "blob") == [(date(1975, 7, 18), Decimal("123456789012345678.91"), b"\xff")]
    topic.send(event("c", {"id": 2, "at": 2024}, 2))
    embedded.refuses(source, "offset 1: at is a number, and the message has no schema", **MIRROR)


def test_an_unavailable_value_is_filled_in_or_the_event_is_bad(lab, topic):
    schema = [SCHEMA[0], {"field": "n", "type": "int32"}, {"field": "v", "type": "string"}, SCHEMA[7]]
    unlogged = {"v": UNAVAILABLE, "blob": b64encode(UNAVAILABLE.encode()).decode()}

    def update(key, n, before=None, **values):
        return event("u", {"id": key, "n": n} | unlogged | values, n, before=before, schema=schema)

    topic.send(update(1, 1, before={"id": 1, "v": "a", "blob": "/w=="}), update(1, 2))
    lab.load(events(topic), **HISTORY)
    topic.send(update(1, 3), update(1, 4, v="b"), update(1, 5), update(2, 6))
    lab.refuses(events(topic), "offset 5: v holds Debezium's placeholder.*REPLICA IDENTITY", **HISTORY)
    assert lab.load(events(topic), on_bad_value="quarantine", **HISTORY)["rows_quarantined"] == 1
    assert lab.rows("n", "v", "blob") == [(n, v, b"\xff") for n, v in enumerate("aaabb", 1)]


def test_an_append_takes_an_unavailable_value_only_if_it_leaves_the_column_out(embedded, topic):
    topic.send(event("u", row(1, [UNAVAILABLE]), 1))
    embedded.refuses(events(topic), "offset 0: v holds Debezium's placeholder", mode="append")
    embedded.load(events(topic), select_columns="id", mode="append")
    assert embedded.rows("id") == [(1,)]


def test_inferred_types_hold_through_nulls_new_columns_and_placeholders(embedded, topic):
    for lsn, values in enumerate([{"v": 1, "text": "a"}, {"v": None, "text": UNAVAILABLE, "new": 1.5}], 1):
        topic.send(event("u", {"id": 1} | values, lsn))
        embedded.load(events(topic), **MIRROR)
    assert embedded.rows("v", "text", "new") == [(None, "a", 1.5)]
    assert embedded.types()["v"] == "long"


def test_bad_events_are_named_or_quarantined(embedded, topic):
    topic.send(event("c", row(1, 1), 1))
    embedded.load(events(topic), **MIRROR)
    topic.send(event("c", row(2, "secret"), 2))
    errors = [embedded.refuses(events(topic), "partition 0, offset 1", **MIRROR)]
    errors.append(embedded.refuses(events(topic, read={"schema": "id long, v long"}), "offset 1: .*'v'", **MIRROR))
    deep = json.loads("[" * 200 + "]" * 200)
    topic.send(b"{secret", b'{"op": "c", "after": {"id": 3, "v": "\xff"}}', {"id": "secret"}, {"op": "c"}, b"[]")
    topic.send(event("c", row(5, deep), 3), (b"plain", None), event("c", row(4, 1), 4))
    errors.append(embedded.refuses(events(topic), "offset 2: the message is not valid JSON", **MIRROR))
    assert "secret" not in repr(list(map(str, errors))) + embedded.all_evidence_but_quarantine()
    assert embedded.load(events(topic), on_bad_value="quarantine", **MIRROR)["rows_quarantined"] == 8
    assert embedded.rows("id", "v") == [(1, 1), (4, 1)]
    topic.send(b"only a bad one")
    assert embedded.load(events(topic), on_bad_value="quarantine", **MIRROR)["rows_quarantined"] == 1
    payloads = [json.loads(text) for (text,) in embedded.evidence("quarantine", "record_payload")]
    assert sorted(each["__cf_line"] for each in payloads) == [*range(1, 9), 10]


def test_a_truncate_among_partitions_stops_a_mirror(embedded, broker):
    topic = broker.new_topic(2)
    topic.send(event("c", row(1, 1), 1), event("t", None, 2))
    embedded.refuses(events(topic), "offset 1: the message is a TRUNCATE", **MIRROR)


def test_a_replay_reads_an_event_by_the_mended_schema(project, topic):
    source = events(topic, read={"schema": "id int, v int"})
    project.bundle(
        "t",
        json.dumps(source),
        "mode: upsert\nmerge_keys: id\non_bad_value: quarantine\nextensions: {databricks: {allow_type_widening: true}}",
    )
    topic.send(event("c", row(1, 1), 1), event("c", row(2, 2**40), 2), event("c", row(3, 2**40), 3), b"{")
    project.cli("run", "t")
    project.edit("t.ingestion.yaml", "v int", "v bigint")
    topic.send(event("d", {"id": 3}, 4))
    project.cli("run", "t")
    project.cli("replay", "t")
    assert project.rows("id", "v") == [(1, 1), (2, 2**40)]


def test_a_declared_schema_warns_only_of_a_column_that_no_row_has(embedded, topic):
    topic.send(*(event("r", row(key, "a"), 1) for key in (1, 7, 8, 9)))
    assert not warned(embedded.load(events(topic, read={"schema": "id int, v string"}), **MIRROR))
    topic.send(event("d", {"id": 1}, 2))
    assert not warned(embedded.load(events(topic, read={"schema": "id int, v string"}), **MIRROR))
    topic.send(event("c", row(2, "b"), 3))
    assert "no record has w," in warned(
        embedded.load(events(topic, read={"schema": "id int, v string, w int"}), **MIRROR)
    )


def test_a_later_snapshot_takes_a_row_out_of_the_filter(embedded, topic):
    contract = MIRROR | {"filter_expression": "v = 'in'"}
    topic.send(*(event("r", row(key, "in" if key else "out"), 1) for key in range(4)))
    assert embedded.load(events(topic), **contract)["rows_filtered"] == 1
    topic.send(event("r", row(1, "out"), 2), event("r", row(2, "in"), 2))
    embedded.load(events(topic), **contract)
    assert embedded.rows("id") == [(2,), (3,)]
