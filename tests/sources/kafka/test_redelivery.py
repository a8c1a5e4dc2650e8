import random

from contractforge.sources.kafka.debezium.envelope import Origin
from contractforge.sources.kafka.debezium.redelivery import Run

CONNECTORS = {
    "postgresql": lambda n: {"sequence": f'["{n // 3}","{n}"]'},
    "mysql": lambda n: {"file": f"bin.{999_998 + n // 10}", "pos": n % 10},
    "sqlserver": lambda n: {"commit_lsn": f"{n:08x}"},
}


def applied(messages, connector):
    """Each message is an offset, the change's number and its place in the database's log."""
    run, kept = Run(), []
    for offset, number, place in messages:
        run.arrive(offset)
        if not run.is_repeat(Origin(ts_ms=number, connector=connector, **CONNECTORS[connector](place))):
            kept.append(number)
    return kept


def with_restarts(chance, count=30):
    sent, number = [], 0
    while number < count:
        sent.append(number)
        number = max(0, number - chance.randrange(6)) if chance.random() < 0.15 else number + 1
    return sent


def test_no_change_is_applied_again_after_a_later_one():
    for seed in range(150):
        sent = with_restarts(random.Random(seed))
        kept = applied([(offset, n, n) for offset, n in enumerate(sent)], list(CONNECTORS)[seed % 3])
        assert kept == sorted(kept)
        assert set(kept) == set(sent)


def test_each_key_ends_right_though_compaction_took_first_deliveries():
    for seed in range(600):
        chance = random.Random(seed)
        sent, keys = with_restarts(chance), [chance.randrange(12) for _ in range(30)]
        cleaned = chance.randrange(len(sent))
        left = [
            (offset, n, n // (1 + seed % 2))
            for offset, n in enumerate(sent)
            if all(keys[later] != keys[n] for later in sent[offset + 1 : cleaned])
        ]
        assert {keys[n]: n for n in applied(left, "postgresql")} == {keys[n]: n for n in range(30)}, seed


def test_a_log_that_counts_from_the_start_again_is_no_repeat():
    assert applied([(0, 1, 1), (1, 2, 8), (2, 3, 4), (3, 4, 5)], "mysql") == [1, 2, 3, 4]
