import json
from datetime import UTC, datetime

import pytest

from contractforge.errors import PositionLostError, SourceUnavailableError
from contractforge.sources.kafka import reading
from tests.servers.kafka import wait_until
from tests.sources.kafka.contracts import ON_ONE_BROKER, warned

pytestmark = ON_ONE_BROKER
APPEND = {"mode": "append"}
LOSSY = {"options": {"failOnDataLoss": "false"}}


def values(lab):
    return b"".join(value for (value,) in lab.rows("value")).decode()


def test_messages_come_once_each_in_sparks_columns(lab, broker):
    topic = broker.new_topic(2)
    source = topic.source(options={"includeHeaders": True})
    topic.send((b"k", b"\xff\x00"), timestamp=1_700_000_000_123, headers=[("h", b"1"), ("h", None)])
    topic.send((None, None), partition=1, timestamp=5)
    assert lab.load(source, **APPEND)["rows_inserted"] == 2
    columns = ("key", "value", "topic", "partition", "offset", "timestamp", "timestampType", "headers")
    headers = [{"key": "h", "value": b"1"}, {"key": "h", "value": None}]
    assert lab.rows(*columns) == [
        (None, None, topic.name, 1, 0, datetime(1970, 1, 1, 0, 0, 0, 5000, UTC), 0, None),
        (b"k", b"\xff\x00", topic.name, 0, 0, datetime(2023, 11, 14, 22, 13, 20, 123000, UTC), 0, headers),
    ]
    assert [lab.types()[name] for name in columns[:-1]] == [
        *("binary", "binary", "string", "integer", "long", "timestamp", "integer")
    ]
    version = lab.delta().version()
    assert lab.load(source, **APPEND)["rows_read"] == 0
    assert lab.delta().version() == version
    topic.send(b"more")
    assert lab.load(source, **APPEND)["rows_inserted"] == 1
    assert not broker.admin.list_consumer_groups().result().valid


def test_only_committed_transactions_are_loaded(embedded, broker, topic):
    writer = broker.producer(**{"transactional.id": topic.name})
    writer.init_transactions()

    def begin(*messages):
        writer.begin_transaction()
        for message in messages:
            writer.produce(topic.name, message)
        writer.flush()

    begin(b"a", b"b")
    writer.commit_transaction()
    begin(b"X")
    writer.abort_transaction()
    begin(b"c")
    topic.send(b"d")
    embedded.load(topic.source(), **APPEND)
    assert values(embedded) == "ab"
    assert "2 offsets behind an open transaction" in warned(embedded.load(topic.source(), **APPEND))
    writer.commit_transaction()
    begin(b"Y")
    writer.abort_transaction()
    wait_until(lambda: len(topic.messages()) == 4)
    assert not embedded.load(topic.source(), **APPEND)["warnings"]
    assert values(embedded) == "abcd"


def test_latest_is_remembered_and_what_is_new_starts_at_its_beginning(embedded, broker, topic):
    other = broker.new_topic()
    topic.send(b"X")
    other.send(b"c")
    assert embedded.load(topic.source(starting_offsets="latest"), **APPEND)["rows_read"] == 0
    topic.send(b"a")
    topic.grow(2).send(b"b", partition=1)
    embedded.load(topic.source(topics=[topic.name, other.name], starting_offsets="latest"), **APPEND)
    assert values(embedded) == "abc"
    embedded.load(other.source(), **APPEND)
    embedded.load(topic.source(), **APPEND)
    assert values(embedded) == "abc"


def test_a_bounded_read_takes_its_range_every_time(embedded, broker):
    topic = broker.new_topic(2)
    for second, (first, other) in enumerate(["aw", "bx", "cy", "dz"], 1):
        topic.send(first.encode(), timestamp=second * 1000)
        topic.send(other.encode(), partition=1, timestamp=second * 1000)

    def read(**keys):
        embedded.load(topic.source(type="kafka_bounded", **keys), mode="overwrite", allow_empty=True)
        return values(embedded)

    assert read() == "abcdwxyz"
    assert read(assign={topic.name: [1]}) == "wxyz"
    starts, ends = json.dumps({topic.name: {"0": 1, "1": -2}}), {topic.name: {0: -1, 1: 2}}
    assert read(options={"startingOffsets": starts}, ending_offsets=ends) == "bcdwx"
    assert read(starting_timestamp=2000, ending_timestamp="1970-01-01T01:00:04+01:00") == "bcxy"
    assert read(starting_timestamp=9000) == ""
    for keys, message in [
        ({"starting_offsets": {topic.name: {0: 1}}}, "has no offset for topic .*, partition 1"),
        ({"ending_offsets": {topic.name: {0: 9, 1: 1}}}, "committed only up to offset 4"),
        ({"starting_timestamp": 3000, "ending_timestamp": 2000}, "ends before it starts"),
        ({"assign": {topic.name: [2]}}, "there is no topic .*, partition 2"),
    ]:
        embedded.refuses(topic.source(type="kafka_bounded", **keys), message, mode="overwrite")


