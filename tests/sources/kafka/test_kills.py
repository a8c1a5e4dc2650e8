import json
import random
import signal
import threading
from contextlib import contextmanager

import pytest

from tests.faults.scenario import start
from tests.faults.test_exactly_once import KILLS, exit_codes
from tests.sources.kafka import loads
from tests.sources.kafka.contracts import KEYED, MIRROR, ON_ONE_BROKER, event

pytestmark = ON_ONE_BROKER
CONTRACTS = {"append": {"mode": "append"}, "mirror": KEYED, "debezium": MIRROR | {"mode": "historical"}}


@contextmanager
def writing(topic, is_debezium):
    """Gives a function that returns once a bad message and some good ones have been written."""
    chance, stop, written = random.Random(22), threading.Event(), threading.Semaphore(0)

    def write():
        number = 0
        while not stop.wait(0.05):
            number, key, is_delete = number + 1, chance.randrange(12), chance.random() < 0.2 and number > 3
            plain = str(key).encode(), None if is_delete else {"v": number}
            change = event("d" if is_delete else "u", {"id": key, "v": number}, number)
            topic.send(
                change if is_debezium else plain,
                *[(b"bad%d" % number, b"{%d" % number)] * (number % 3 == 0),
                partition=key % 2,
            )
            written.release()

    def wait():
        while written.acquire(blocking=False):
            pass
        assert all(written.acquire(timeout=60) for _ in range(4))

    (thread := threading.Thread(target=write)).start()
    try:
        yield wait
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize("name", CONTRACTS)
def test_killed_and_racing_loads_end_with_what_the_topic_has(embedded, broker, name):
    topic, contract = broker.new_topic(2), CONTRACTS[name] | {"on_bad_value": "quarantine"}
    contract |= {"shape": {"parse_json": KEYED["shape"]["parse_json"]}} if name == "append" else {}
    source = topic.source(**{"envelope": "debezium"} if name == "debezium" else {})
    with writing(topic, name == "debezium") as wait_for_more:
        wait_for_more()
        embedded.load(source, **contract)
        for kill in [("contractforge.ledger.journal.Journal.commit",), *KILLS.values()]:
            wait_for_more()
            assert exit_codes([start(loads.load, embedded.folder, source, contract, kill)]) == [-signal.SIGKILL]
        assert exit_codes([start(loads.load, embedded.folder, source, contract) for _ in range(2)]) == [0, 0]
    embedded.load(source, **contract)

    messages = topic.messages()
    good = [each for each in messages if not each[2].startswith(b"bad")]
    if name == "append":
        assert sorted(embedded.rows("partition", "offset", "key", "value")) == good
    elif name == "mirror":
        last = {key.decode(): value for _, _, key, value in good}
        assert dict(embedded.rows("id", "v")) == {key: json.loads(value)["v"] for key, value in last.items() if value}
    else:
        changes = [json.loads(value) for *_, value in good]
        last = {(each["after"] or each["before"])["id"]: each["after"] for each in changes}
        current = {(row["id"], row["v"]) for row in last.values() if row}
        versions = [(each["after"]["id"], each["after"]["v"]) for each in changes if each["after"]]
        assert sorted(embedded.rows("id", "v", "is_current")) == sorted((*each, each in current) for each in versions)
    payloads = [json.loads(text) for (text,) in embedded.evidence("quarantine", "record_payload")]
    places = sorted((int(each["__cf_file"][-1]), each["__cf_line"]) for each in payloads)
    assert places == [each[:2] for each in messages if each[2].startswith(b"bad")]
