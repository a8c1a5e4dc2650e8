"""Whether this work has been done before: by its run key, or by the contract's idempotency key."""

from __future__ import annotations

from sqlglot import exp

from contractforge.contracts.ingestion import IdempotencyPolicy, Ingestion, Mode
from contractforge.errors import AlreadyLoadedError
from contractforge.evidence.rows import RunRow
from contractforge.evidence.tables import Evidence, matching
from contractforge.sql import build


def of_this_bundle(run: RunRow, **values: build.Scalar) -> exp.Expr:
    """Evidence of the same bundle on the same table, and not on an earlier table of that name."""
    return matching(target_table=run.target_table, bundle=run.bundle, table_incarnation=run.table_incarnation, **values)


def finished_run(evidence: Evidence, run: RunRow, key: str) -> RunRow | None:
    """The last successful run with the same value in that column."""
    if (value := getattr(run, key)) is None:
        return None
    found = evidence.read(RunRow, of_this_bundle(run, status="SUCCESS", **{key: value}), newest_by=["run_ts_utc"])
    return next(iter(found), None)


def reason_to_skip(ingestion: Ingestion, evidence: Evidence, run: RunRow, same_key: RunRow | None) -> str | None:
    if same_key and ingestion.mode is Mode.APPEND and (same_key.full_refresh or not run.full_refresh):
        return f"run {same_key.run_id} has already appended under this run key"
    policy = ingestion.idempotency_policy
    if policy is IdempotencyPolicy.ALWAYS_RUN or run.full_refresh:
        return None
    if (earlier := finished_run(evidence, run, "idempotency_key")) is None:
        return None
    reason = f"run {earlier.run_id} has already loaded the idempotency key '{run.idempotency_key}'"
    if policy is IdempotencyPolicy.FAIL_IF_SUCCESS and same_key is None:  # a retry of that very run is no second one
        raise AlreadyLoadedError(f"{reason}, and the policy is {policy}")
    return reason
