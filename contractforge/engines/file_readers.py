"""What an engine's readers do so that no value of a file or a frame is cut in silence."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, cast

from contractforge.engines.base import Engine, Readers
from contractforge.storage.locations import Location


class FileReaders(Readers, Protocol):
    @property
    def record_limits(self) -> Mapping[str, int]:
        """By format, `csv` or `json`, the most bytes that one record may have."""

    def files_in_microseconds(self, file_format: str, files: Sequence[Location]) -> list[tuple[Location, list[str]]]:
        """For each typed file, what to read in its place, and the columns that lose nanoseconds."""

    def frame_in_microseconds(self, frame: Any) -> tuple[Any, list[str]]:
        """What to read in the frame's place, and the columns that lose nanoseconds."""


def file_readers(engine: Engine) -> FileReaders:
    return cast(FileReaders, engine.readers)
