"""A backlog of messages into a new table, beside the bare client that only consumes them.

The bare client is a Python process that assigns the partitions, and takes each message's key, value, place and time
from `consume`. Where the load parses JSON, it also calls `json.loads`. It keeps nothing. MESSAGES sets the size,
and CASES chooses cases.
"""

import json
import os
import tempfile
from functools import partial
from pathlib import Path

from deltalake import DeltaTable

from benchmarks.measuring import CONTRACTFORGE, OUR_PYTHON, Cost, chosen, process, side_by_side, verdict
from tests.servers import kafka

MESSAGES = int(os.environ.get("MESSAGES", 1_000_000))
PARTITIONS, LIMIT_GB, SMALL_LIMIT_GB = 4, 1, 0.256
_COLUMNS = "id bigint, customer bigint, status string, total decimal(12,2), placed date, note string"
_PARSED = {
    "parse_json": [{"column": "value", "schema": _COLUMNS, "alias": "body", "cast_input": "STRING"}],
    "columns": {f"body.{each.split()[0]}": each.split()[0] for each in _COLUMNS.split(", ")},
}
CASES = {
    "bytes": ({}, {"mode": "append"}),
    "parsed": ({}, {"mode": "append", "shape": _PARSED}),
    "debezium": ({"envelope": "debezium", "read": {"schema": _COLUMNS}}, {"mode": "upsert", "merge_keys": "id"}),
}
_BARE_CLIENT = """
import json, os, sys
from confluent_kafka import Consumer, TopicPartition

settings, topic, partitions, left, parses = json.loads(sys.argv[1])
consumer = Consumer(settings | {"group.id": "bare", "enable.auto.commit": False, "fetch.queue.backoff.ms": 5})
consumer.assign([TopicPartition(topic, each, 0) for each in range(partitions)])
while left:
    for message in consumer.consume(min(left, 10_000), 1):
        place = message.topic(), message.partition(), message.offset(), message.timestamp()
        key, value = message.key(), message.value()
        if parses:
            json.loads(value)
        left -= 1
os._exit(0)
"""


def filled_topic(broker: kafka.Broker, count: int, *, as_events: bool) -> kafka.Topic:
    topic, producer = broker.new_topic(PARTITIONS), broker.producer(**{"linger.ms": 20})
    for number in range(count):
        value = {"id": number, "customer": number * 7919 % 150_000, "status": "OFP"[number % 3]}
        total = number * 3101 % 50_000_000 / 100
        value |= {"total": f"{total:.2f}" if as_events else total, "placed": f"2026-01-{number % 28 + 1:02}"}
        value |= {"note": f"{number * 2_654_435_761 % 2**64:x} to be left at the door of house {number % 997}"}
        if as_events:
            source = {"connector": "postgresql", "name": "shop", "db": "shop", "table": "orders"}
            source |= {"ts_ms": 1_767_225_600_000 + number, "sequence": f'["{number}","{number + 1}"]'}
            value = {"before": None, "after": value, "source": source, "op": "c"}
        producer.produce(topic.name, json.dumps(value), json.dumps({"id": number}), number % PARTITIONS)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    return topic


def consume(topic: kafka.Topic, *, parses: bool) -> Cost:
    arguments = json.dumps([topic.broker.settings, topic.name, PARTITIONS, MESSAGES, parses])
    return process([OUR_PYTHON, "-c", _BARE_CLIENT, arguments], Path.cwd())


def load(topic: kafka.Topic, case: str, count: int, limit_gb: float) -> Cost:
    keys, contract = CASES[case]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "project.yaml").write_text("name: bench\n")
        whole = {"source": topic.source(**keys), "target": {"schema": "s", "table": "orders"}, **contract}
        (folder / "orders.ingestion.json").write_text(json.dumps(whole))
        cost = process([*CONTRACTFORGE, "run", "orders"], folder, CONTRACTFORGE_MEMORY_LIMIT=f"{limit_gb * 1000:.0f}MB")
        if (loaded := DeltaTable(folder / ".contractforge/warehouse/main/s/orders").count()) != count:
            raise SystemExit(f"{case} loaded {loaded:,} rows of {count:,}")
    return cost


def main() -> None:
    with kafka.server() as broker:
        for case in chosen("CASES", list(CASES)):
            counts, parses = (MESSAGES // 10, MESSAGES), case != "bytes"
            topics = {count: filled_topic(broker, count, as_events=case == "debezium") for count in counts}
            cases = {
                f"the bare client{', with json.loads' * parses}": partial(consume, topics[MESSAGES], parses=parses)
            }
            for count, limit in ((MESSAGES, LIMIT_GB), *((each, SMALL_LIMIT_GB) for each in counts)):
                cases[f"{case}, {count:,} within {limit} GB"] = partial(load, topics[count], case, count, limit)
            bare, whole, tenth, squeezed = side_by_side(cases)
            verdict(f"{case}, times the bare client", whole.seconds / bare.seconds, at_most=3)
            verdict(f"{case}, peak GB", whole.peak_gb, at_most=LIMIT_GB)
            growth = squeezed.peak_gb - tenth.peak_gb
            verdict(f"{case}, GB more for ten times the messages", growth, at_most=SMALL_LIMIT_GB)
            for topic in topics.values():
                topic.delete()


if __name__ == "__main__":
    main()
