"""The keys of a Kafka source, and their validation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Literal

from contractforge.airflow_connections import Connection
from contractforge.contracts.fields import Finding, Listed, Name, Text, Word
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import Limits, Log
from contractforge.sources.connected import ConnectionKeys, TakesConnection
from contractforge.sources.kafka import bounds, client_options, conn_id, jaas
from contractforge.sources.kafka.bounds import EARLIEST, LATEST, Bound, Partition

_KEYS: dict[str, tuple[str | None, Callable[[Any], Any]]] = {
    "bootstrap_servers": ("kafka.bootstrap.servers", bounds.servers),
    "topic": (None, bounds.one_topic),
    "topics": ("subscribe", bounds.topic_names),
    "assign": ("assign", bounds.partitions),
    "starting_offsets": ("startingoffsets", bounds.offsets),
    "ending_offsets": ("endingoffsets", bounds.offsets),
    "starting_timestamp": ("startingtimestamp", bounds.time),
    "ending_timestamp": ("endingtimestamp", bounds.time),
    "max_offsets_per_trigger": ("maxoffsetspertrigger", bounds.positive),
    "max_offsets_per_run": (None, bounds.positive),
    "fail_on_data_loss": ("failondataloss", bounds.flag),
    "include_headers": ("includeheaders", bounds.flag),
}
"""Each key's spelling among Spark's options, and its parser."""
_REFUSED_OPTIONS = {
    "subscribepattern": "a pattern is not supported; list the topics",
    "startingoffsetsbytimestamp": "a time for each partition is not supported; give starting_timestamp",
    "endingoffsetsbytimestamp": "a time for each partition is not supported; give ending_timestamp",
}
_ALTERNATIVES = (
    ("topic", "topics", "assign"),
    ("starting_offsets", "starting_timestamp"),
    ("ending_offsets", "ending_timestamp"),
)
_IN_THE_CLEAR = 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'


class KafkaLimits(Limits):
    max_offsets_per_trigger: int | Name | None = None


class KafkaConfig(TakesConnection):
    bootstrap_servers: Listed[Name] | None = None
    topic: Name | None = None
    topics: Listed[Name] | None = None
    assign: Any = None
    starting_offsets: Any = None
    ending_offsets: Any = None
    starting_timestamp: Name | None = None
    ending_timestamp: Name | None = None
    max_offsets_per_trigger: int | Name | None = None
    max_offsets_per_run: int | Name | None = None
    fail_on_data_loss: bool | Name | None = None
    include_headers: bool | Name | None = None
    checkpoint_location: Text | None = None
    envelope: Word[Literal["debezium"]] | None = None
    limits: KafkaLimits | None = None

    def _written(self, key: str) -> list[tuple[list[str], Any]]:
        """Each place that gives this key, with the value there."""
        own = getattr(self, key)
        found = [([key], ",".join(own) if isinstance(own, tuple) else own)]
        found += [(["limits", key], getattr(self.limits, key, None))]
        found += [(["options", name], value) for name, value in self.options.items() if name.lower() == _KEYS[key][0]]
        return [(path, value) for path, value in found if value is not None]

    def is_open(self, *keys: str) -> bool:
        """Whether one of these keys still holds a placeholder."""
        return any(PLACEHOLDER.search(str(value)) for key in keys for _, value in self._written(key))

    def setting(self, key: str) -> Any:
        """The key's parsed value, wherever the contract gives it. None if it is not given."""
        return next((_KEYS[key][1](value) for _, value in self._written(key)), None)

    @property
    def assigned(self) -> list[Partition]:
        return self.setting("assign") or []

    @property
    def topic_names(self) -> list[str]:
        return sorted(self.setting("topic") or self.setting("topics") or {each.topic for each in self.assigned})

    @property
    def start(self) -> Bound:
        return self.setting("starting_timestamp") or self.setting("starting_offsets") or EARLIEST

    @property
    def end(self) -> Bound:
        return self.setting("ending_timestamp") or self.setting("ending_offsets") or LATEST

    @property
    def timeout_seconds(self) -> float:
        return (self.limits or Limits()).timeout_seconds

    @property
    def log(self) -> Log:
        return Log.CHANGES if self.envelope else Log.MESSAGES

    @property
    def how_to_start_over(self) -> str:
        return "run a full refresh, which loads only what Kafka still has"

    @property
    def extras(self) -> tuple[str, ...]:
        return ("kafka",)

    def connection_keys(self, connection: Connection) -> ConnectionKeys:
        return conn_id.kafka_keys(connection)

    def errors(self) -> Iterator[Finding]:
        yield from self.value_errors()
        yield from client_options.option_errors(self)
        yield from self._credentials_in_the_clear()
        if self.conn_id:
            yield from conn_id.connection_errors(self)
        else:
            yield from self.missing({"bootstrap_servers": self._written("bootstrap_servers")})
        if self.auth and self.auth.type not in ("none", "basic", "username_password"):
            yield ["auth", "type"], "a Kafka source takes basic, with a username and a password"
        elif self.auth and not self.conn_id:
            yield from self.auth.errors()
        if self.read.ddl and not self.envelope:
            yield ["read", "schema"], "a message's columns are fixed; give the schema of its value in shape.parse_json"
        yield from (
            (["options", key], _REFUSED_OPTIONS[key.lower()]) for key in self.options if key.lower() in _REFUSED_OPTIONS
        )

    def value_errors(self) -> Iterator[Finding]:
        """A read checks these again, once the placeholders are filled."""
        faults = [finding for key in _KEYS for finding in self._faults_of(key)]
        yield from faults
        for keys in _ALTERNATIVES:
            if len(given := [key for key in keys if self._written(key)]) > 1:
                yield self._written(given[1])[0][0], f"give {given[0]} or {given[1]}, not both"
        if not any(map(self._written, _ALTERNATIVES[0])):
            yield ["topic"], f"a {self.kind} source needs topic, topics or assign"
        if not faults:
            yield from self._range_errors()

    def _faults_of(self, key: str) -> Iterator[Finding]:
        values = []
        for path, value in [] if self.is_open(key) else self._written(key):
            try:
                values.append(_KEYS[key][1](value))
            except ValueError as error:
                yield path, str(error)
                return
            if values[-1] != values[0]:
                yield path, f"disagrees with {'.'.join(self._written(key)[0][0])}"

    def _range_errors(self) -> Iterator[Finding]:
        def is_word(key: str, word: int) -> bool:
            return not self.is_open(key) and self.setting(key) == word

        if self.keeps_position:
            message = "kafka_available_now reads up to the last message; for a fixed range, use kafka_bounded"
            ends = (key for key in _ALTERNATIVES[2] if not is_word(key, LATEST))
            yield from ((path, message) for key in ends for path, _ in self._written(key))
            return
        if self.max_offsets_per_run is not None:
            yield ["max_offsets_per_run"], "kafka_bounded would never read the rest; use kafka_available_now"
        for key, word in (("starting_offsets", LATEST), ("ending_offsets", EARLIEST)):
            if is_word(key, word):
                yield self._written(key)[0][0], "this range is always empty"

    def _credentials_in_the_clear(self) -> Iterator[Finding]:
        options = client_options.client_options(self)
        values = {name: options[name] for name in client_options.PRIVATE_KEYS if name in options}
        if text := options.get(client_options.JAAS):
            try:
                values[client_options.JAAS] = text if jaas.is_one_placeholder(text) else jaas.login(text)[1]
            except ValueError:  # reported with the other options
                return
        for name, value in values.items():
            if not any(kind == "secret" for kind, _ in PLACEHOLDER.findall(value)):
                yield client_options.path_of(self, name), _IN_THE_CLEAR

    def warnings(self) -> Iterator[Finding]:
        yield from client_options.option_warnings(self)
        if self.checkpoint_location:
            yield ["checkpoint_location"], "has no effect: the offsets are kept with the table's loads"
        for path, _ in self._written("include_headers") if self.envelope else ():
            yield path, "has no effect with an envelope, whose rows have only the table's columns"

    def honoured_keys(self) -> dict[str, set[str]]:
        spark = {option for option, _ in _KEYS.values() if option}
        return {
            "options": spark | {client_options.PREFIX + name for name in client_options.HONOURED},
            "auth": self.auth.honoured_keys if self.auth else set(),
            "limits": {"timeout_seconds", "max_offsets_per_trigger"},
            "read": {"ddl"},
        }
