"""Whether a load's work has been done before: under its run key, or under the contract's idempotency key."""

from __future__ import annotations

from contractforge.contracts.ingestion import IdempotencyPolicy, Ingestion
from contractforge.errors import AlreadyLoadedError
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.rows import RunRow
from contractforge.ledger.window_history import finished_window
from contractforge.windows.coverage import Coverage
from contractforge.windows.spans import Window


def reason_to_skip(ingestion: Ingestion, record: RunRecord, same_key: RunRow | None) -> str | None:
    """`same_key` is the last successful run with this run's key."""
    run, policy = record.run, ingestion.idempotency_policy
    if run.window_start:  # its run has chosen the windows by the run key
        return _reason_to_skip_a_window(ingestion, record)
    if same_key and ingestion.mode.traits.only_adds_rows and (same_key.full_refresh or not run.full_refresh):
        return f"run {same_key.run_id} has already appended under this run key"
    if policy is IdempotencyPolicy.ALWAYS_RUN or run.full_refresh:
        return None
    earlier = record.history.finished_run(idempotency_key=run.idempotency_key)
    return _by_policy(policy, run, earlier, same_key) if earlier else None


def _reason_to_skip_a_window(ingestion: Ingestion, record: RunRecord) -> str | None:
    """Each window has the idempotency key to itself, for as long as the window counts as loaded."""
    run, policy, history = record.run, ingestion.idempotency_policy, record.history
    windowing = ingestion.execution.windowing
    if policy is IdempotencyPolicy.ALWAYS_RUN or not (windowing and run.window_start and run.window_end):
        return None
    coverage = Coverage.parse(record.starting_state().windows_json, windowing.zone)
    is_loaded = coverage.loaded.covers(Window(run.window_start, run.window_end))
    earlier = finished_window(history, run, idempotency_key=run.idempotency_key) if is_loaded else None
    return _by_policy(policy, run, earlier, finished_window(history, run, run_key=run.run_key)) if earlier else None


def _by_policy(policy: IdempotencyPolicy, run: RunRow, earlier: RunRow, same_key: RunRow | None) -> str:
    reason = f"run {earlier.run_id} has already loaded the idempotency key '{run.idempotency_key}'"
    if policy is IdempotencyPolicy.FAIL_IF_SUCCESS and same_key is None:  # a retry of that very run is no second one
        raise AlreadyLoadedError(f"{reason}, and the policy is {policy}")
    return reason
