"""The kinds kafka_available_now and kafka_bounded."""

from __future__ import annotations

from pathlib import Path

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.sources import changes
from contractforge.sources.base import Shape, SourceKind
from contractforge.sources.kafka.columns import message_columns
from contractforge.sources.kafka.config import KafkaConfig
from contractforge.sources.request import Probing, Reading, SourceRows
from contractforge.sql.types import Schema, parse_schema


class _KafkaSource(KafkaConfig, SourceKind):
    def dataset(self, root: Path) -> tuple[str, str] | None:
        if self.is_open("bootstrap_servers", "topic", "topics", "assign"):
            return None
        servers = self.setting("bootstrap_servers")
        return (f"kafka://{servers[0]}", ",".join(self.topic_names)) if servers else None

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        if self.envelope and self.read.ddl and "{{" not in self.read.ddl:
            own = parse_schema(self.read.ddl)
        elif self.envelope:
            return Shape(unknown_because="the events give the columns; read.schema would declare them")
        elif self.is_open("include_headers"):
            return Shape(unknown_because="a parameter says whether there are headers")
        else:
            own = message_columns(with_headers=bool(self.setting("include_headers")))
        return Shape.of(Schema((*own, *changes.COLUMNS)) if bundle.ingestion.reads_log else own)

    def probe(self, probing: Probing) -> str:
        from contractforge.sources.kafka.reading import probe_topics

        return probe_topics(self, probing)

    def read_rows(self, reading: Reading) -> SourceRows:
        from contractforge.sources.kafka.reading import read_topics

        return read_topics(self, reading)


class KafkaAvailableNow(_KafkaSource):
    """The messages since the last load."""

    keeps_position = True


class KafkaBounded(_KafkaSource):
    """The same range of messages in every load."""

    @property
    def repeats_its_range(self) -> bool:
        return not self.is_open("starting_offsets", "starting_timestamp")
