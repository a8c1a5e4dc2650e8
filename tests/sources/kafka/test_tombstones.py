"""A tombstone that compaction removes before a load has read it."""

import json
import time
from types import SimpleNamespace

import pytest

from contractforge.sources.kafka import reading
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.tombstones import Gaps
from tests.servers.kafka import PASSWORD, wait_until
from tests.sources.kafka.contracts import KEYED, ON_ONE_BROKER, warned
from tests.sources.kafka.test_sign_in import PLAIN, allow, signed

pytestmark = ON_ONE_BROKER
STALE = "deleted keys may still be in the table"
DAY = 86_400_000
COMPACTED = {"cleanup.policy": "compact"}


def send_with_a_gap(topic):
    """An aborted transaction's offsets look like those that compaction has removed."""
    producer = topic.broker.producer(**{"transactional.id": topic.name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic.name, b"{}", b"aborted")
    producer.flush(60)
    producer.abort_transaction(60)
    topic.send((b"z", {"v": 0}))
    wait_until(lambda: topic.messages()[-1:] and topic.messages()[-1][2] == b"z")


def noted_times(monkeypatch):
    times, caught_up_at = [], reading._caught_up_at
    monkeypatch.setattr(reading, "_caught_up_at", lambda *given: times.append(caught_up_at(*given)) or times[-1])
    return times


def days_later(monkeypatch, days):
    monkeypatch.setattr(reading, "_now", lambda: int(time.time() * 1000) + days * DAY)


def test_a_removed_tombstone_draws_a_warning_and_a_full_refresh_mends_the_table(project, broker):
    eager = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "1"}
    topic = broker.new_topic(**COMPACTED | eager)
    project.bundle("t", json.dumps(topic.source()), "".join(f"{key}: {json.dumps(KEYED[key])}\n" for key in KEYED))
    topic.send((b"a", {"v": 1}), (b"b", {"v": 1}))
    assert STALE not in project.cli("run", "t").output
    topic.send((b"b", None))

    def is_removed():
        topic.send((b"z", {"v": 0}))
        return all(key != b"b" for _, _, key, _ in topic.messages())

    wait_until(is_removed)
    output = " ".join(project.cli("run", "t").output.split())
    assert STALE in output
    assert "after 1 ms. To be sure of the rows, run a full refresh" in output
    assert project.rows("id") == [("a",), ("b",), ("z",)]
    assert STALE not in " ".join(project.cli("run", "t", "--full-refresh").output.split())
    assert project.rows("id") == [("a",), ("z",)]


def test_a_restore_takes_back_the_time_of_the_last_load(project, topic, monkeypatch):
    project.bundle("t", json.dumps(topic.source()), "".join(f"{key}: {json.dumps(KEYED[key])}\n" for key in KEYED))
    for key in (b"a", b"b"):
        topic.send((key, {"v": 1}))
        project.cli("run", "t")
    started, run_id = min(project.evidence("runs", "started_at_utc", "run_id"))
    project.cli("restore", "t", "--to-run", run_id, "--yes")
    topic.send((b"c", {"v": 1}))
    project.edit("t.ingestion.yaml", '"topic":', '"max_offsets_per_run": 1, "topic":')
    times = noted_times(monkeypatch)
    project.cli("run", "t")
    assert times == [int(started.timestamp() * 1000)]


def test_a_quiet_load_counts_as_having_read_the_topic_and_commits_nothing(embedded, broker, monkeypatch):
    topic, times = broker.new_topic(**COMPACTED), noted_times(monkeypatch)
    topic.send((b"a", {"v": 1}))
    embedded.load(topic.source(), **KEYED)
    version = embedded.delta().version()
    embedded.load(topic.source(), **KEYED)
    assert embedded.delta().version() == version
    [quiet] = [at for at, read in embedded.evidence("runs", "started_at_utc", "rows_read") if not read]
    embedded.load(topic.source(), dry_run=True, **KEYED)
    send_with_a_gap(topic)
    assert not embedded.load(topic.source(), **KEYED)["warnings"]
    assert times == [int(quiet.timestamp() * 1000)]


def test_the_settings_decide_and_without_the_right_to_see_them_kafkas_default_does(embedded, topic, monkeypatch):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_KAFKA_PASSWORD", PASSWORD)
    source = signed(allow(topic), PLAIN, starting_offsets="latest")
    topic.send((b"a", {"v": 1}))
    embedded.load(source, **KEYED)
    send_with_a_gap(topic)
    assert not embedded.load(source, **KEYED)["warnings"]
    send_with_a_gap(topic)
    days_later(monkeypatch, 2)
    assert STALE not in warned(embedded.load(topic.source(), dry_run=True, **KEYED))
    assert "the ACL DescribeConfigs would tell" in warned(embedded.load(source, **KEYED))


def test_a_load_that_leaves_a_backlog_has_not_caught_up(embedded, broker, monkeypatch):
    topic = broker.new_topic(**COMPACTED)
    topic.send((b"a", {"v": 1}), (b"b", {"v": 1}))
    send_with_a_gap(topic)
    days_later(monkeypatch, -2)  # so the messages' own times lie in the future, and don't count
    assert STALE not in warned(embedded.load(topic.source(max_offsets_per_run=1), **KEYED))
    assert STALE not in warned(embedded.load(topic.source(max_offsets_per_run=1), **KEYED))
    days_later(monkeypatch, 0)
    assert STALE in warned(embedded.load(topic.source(), **KEYED))


@pytest.mark.parametrize(
    ("batches", "warns"),
    [
        ([{0: 1, 1: 1}, {2: 1, 3: 1}], False),
        ([{1: 9, 2: 9, 3: 9}], True),
        ([{0: 1, 1: 1, 2: 1}], True),
        ([{0: 1}, {1: 9, 3: 9}], False),
        ([{0: 1, 2: 9}, {3: 9}], True),
        ([{0: 99}, {2: 9, 3: 9}], True),
    ],
)
def test_a_gap_is_no_older_than_the_message_before_it(batches, warns):
    """Each batch has offsets and their days. The last load was on day 1, and it is day 9."""
    partition = Partition("t", 0)
    gaps = Gaps({partition: range(4)}, 9 * DAY, lambda: DAY)

    def message(offset, day):
        return SimpleNamespace(offset=lambda: offset, timestamp=lambda: (1, day * DAY))

    list(gaps.watching((partition, [message(*each) for each in batch.items()]) for batch in batches))
    cluster = SimpleNamespace(topic_settings=lambda _: COMPACTED | {"delete.retention.ms": str(DAY)})
    assert bool(list(gaps.warnings(cluster, 9 * DAY))) == warns
