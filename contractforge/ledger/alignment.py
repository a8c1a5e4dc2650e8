"""Whether a table and its control tables record the same loads. Either may have been put back from a copy."""

from __future__ import annotations

from dataclasses import dataclass, replace

from contractforge.ledger.history import History
from contractforge.ledger.rows import CommitRow
from contractforge.storage.base import Marker, Table, newest_marker

BEFORE_THE_FIRST_LOAD = "none"
"""In place of a run's id: the table as it was before any load."""
_UNKNOWN_VERSION = -1


@dataclass(frozen=True)
class Alignment:
    put_back_to: str | None = None
    """The id of the run whose rows the table holds, where the control tables record later ones."""
    doubt: str | None = None
    """Why it can't be told which loads the table holds."""
    has_no_record: bool = False
    """The control tables know nothing of this table's loads, as when it was copied or they were moved."""


def unrecorded_loads(table: Table, *, has_no_record: bool = False) -> Alignment:
    doubt = f"{table.info.name} holds loads that the control tables don't record"
    return Alignment(doubt=doubt, has_no_record=has_no_record)


def own_marker(history: History, table: Table, marker: Marker) -> Marker:
    """`marker` or, if other control tables record its load, the newest commit marker that these ones record."""

    def is_own(each: Marker) -> bool:
        return each.evidence in (None, history.home) or each.bundle == history.bundle

    return marker if is_own(marker) else newest_marker(table.history(), is_own)


def align(history: History, table: Table, marker: Marker | None, recorded: int) -> Alignment:
    """Compare the table's last commit marker, if its log has one, with the last `recorded` load number."""
    if marker and marker.sequence > recorded:
        may_be_anothers = marker.intent_id and marker.evidence is None
        return Alignment() if may_be_anothers else unrecorded_loads(table, has_no_record=not recorded)
    if not recorded or (marker and marker.sequence == recorded and marker.table_version == table.version):
        return Alignment()
    last = history.last_commit()
    if marker and marker.sequence < recorded and last and history.tables.read(CommitRow, intent_id=last.intent_id):
        marker = None  # loads on Databricks leave no marker
    loaded_at = last.table_version_after if last else None
    if marker and marker.table_version is not None:
        loaded_at = marker.table_version
    restored = None if loaded_at is None else _restored_version(table, loaded_at)
    if restored == _UNKNOWN_VERSION:
        return Alignment(doubt=f"Delta's RESTORE has taken {table.info.name} back to a time, and not to a version")
    if marker and restored is not None:
        then = table.as_of(restored)
        marker = (
            earlier if (earlier := own_marker(replace(history, bundle=None), then, then.marker())).is_exact else None
        )
    if marker:
        return Alignment() if marker.sequence == recorded else _at_marker(history, table, marker)
    version = table.version if restored is None else restored
    if version is None or loaded_at is None or version >= loaded_at:
        return Alignment()
    held = [run for run in history.successes() if (run.table_version_after or version + 1) <= version]
    if not held:  # the runs that made this version may have been cleaned out of the control tables
        return unrecorded_loads(table) if version else Alignment(BEFORE_THE_FIRST_LOAD)
    return Alignment(held[-1].run_id)


def _restored_version(table: Table, loaded_at: int) -> int | None:
    """The version that Delta's own RESTORE has gone back to, if that is from before the last load."""
    if table.version is None or table.version <= loaded_at:
        return None
    version = table.version
    for commit in table.history():
        if commit["version"] <= loaded_at:
            break
        if commit["version"] <= version and commit.get("operation") == "RESTORE":
            named = str(dict(commit["operationParameters"]).get("version"))
            version = int(named) if named.isdecimal() else _UNKNOWN_VERSION
    return version if version < loaded_at else None


def _at_marker(history: History, table: Table, marker: Marker) -> Alignment:
    if not marker.sequence:
        return Alignment(BEFORE_THE_FIRST_LOAD)
    runs = history.successes()
    if marker.intent_id:
        held = [run for run in runs if run.intent_id == marker.intent_id]
    else:
        states = history.successful_states(sequence=marker.sequence)
        held = [run for run in runs if run.write_committed and run.run_id in {state.run_id for state in states}]
    if not held:
        return unrecorded_loads(table)
    # The runs that followed it and changed nothing count too.
    held += [run for run in runs if run.sequence == marker.sequence]
    return Alignment(held[-1].run_id)
