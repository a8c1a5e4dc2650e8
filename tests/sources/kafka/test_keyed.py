import json

import pytest

from tests.servers.kafka import wait_until
from tests.sources.kafka.contracts import KEYED, ON_ONE_BROKER, PARSED, warned

pytestmark = ON_ONE_BROKER
HISTORY = KEYED | {"mode": "historical"}


def test_a_compacted_topic_is_mirrored(embedded, broker):
    settings = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic = broker.new_topic(**settings)
    topic.send((b"a", {"v": 1}), (b"b", {"v": 1}), (b"a", {"v": 2}))
    embedded.load(topic.source(), **KEYED)
    assert embedded.rows("id", "v") == [("a", 2), ("b", 1)]
    topic.send((b"c", {"v": 1}), (b"b", {"v": 2}), (b"b", None), (b"c", None), (b"c", {"v": 3}))

    def is_compacted():
        topic.send((b"z", {"v": 0}))
        return [key for _, _, key, _ in topic.messages() if key != b"z"] == [b"a", b"b", b"c"]

    wait_until(is_compacted)
    assert not embedded.load(topic.source(), **KEYED)["warnings"]
    assert embedded.rows("id", "v") == [("a", 2), ("c", 3), ("z", 0)]
    embedded.load(topic.source(type="kafka_bounded"), **KEYED)
    assert embedded.rows("id", "v") == [("a", 2), ("c", 3), ("z", 0)]


@pytest.mark.parametrize("keys", [{}, {"max_offsets_per_run": 2}])
def test_a_key_that_changes_partition_keeps_its_order(embedded, broker, keys):
    topic = broker.new_topic(2)
    topic.send((b"a", {"v": 1}), (b"x", {"v": 1}), (b"a", {"v": 2}), partition=1, timestamp=1000)
    topic.send((b"a", {"v": 3}), (b"b", {"v": 1}), timestamp=2000)
    topic.send((b"b", {"v": 2}), partition=1, timestamp=3000)
    for _ in range(3 if keys else 1):
        embedded.load(topic.source(**keys), **KEYED)
    assert embedded.rows("id", "v") == [("a", 3), ("b", 2), ("x", 1)]


def test_a_history_follows_the_offsets_whatever_the_producers_clocks_say(embedded, topic):
    for wave in ([(1, 5000), (2, 5000), (3, 4000)], [(4, 1000), (None, 6000)], [(5, 2000)]):
        for v, time in wave:
            topic.send((b"a", v and {"v": v}), timestamp=time)
        embedded.load(topic.source(), **HISTORY)
    versions = embedded.rows("v", "valid_from", "valid_to", "is_current")
    assert [(v, is_current) for v, _, _, is_current in versions] == [(n, n == 5) for n in range(1, 6)]
    times = [time for _, start, end, _ in versions for time in (start, end) if time]
    assert times == sorted(times)


def test_a_mirror_of_a_topic_without_its_beginning_says_so(embedded, topic):
    topic.send((b"a", {"v": 1}), (b"b", {"v": 1}))
    topic.delete_before(1)
    assert "lacks any key whose last message is gone" in warned(embedded.load(topic.source(), **KEYED))


@pytest.mark.parametrize("bad", [b"{secret", b'{"v": "secret"}', b'{"v": 1, "w": "secret\xff"}'])
def test_a_bad_message_is_named_by_its_place(embedded, broker, bad):
    topic = broker.new_topic(2)
    topic.send({"v": 1})
    topic.send({"v": 2}, {"v": 3}, bad, {"v": 4}, partition=1)
    error = embedded.refuses(topic.source(), f"topic {topic.name}, partition 1, offset 2", mode="append", shape=PARSED)
    assert "on_bad_value" in str(error)
    assert "secret" not in str(error) + embedded.all_evidence_but_quarantine()


def test_bad_messages_are_quarantined_and_block_nothing(lab, topic):
    topic.send((b"a", {"v": 1}), (b"b", b"{"), (b"c", b'{"v": "\xff"}'), (b"\xfe", {"v": 1}), (b"d", {"v": 2.5}))
    topic.send((b"e", {"v": 1}), (b"e", None), (b"f", {"v": 1}))
    assert lab.load(topic.source(), on_bad_value="quarantine", **KEYED)["rows_quarantined"] == 4
    assert lab.rows("id", "v") == [("a", 1), ("f", 1)]
    payloads = [json.loads(text) for (text,) in lab.evidence("quarantine", "record_payload")]
    places = sorted((each["__cf_file"], each["__cf_line"]) for each in payloads)
    assert places == [(f"{topic.name}/0", offset) for offset in (1, 2, 3, 4)]
    assert lab.load(topic.source(), on_bad_value="quarantine", **KEYED)["rows_read"] == 0


def bundle(project, topic, **contract):
    keys = KEYED | {"on_bad_value": "quarantine"} | contract
    project.bundle("t", json.dumps(topic.source()), "".join(f"{key}: {json.dumps(keys[key])}\n" for key in keys))


def test_an_erasure_finds_a_person_in_a_bad_message(project, topic):
    bundle(project, topic, subjects={"customer": "v"})
    topic.send((b"a", {"v": 4242}), (b"b", b'{"v": 4242, '), (b"c", b'{"v": 7, '), (b"d", {"v": 7}))
    project.cli("run", "t")
    project.cli("erase", ".", "--subject", "customer=4242", "--yes")
    assert project.rows("id") == [("d",)]
    assert [json.loads(text)["__cf_line"] for (text,) in project.evidence("quarantine", "record_payload")] == [2]


def test_a_replay_loads_what_now_parses_unless_a_later_message_has_come(project, topic):
    bundle(project, topic, transform={"cast": {"v": "double"}})
    topic.send((b"a", {"v": 1.5}), (b"b", {"v": 1.5}), (b"c", {"v": 1}), (b"d", b"\xff"))
    project.cli("run", "t")
    topic.send((b"b", {"v": 2}))
    project.cli("run", "t")
    project.edit("t.ingestion.yaml", "v int", "v double")
    project.cli("replay", "t")
    assert project.rows("id", "v") == [("a", 1.5), ("b", 2), ("c", 1)]
