"""Checks of a contract whose source gives only changes: a log, or a Delta table with `read.changes`."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.sources import Log


def change_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if ingestion.source.read.changes:
        yield from _partial_read_errors(ingestion, "read.changes")
    elif ingestion.source.log is Log.CHANGES:
        yield from _partial_read_errors(ingestion, "this source")
        yield from _log_errors(ingestion)
    elif ingestion.source.log is Log.MESSAGES:
        yield from _message_errors(ingestion)
    if ingestion.applies_log and ingestion.mode.traits.keeps_history and not ingestion.source.keeps_position:
        message = f"{ingestion.source.kind} reads old messages again, which a history would take for new versions"
        yield ["mode"], f"{message}; use kafka_available_now"


def change_warnings(ingestion: Ingestion) -> Iterator[Finding]:
    skips_loaded_rows = ingestion.watermark_columns or ingestion.execution.windowing
    if ingestion.source.repeats_its_range and ingestion.mode.traits.only_adds_rows and not skips_loaded_rows:
        message = f"{ingestion.source.kind} starts at the same place in every load, so a second append doubles the rows"
        yield ["mode"], f"{message}; use kafka_available_now, or overwrite"


def _message_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if ingestion.detect_deletes:
        yield ["detect_deletes"], "a topic doesn't list the keys that exist; a tombstone or delete_when deletes a row"
    if ingestion.watermark_columns and ingestion.source.keeps_position:
        message = "the offsets already say what is new, and a watermark would drop late messages"
        yield ["watermark_columns"], f"{message}; remove this key"


def _partial_read_errors(ingestion: Ingestion, subject: str) -> Iterator[Finding]:
    traits = ingestion.mode.traits
    if traits.replaces_all_rows or traits.replaces_slices:
        yield ["mode"], f"{ingestion.mode} needs whole tables or slices, and {subject} gives only changes; use upsert"
    for key in (key for key in ("watermark_columns", "detect_deletes") if getattr(ingestion, key)):
        yield [key], f"{subject} already gives every change, deletions too; remove this key"
    if ingestion.execution.windowing:
        yield list(ingestion.execution.path), f"{subject} goes on from its last load, and can't be read by windows"


def _log_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if not ingestion.mode.is_keyed:
        return
    for keys in ingestion.own_order:
        yield list(keys), "the source's log already orders each key's changes; remove this key"
    if ingestion.reshaping:
        path, shape = ingestion.reshaping
        message = (
            "the log doesn't say which elements a row had before, so they could not be deleted; "
            "mirror the table first, and explode it in a second bundle with read.changes"
        )
        for at in (at for at, step in enumerate(shape.arrays) if step.explodes):
            yield [*path, "arrays", at, "mode"], message
