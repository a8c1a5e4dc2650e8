"""The Airflow tasks whose XComs may hold a table's values: samples of its quarantine, example rows and slices."""

from __future__ import annotations

import json
from collections.abc import Mapping, Set
from datetime import datetime
from typing import Any

from contractforge.ledger.erasures import Action, Progress
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.predicates import among, at_least, unlike
from contractforge.ledger.rows import StepRow
from contractforge.step_result import Status

XCOMS = "Airflow's XComs"


def may_hold_values(result: Mapping[str, Any], identifying: Set[str]) -> bool:
    """Whether the XComs of a step with this result may hold row values.

    It ignores the messages' text, which an erasure may already have cleaned in the control tables.
    """
    slices = json.loads(result.get("slices_json") or "[]")
    return bool(
        result["status"] != Status.SUCCESS  # a skipped load shows an earlier one's findings
        or result.get("warnings")
        or result.get("rows_quarantined")
        or result.get("quality_status") not in (None, "PASSED", "NOT_CONFIGURED")
        or any(name.lower() in identifying for each in slices for name in each["slice"])
    )


def steps_with_values(
    ledger: Ledger, table: str, identifying: Set[str], since: datetime | None = None
) -> list[StepRow]:
    ledger.tables.refresh(StepRow)
    recent = [at_least("finished_at_utc", since)] if since else []
    in_airflow = unlike(dag_id=None), among("step", ["validate", "ingest"])
    rows = ledger.tables.read(StepRow, *in_airflow, *recent, target_table=table)
    return [row for row in rows if may_hold_values(json.loads(row.result_json), identifying)]


def last_cleaned(ledger: Ledger, table: str) -> datetime | None:
    """The start time of the last erasure task that cleaned all of this table's XComs."""
    rows = [row for row in ledger.erasures().rows if row.dag_id and row.action != Action.LIFT]
    runs = {r.run_id for r in rows if r.target_table == table and r.status in (Progress.ERASED, Progress.PENDING)}
    runs -= {row.run_id for row in rows if row.target_table == XCOMS}
    has_ended_well = unlike(status=Status.FAILED)  # the command line may have finished a failed task's erasure
    steps = ledger.tables.read(StepRow, among("run_id", runs), has_ended_well) if runs else []
    return max((row.started_at_utc for row in steps), default=None)
