"""A message that gives no row: its error, and its text for the quarantine."""

from __future__ import annotations

from contractforge.errors import DataError
from contractforge.file_formats.file_faults import OR_QUARANTINE
from contractforge.sources.kafka.bounds import Partition


def refusal(partition: Partition, offset: int, reason: str) -> DataError:
    return DataError(f"{partition.at(offset)}: {reason}. {OR_QUARANTINE}")


def as_record(content: bytes | None) -> str:
    return (content or b"").decode(errors="backslashreplace")
