"""Refusing a load that would erase what another bundle has put in the table."""

from __future__ import annotations

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.ingestion import Mode
from contractforge.contracts.project import Project
from contractforge.errors import UsageError
from contractforge.evidence.rows import RunRow
from contractforge.evidence.tables import Evidence
from contractforge.ingestion import repeats


def require_no_other_bundles_rows(bundle: Bundle, context: RunContext, evidence: Evidence) -> None:
    """Judged by the evidence, which also knows the loads of other projects and of the Python form."""
    mode, target = bundle.ingestion.mode, bundle.target
    erases = context.full_refresh or (mode in (Mode.OVERWRITE, Mode.SNAPSHOT) and target not in bundle.reads)
    if not erases or (table := evidence.store.open(target)) is None:
        return
    others = _other_writers(bundle, repeats.standing_runs(evidence.read(RunRow, repeats.successes_on(table))))
    if others and not context.full_refresh:
        # A bundle that loads all of its source each time puts its rows back. Two snapshots undo each other for ever.
        lasting = {state.bundle for state in repeats.states_with_progress(evidence, table)}
        others = [run for run in others if run.bundle in lasting or run.mode == mode == Mode.SNAPSHOT]
    if not others:
        return
    stems = {files.stem for files in Project(bundle.root).mentioning(target.table)} if bundle.project else set()
    here = [run for run in others if bundle.project and run.project == bundle.project]
    elsewhere = [] if context.full_refresh and context.discard_history else [run for run in others if run not in here]
    # A bundle that has been renamed or removed has no claim on the table.
    if present := [run for run in here if run.bundle in stems]:
        remedy = "give each bundle a table of its own, or drop the table and run them all"
    else:
        remedy = "if nothing else loads the table any more, run a full refresh with --discard-history"
    if names := ", ".join(str(run.bundle) for run in present or elsewhere):
        action = "a full refresh" if context.full_refresh else f"mode: {mode}"
        verb = "deactivate" if mode is Mode.SNAPSHOT and not context.full_refresh else "erase"
        raise UsageError(f"{action} would also {verb} the rows that {names} loaded into {target}; {remedy}")


def _other_writers(bundle: Bundle, standing: list[RunRow]) -> list[RunRow]:
    """The last load of each other bundle that has rows in the table."""
    last: dict[str | None, RunRow] = {}
    for run in (run for run in standing if not run.restored_run_id):
        if repeats.replaces_all_rows(run):
            last.clear()
        if run.rows_written or run.rows_unchanged:
            last[run.bundle] = run
    return [run for stem, run in last.items() if stem != bundle.stem]
