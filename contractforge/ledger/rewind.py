"""Taking the bundles' progress back to an earlier run: in a restore, or for a table that was put back from a copy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from contractforge.context import new_id
from contractforge.engines.base import Write
from contractforge.ledger.history import History
from contractforge.ledger.intents import Intent
from contractforge.ledger.journal import Journal, Pinned
from contractforge.ledger.rows import RunRow, SchemaChangeRow, StateRow, now
from contractforge.ledger.runs import finished, standing_runs
from contractforge.step_result import Status

RESTORE_MODE = "restore"


@dataclass(frozen=True)
class Rewind:
    run_id: str
    kept: Sequence[RunRow]
    """The runs whose work the table held then, oldest first. The last is the run to go back to."""
    undone: Sequence[RunRow]
    states: Sequence[StateRow]
    """The state of each bundle that has loaded the table, with the restoring bundle's first."""


def plan_rewind(history: History, run_id: str) -> Rewind:
    runs = history.successes()
    kept = standing_runs(runs, up_to=run_id)
    kept_ids = {run.run_id for run in kept}
    undone = [run for run in standing_runs(runs) if run.run_id not in kept_ids]
    return Rewind(run_id, kept, undone, list(_states(history, runs, kept)))


def _states(history: History, runs: Sequence[RunRow], kept: Sequence[RunRow]) -> Iterator[StateRow]:
    order = {run.run_id: position for position, run in enumerate(kept)}
    states = [state for state in history.successful_states() if state.run_id in order]
    latest = {state.bundle: state for state in sorted(states, key=lambda state: order[state.run_id])}
    first_runs = {run.bundle: run for run in reversed(runs)}
    for bundle in dict.fromkeys([history.bundle, *first_runs]):
        blank = StateRow(target_table=history.target, run_id="", bundle=bundle, last_run_id="", last_status="")
        if (first := first_runs.get(bundle)) and first.watermark_previous:  # adopted from another tool
            blank = replace(blank, watermark_column=first.watermark_column, watermark_value=first.watermark_previous)
        yield latest.get(bundle, blank)


def commit_rewind(
    journal: Journal, pinned: Pinned, rewind: Rewind, run: RunRow, write: Write, changes: Sequence[SchemaChangeRow] = ()
) -> RunRow:
    """Commit a restore. Its own row, `run`, gets the contract and schema of the run that made the restored rows."""
    table, to = pinned.table, next(reversed(rewind.kept), None)
    assert table
    intent_id, sequence = new_id(), pinned.sequence + 1
    own, *others = (
        replace(
            state,
            run_id=run.run_id,
            table_incarnation=run.table_incarnation,
            sequence=sequence,
            last_run_id=run.run_id,
            last_status=Status.SUCCESS,
            updated_at_utc=now(),
        )
        for state in rewind.states
    )
    run = replace(
        finished(run, Status.SUCCESS),
        mode=RESTORE_MODE,
        intent_id=intent_id,
        restored_run_id=rewind.run_id,
        contract_digest=to.contract_digest if to else None,
        schema_digest=to.schema_digest if to else None,
        watermark_column=own.watermark_column,
        watermark_current=own.watermark_value,
    )
    intent = Intent(intent_id, sequence, run, own, schema_changes=list(changes), other_states=others)
    return journal.commit(pinned, intent, None, [], lambda: table, write)
