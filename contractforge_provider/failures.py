"""For a failed task: whether data was written, and what to do next."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from contractforge.steps.changed_source import LIKELY_CAUSE

_REVALIDATE = "Then clear the validate task with all that follows."
_TRANSIENT_ADVICE = "This may pass by itself. Clear the task to try again: nothing is loaded twice."
_ADVICE = {
    "ContractError": f"Correct the contract at that file and line; contractforge validate checks it. {_REVALIDATE}",
    "ContractChangedError": "Clear the validate task with all that follows, or start a new run.",
    "UsageError": "Correct that setting or connection, and clear the task.",
    "SqlError": f"Correct the SQL in the contract. {_REVALIDATE}",
    "UnsupportedSqlError": f"Rewrite that expression, or load this bundle on the spark engine. {_REVALIDATE}",
    "DataError": "Have the source corrected and clear the task, or change how the contract reads it.",
    "QualityError": "Have the source corrected and clear the task. If the rule is what is wrong, change the contract.",
    "SchemaError": "Ask the source's owner whether the change was meant. If so, allow it in the contract.",
    "ConsumerBreakError": "Undo the change, or agree it with the consumers' owners and update their entries.",
    "AlreadyLoadedError": "This work was loaded before. To load it again, change the idempotency key or its policy.",
    "GovernanceError": "Mend what the message names. Access changes only through a new run of the access DAG.",
    "ErasureError": "Set the erasure key or put back what the message names, and clear the task.",
    "StaleTableError": "Open the contract to see why its last load failed or didn't run, and run it again.",
    "PrivilegeError": "Have that privilege granted, and clear the task.",
    "SourceRefusedError": "Check the source's login, address and query, and clear the task.",
    "SourceUnavailableError": "Check that the source has arrived and can be reached, and clear the task.",
    "PositionLostError": "The source no longer has the changes since the last load, so a retry won't help. "
    "Start again as the message says.",
    "LimitError": "Narrow the source, or raise that limit in the contract.",
    "EvidenceError": "Check that the control tables can be written, and clear the task: nothing is loaded twice.",
    "JobError": "The Databricks run has the details. Clear the task to try again: nothing is loaded twice.",
    "InternalError": "Report the bug, with this message and the stack trace in the task's log. A retry won't help.",
    "ConnectionLookupError": "Check Airflow's secrets backend and the connection, and clear the task.",
    None: "Its log has the details. Clear the task to try again: nothing is loaded twice.",
}
_NEW_RUN = "Start a new run of the access DAG: an approval is of one plan, so clearing a task won't help."
_ACCESS_ADVICE = {
    "ContractError": "Correct the contract at that file and line.",
    "PrivilegeError": "Have that privilege granted.",
    "StalePlanError": "",
    None: "Its log has the details.",
}
_EFFECTS = ("written", "expired", "deactivated", "overwritten")
_POSSIBLE_AFTER_A_COMMIT = ("StorageError", "EvidenceError", "TransientError", "InternalError")


def advice_for(step: str, result: Mapping[str, Any]) -> str:
    """`result` is empty if the task left none."""
    kind = result.get("error_type")
    if step in ("plan", "approve", "apply", "verify"):
        return f"{_ACCESS_ADVICE.get(kind, 'Mend what the message names.')} {_NEW_RUN}".strip()
    if LIKELY_CAUSE in (result.get("error_message") or ""):
        return f"Ask the source's owner whether the change was meant. If so, change the contract. {_REVALIDATE}"
    if (step, kind) == ("freshness", "ContractError"):
        return "Correct the contract at that file and line. Until then its freshness isn't checked."
    return _ADVICE.get(kind, _TRANSIENT_ADVICE)


def erasure_advice(step: str, result: Mapping[str, Any]) -> str:
    if step == "approve" or result.get("error_type") in ("StalePlanError", "GovernanceError"):
        return "Start a new run: an approval is of one plan, so clearing a task won't help."
    if step == "plan":
        return "Mend what the message names, and start a new run. Nothing was changed."
    return "Mend the cause, and clear this task alone. It goes on under the same approval."


def how_to_accept(conf: Mapping[str, Any]) -> str:
    return f"To let one run pass anyway, trigger the DAG with the conf {json.dumps(conf, ensure_ascii=False)}"


class Written(NamedTuple):
    answer: str
    text: str


NOT_KNOWN = Written("Not known", "The load may have committed. If it did, the next try finds that out.")
NOT_STARTED = Written("No", "The load did not start, so no data was written.")


def data_written(load: Mapping[str, Any]) -> Written:
    """`load` is the result of a load, or of the validation that kept the load from starting."""
    if load["step"] != "ingest":
        return NOT_STARTED
    if load["error_type"] and load.get("windows_loaded") and not load.get("dry_run"):
        loaded = f"{load['windows_loaded']:,} of {load['windows_planned']:,} windows were loaded, and they stay"
        return Written("Yes, in part", f"{loaded}. Another try loads the others.")
    if load.get("write_committed") and any(load.get(f"rows_{effect}") for effect in _EFFECTS):
        version = load.get("table_version_after")
        return Written(
            "Yes", "Data was written" + ("." if version is None else f", as version {version} of the table.")
        )
    reached_the_write = '"compare"' in (load.get("stage_durations_json") or "") and not load.get("write_committed")
    # A bug in the code around the load, or in the job that ran it, leaves a result without stage durations.
    is_bug_outside_the_load = load["error_type"] == "InternalError" and load.get("engine") in (None, "databricks")
    if (
        load["error_type"] == "JobError"
        or is_bug_outside_the_load
        or (reached_the_write and load["error_type"] in _POSSIBLE_AFTER_A_COMMIT)
    ):
        return NOT_KNOWN
    if (load.get("try_number") or 1) > 1:
        return Written("Not by this try", f"Try {load['try_number']} wrote no data. An earlier try may have.")
    return Written("No", "No data was written. The table's rows are as they were.")
