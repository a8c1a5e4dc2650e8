"""Metadata requests to the brokers, and the client's failures as ContractForge errors."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition, admin

from contractforge.errors import ContractForgeError, SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.plan import Extent, Topic

Key = TypeVar("Key")
OffsetSpec: Any = admin.OffsetSpec  # type: ignore[attr-defined]
ConfigResource: Any = admin.ConfigResource  # type: ignore[attr-defined]
_NO_TOPIC_ID = re.compile("A*")
_REFUSED_CERTIFICATE = re.compile(r"certificate verify failed|alert (bad certificate|certificate|unknown ca)")
_POLL_SECONDS = 0.05
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)
_FOR_EVERY_CLIENT = {
    "client.id": "contractforge",
    "enable.metrics.push": False,
    "allow.auto.create.topics": False,
    "log_level": 0,
    "logger": _SILENT,
}
_FOR_A_CONSUMER = {
    "group.id": "contractforge",  # the client requires a group id, though it joins no group and commits nothing
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "check.crcs": True,
    "topic.metadata.refresh.interval.ms": 3000,  # a dead broker can't say that its partitions have a new leader
    "fetch.wait.max.ms": 20,
    "fetch.queue.backoff.ms": 5,
    "fetch.max.bytes": 16 << 20,
    "queued.max.messages.kbytes": 16 << 10,
}


class Cluster:
    def __init__(self, servers: Sequence[str], settings: Mapping[str, str], timeout_seconds: float) -> None:
        self.timeout_seconds, self._servers = timeout_seconds, ",".join(servers)
        self._settings = {**settings, "bootstrap.servers": self._servers}
        self._reported: list[KafkaError] = []
        self._admin: admin.AdminClient = self._client(admin.AdminClient, {})

    def _client(self, kind: Callable[[dict[str, Any]], Any], defaults: Mapping[str, Any]) -> Any:
        try:
            return kind({**_FOR_EVERY_CLIENT, **defaults, **self._settings, "error_cb": self._reported.append})
        except KafkaException as error:
            raise UsageError(f"source.options: the Kafka client can't start: {error.args[0].str()}") from None

    def consumer(self) -> Consumer:
        consumer: Consumer = self._client(Consumer, _FOR_A_CONSUMER)
        return consumer

    def require_no_refusal(self) -> None:
        """Raise for a failed sign-in. The client only reports it, and would retry until the timeout."""
        for error in self._reported:
            is_cut_off = "Disconnected" in error.str() or "timed out" in error.str()
            if error.code() == KafkaError._AUTHENTICATION and not is_cut_off:
                raise SourceRefusedError(f"Kafka refused the sign-in: {_cause(error)}")
            if found := _REFUSED_CERTIFICATE.search(error.str()):
                if found[1]:
                    raise SourceRefusedError(f"Kafka at {self._servers} wants a client certificate that it trusts")
                raise SourceRefusedError(
                    f"the certificate of Kafka at {self._servers} is not trusted, or is for another name; "
                    "give its authority in kafka.ssl.truststore.location"
                )
        causes = [each for each in self._reported if each.code() != KafkaError._ALL_BROKERS_DOWN]
        self._reported[:] = causes[-1:]

    def silence(self) -> SourceUnavailableError:
        cause = f" ({_cause(self._reported[-1])})" if self._reported else ""
        return SourceUnavailableError(
            f"Kafka at {self._servers} gave no answer in {self.timeout_seconds:g} s{cause}; check the address, "
            "kafka.security.protocol, and that the addresses which the brokers advertise can be reached from here"
        )

    def failure(self, error: KafkaError, topic: str | None) -> ContractForgeError:
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return SourceRefusedError(f"Kafka refused the topic {topic}; the user needs the ACL Read on it")
        if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC):
            return SourceUnavailableError(f"Kafka at {self._servers} has no topic {topic}")
        if error.code() == KafkaError._TIMED_OUT:
            return self.silence()
        return SourceUnavailableError(f"Kafka could not serve the topic {topic}: {_cause(error)}")

    def _answers(self, asked: Mapping[Key, Future[Any]]) -> dict[Key, Any]:
        deadline = time.monotonic() + self.timeout_seconds
        while wait(asked.values(), _POLL_SECONDS).not_done:
            self._admin.poll(0)
            self.require_no_refusal()
            if time.monotonic() > deadline:
                raise self.silence()
        for key, future in asked.items():
            if isinstance(error := future.exception(), KafkaException):
                raise self.failure(error.args[0], getattr(key, "topic", str(key)))
        return {key: future.result() for key, future in asked.items()}

    def topics(self, names: Sequence[str]) -> dict[str, Topic]:
        asked = self._admin.describe_topics(TopicCollection(list(names)), request_timeout=self.timeout_seconds)
        return {
            name: Topic(
                None if _NO_TOPIC_ID.fullmatch(str(found.topic_id)) else str(found.topic_id), len(found.partitions)
            )
            for name, found in self._answers(asked).items()
        }

    def topic_settings(self, name: str) -> dict[str, str]:
        """The topic's configuration.

        Empty if the brokers refuse, since a load must not need the ACL DescribeConfigs.
        """
        resource = ConfigResource("topic", name)
        try:
            found = self._answers(self._admin.describe_configs([resource], request_timeout=self.timeout_seconds))
        except (SourceRefusedError, SourceUnavailableError):
            return {}
        return {key: entry.value for key, entry in found[resource].items() if entry.value is not None}

    def _offsets(self, partitions: Iterable[Partition], spec: Any, *, committed: bool = True) -> dict[Partition, int]:
        asked = self._admin.list_offsets(
            {TopicPartition(*each): spec for each in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED,
            request_timeout=self.timeout_seconds,
        )
        return {Partition(key.topic, key.partition): found.offset for key, found in self._answers(asked).items()}

    def extents(self, partitions: Sequence[Partition]) -> dict[Partition, Extent]:
        first = self._offsets(partitions, OffsetSpec.earliest())
        stable = self._offsets(partitions, OffsetSpec.latest())
        end = self._offsets(partitions, OffsetSpec.latest(), committed=False)
        return {each: Extent(first[each], max(first[each], stable[each]), end[each]) for each in partitions}

    def offsets_at(self, partitions: Iterable[Partition], milliseconds: int) -> dict[Partition, int]:
        """The offset of the first message at or after the time, in each partition that has such a message."""
        found = self._offsets(partitions, OffsetSpec.for_timestamp(milliseconds))
        return {partition: offset for partition, offset in found.items() if offset >= 0}


def _cause(error: KafkaError) -> str:
    return re.sub(r" \(after \d+ms in state .*", "", error.str())
