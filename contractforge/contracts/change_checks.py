"""Checks of a contract whose source gives only changes: a log, or a Delta table with `read.changes`."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.contracts.expressions import expressions_in
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.sources import Log, Source
from contractforge.sql.dialect import parse_expression


def change_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if ingestion.source.read.changes and not ingestion.source.is_delta_table:
        yield (
            ["source", "read", "changes"],
            f"only a Delta table has versions to compare; {_alternative(ingestion.source)}",
        )
    elif ingestion.source.read.changes:
        yield from _partial_read_errors(ingestion, "read.changes")
    elif ingestion.source.log is Log.CHANGES:
        yield from _partial_read_errors(ingestion, "this source")
        yield from _log_errors(ingestion)
    elif ingestion.source.log is Log.MESSAGES:
        yield from _message_errors(ingestion)
    if ingestion.applies_log:
        yield from _window_function_errors(ingestion)
    if ingestion.applies_log and ingestion.mode.traits.keeps_history and not ingestion.source.keeps_position:
        message = f"{ingestion.source.kind} reads old messages again, which a history would take for new versions"
        yield ["mode"], f"{message}; use kafka_available_now"


def change_warnings(ingestion: Ingestion) -> Iterator[Finding]:
    skips_loaded_rows = ingestion.watermark_columns or ingestion.execution.windowing
    if ingestion.source.repeats_its_range and ingestion.mode.traits.only_adds_rows and not skips_loaded_rows:
        message = f"{ingestion.source.kind} starts at the same place in every load, so a second append doubles the rows"
        yield ["mode"], f"{message}; use kafka_available_now, or overwrite"


def _window_function_errors(ingestion: Ingestion) -> Iterator[Finding]:
    for path, text in expressions_in(ingestion):
        if parse_filled(text, parse_expression).find(exp.Window):
            message = "a window function would see only one load's changes, and not the table's rows"
            yield path, f"{message}; mirror the source first, and compute it in a second bundle with read.changes"


def _message_errors(ingestion: Ingestion) -> Iterator[Finding]:
    if ingestion.detect_deletes:
        yield ["detect_deletes"], "a topic doesn't list the keys that exist; a tombstone or delete_when deletes a row"
    if ingestion.watermark_columns and ingestion.source.keeps_position:
        message = "the offsets already say what is new, and a watermark would drop late messages"
        yield ["watermark_columns"], f"{message}; remove this key"


def _alternative(source: Source) -> str:
    if source.log:
        return "this source gives only changes anyway, so remove this key"
    if source.warehouse_query:
        return "to compute a query only where its table has changed, use refresh"
    if source.kind.startswith("postgres") or source.address.removeprefix("jdbc:").startswith("postgres"):
        return "to follow a table of PostgreSQL, use type: postgres_cdc"
    return "to read only new files, use type: incremental_files" if source.path else "use watermark_columns"


def mirrors_its_source(ingestion: Ingestion) -> bool:
    """Whether the target mirrors its source table, and so keeps no trace of a row that is deleted or updated there."""
    traits, compares_some = ingestion.mode.traits, ingestion.listed_compared or ingestion.hash_exclude_columns
    return ingestion.source.read.changes and traits.needs_keys and not (traits.current_flag or compares_some)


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
