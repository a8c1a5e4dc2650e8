"""The write modes. Each turns a batch and the table's rows into one write and its counts."""

from __future__ import annotations

from collections.abc import Callable

from contractforge.contracts.ingestion import Mode
from contractforge.ingestion.modes.batch import Batch, Change
from contractforge.ingestion.modes.historical import historical
from contractforge.ingestion.modes.plain import append, overwrite
from contractforge.ingestion.modes.snapshot import snapshot
from contractforge.ingestion.modes.upsert import upsert

MODES: dict[Mode, Callable[[Batch], Change]] = {
    Mode.APPEND: append,
    Mode.OVERWRITE: overwrite,
    Mode.UPSERT: upsert,
    Mode.HASH_DIFF_UPSERT: upsert,
    Mode.HISTORICAL: historical,
    Mode.SNAPSHOT: snapshot,
}
