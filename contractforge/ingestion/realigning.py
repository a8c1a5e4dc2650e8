"""Handles a table that disagrees with its control tables, as after one was restored from a backup.

The load takes the progress back to what the table holds, or stops if it can't tell what that is.
"""

from __future__ import annotations

from dataclasses import replace

from contractforge.context import new_id
from contractforge.engines.base import Append
from contractforge.errors import ConflictError, DataError
from contractforge.ingestion.altering import altered
from contractforge.ingestion.writer import Writer
from contractforge.ledger.journal import Journal, Pinned
from contractforge.ledger.rewind import commit_rewind, plan_rewind
from contractforge.ledger.runs import replaces_all_rows, standing_runs
from contractforge.sql import build
from contractforge.storage.base import Table, newest_marker

_NAMED_AT_MOST = 5


def realigned(writer: Writer, pinned: Pinned) -> Pinned:
    """The snapshot to load into: aligned with the control tables, and with this load's renames and drops applied."""
    pinned = aligned(writer, pinned)
    return replace(pinned, table=altered(writer, pinned))


def aligned(writer: Writer, pinned: Pinned) -> Pinned:
    if pinned.table and (run_id := pinned.alignment.put_back_to):
        _record_put_back(writer, pinned, pinned.table, run_id)
        pinned = writer.journal.pin()
        writer.record.at_table(pinned.table)
        if pinned.alignment.put_back_to:
            raise ConflictError(f"{writer.bundle.target} was put back again while its progress was taken back")
    if pinned.table and (doubt := pinned.alignment.doubt):
        if _depends_on_earlier_loads(writer, has_no_record=pinned.alignment.has_no_record):
            can_restore = writer.store.capabilities.has_commit_markers
            raise DataError(_refusal_with_remedies(writer, doubt, can_restore=can_restore))
        writer.record.warnings.append(f"{doubt}, so their run keys and rejected rows are not known")
    if pinned.table and _has_lost_its_progress(writer, pinned.table):
        doubt = f"{writer.bundle.target} holds loads of {writer.bundle.stem} that the control tables don't record"
        raise DataError(_refusal_with_remedies(writer, doubt, can_restore=False))
    writer.record.run.sequence = pinned.sequence
    return pinned


def _record_put_back(writer: Writer, pinned: Pinned, table: Table, run_id: str) -> None:
    """Record a restore to that run. It writes no row, since the table already has that run's rows."""
    run = writer.record.run
    rewind = plan_rewind(writer.record.history, run_id)
    lost = [each.run_id for each in rewind.undone if each.write_committed]
    named = ", ".join(lost[-_NAMED_AT_MOST:]) + (" and earlier ones" if len(lost) > _NAMED_AT_MOST else "")
    held = f"as run {run_id} left it" if rewind.kept else "as it was before its first load"
    found = f"{run.target_table} was put back, and is {held}" + (f", without the work of {named}" if lost else "")
    if run.dry_run:
        raise DataError(f"{found}. A real run first takes the progress back there too, which a dry run can't")
    nulls = build.nulls(table.schema)
    own = replace(run, run_id=new_id(), run_key=None, idempotency_key=None, full_refresh=False, is_replay=False)
    journal = Journal(writer.bundle, writer.engine, writer.record.ledger)
    commit_rewind(journal, pinned, rewind, own, Append(writer.engine.define(build.no_rows(nulls))))
    warning = f"{found}. Watermarks, loaded files and run keys went back with it, so that work can be done again"
    for warnings in (writer.record.warnings, writer.record.lasting_warnings):
        warnings.append(warning)


def _needs_its_progress(writer: Writer) -> bool:
    """Whether starting from the beginning would give a wrong table."""
    ingestion = writer.bundle.ingestion
    has_progress = bool(ingestion.watermark_columns or ingestion.window_columns or ingestion.source.keeps_position)
    has_progress |= ingestion.source.read.changes
    return (ingestion.mode.traits.only_adds_rows and has_progress) or ingestion.source.tracks_files


def _has_lost_its_progress(writer: Writer, table: Table) -> bool:
    """Whether the control tables were lost, and another bundle's load has since hidden that gap."""
    run = writer.record.run
    has_markers = writer.store.capabilities.has_commit_markers
    if not _needs_its_progress(writer) or replaces_all_rows(run) or not has_markers:
        return False
    if writer.record.history.successful_states(bundle=run.bundle):
        return False
    own = newest_marker(table.history(), lambda marker: marker.bundle == run.bundle)
    return bool(own.intent_id)


def _depends_on_earlier_loads(writer: Writer, *, has_no_record: bool) -> bool:
    run = writer.record.run
    if run.is_replay or replaces_all_rows(run):
        return run.is_replay
    if _needs_its_progress(writer) or has_no_record:
        return _needs_its_progress(writer)
    # This load's commit would hide the gap from other bundles, so it also stops if any of them keeps progress.
    return writer.bundle.ingestion.mode.traits.only_adds_rows or bool(writer.record.history.states_with_progress())


def _refusal_with_remedies(writer: Writer, doubt: str, *, can_restore: bool) -> str:
    with_state = {state.run_id for state in writer.record.history.successful_states()}
    runs = standing_runs(writer.record.history.successes())
    ways = ["Put back the control tables that go with it"]
    if can_restore and (last := next((run for run in reversed(runs) if run.run_id in with_state), None)):
        ways.append(f"take it back to the last recorded run with `restore --to-run {last.run_id}`")
    remedies = f"{', '.join(ways)}, or run a full refresh. If bundles share the table, drop it in place of that"
    return f"{doubt}, so this load could double or miss rows, and nothing was written. {remedies}"
