"""From a `postgres_cdc` source's keys to its rows."""

from __future__ import annotations

from contractforge.contracts.sources import Source
from contractforge.sources.databases.reading import read_database
from contractforge.sources.request import Reading, SourceRows


def read_log(source: Source, reading: Reading) -> SourceRows:
    if reading.wanted.changes:
        raise NotImplementedError
    return read_database(source, None, reading)