def test_a_trigger_drains_the_topic_and_a_run_is_shared_fairly(embedded, broker):
    topic = broker.new_topic(2)
    topic.send(*[b"a"] * 12)
    topic.send(*[b"b"] * 4, partition=1)
    assert "leaves 12 offsets" in warned(embedded.load(topic.source(max_offsets_per_run=4), **APPEND))
    assert values(embedded) == "aaab"
    assert not embedded.load(topic.source(limits={"max_offsets_per_trigger": 2}), **APPEND)["warnings"]
    assert values(embedded) == "a" * 12 + "b" * 4
    embedded.refuses(topic.source(max_offsets_per_run=4), "needs all of the topic's messages", mode="overwrite")


def test_removed_offsets_stop_the_load_unless_the_contract_allows_it(embedded, topic):
    topic.send(b"a")
    embedded.load(topic.source(), **APPEND)
    topic.delete_before(1)
    topic.send(b"b")
    assert not embedded.load(topic.source(), **APPEND)["warnings"]
    topic.send(b"X", b"Y", b"c")
    topic.delete_before(4)
    error = embedded.refuses(topic.source(), r"offsets 2 to 3 \(2 in all\).*failOnDataLoss.*full refresh", **APPEND)
    assert isinstance(error, PositionLostError)
    assert "2 in all" in warned(embedded.load(topic.source(**LOSSY), **APPEND))
    assert not embedded.load(topic.source(), **APPEND)["warnings"]
    assert values(embedded) == "abc"
    topic.grow(2).send(b"Z", partition=1)
    topic.delete_before(1, partition=1)
    embedded.refuses(topic.source(), "partition 1 no longer has", **APPEND)


@pytest.mark.parametrize("keys", [{}, LOSSY])
def test_offsets_that_go_during_the_read_are_noticed(embedded, topic, monkeypatch, keys):
    topic.send(b"X", b"Y", b"a")
    fetch = reading.fetch
    monkeypatch.setattr(reading, "fetch", lambda *given: topic.delete_before(2) or fetch(*given))
    if keys:
        assert "offsets 0 to 1" in warned(embedded.load(topic.source(**keys), **APPEND))
        assert values(embedded) == "a"
    else:
        assert isinstance(embedded.refuses(topic.source(), "offsets 0 to 1", **APPEND), PositionLostError)


def test_a_topic_that_was_made_again_is_no_continuation(embedded, broker, topic):
    topic.send(b"a")
    embedded.load(topic.source(), **APPEND)
    topic.delete()
    assert isinstance(embedded.refuses(topic.source(), "has no topic", **APPEND), SourceUnavailableError)
    assert topic.name not in broker.admin.list_topics().topics
    topic.create().send(b"b", b"c")
    assert isinstance(embedded.refuses(topic.source(), "deleted and made again", **APPEND), PositionLostError)
    assert "made again" in warned(embedded.load(topic.source(**LOSSY), **APPEND))
    assert values(embedded) == "abc"


def test_a_start_past_the_end_is_refused(embedded, topic):
    source = topic.source(starting_offsets={topic.name: {0: 5}})
    assert isinstance(embedded.refuses(source, "ends at offset 0, and .* start at 5", **APPEND), PositionLostError)


def test_a_dry_run_moves_nothing_and_a_full_refresh_starts_again(embedded, topic):
    topic.send(b"a")
    embedded.load(topic.source(), **APPEND)
    topic.send(b"b")
    embedded.load(topic.source(), dry_run=True, **APPEND)
    assert embedded.load(topic.source(), **APPEND)["rows_inserted"] == 1
    assert embedded.load(topic.source(), full_refresh=True, **APPEND)["rows_read"] == 2
    assert values(embedded) == "ab"


def test_a_timestamp_in_the_wrong_unit_blocks_nothing(embedded, broker):
    lenient = broker.new_topic(**{"message.timestamp.after.max.ms": str(2**63 - 1)})
    lenient.send(b"a", timestamp=1_700_000_000_000_000_000)
    assert "outside the years" in warned(embedded.load(lenient.source(), **APPEND))
    assert embedded.rows("value", "timestamp") == [(b"a", None)]
