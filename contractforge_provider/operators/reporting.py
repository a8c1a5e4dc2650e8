"""Putting a step's result where people look: the task's log, and the XComs that the pages read."""

from __future__ import annotations

import json
import logging
from datetime import datetime
from typing import Any

from airflow.sdk import Context
from airflow.sdk.bases.xcom import BaseXCom

from contractforge.contracts.bundle import Bundle
from contractforge.errors import ContractForgeError
from contractforge.governance.access_items import FUNCTION
from contractforge.governance.access_plan import AccessPlan, Action, Standing
from contractforge.governance.plan_text import in_words
from contractforge.ledger.rows import now
from contractforge.results import AccessResult, StepResult
from contractforge.steps.rule_findings import as_line, rule_findings
from contractforge_provider.failures import data_written, how_to_accept
from contractforge_provider.load_notes import accepted_in, notes_of
from contractforge_provider.reports import (
    ACCESS,
    HEADLINE,
    LOADED,
    REPORT,
    AccessItem,
    AccessSeen,
    Contacts,
    Headline,
    Loads,
    Report,
    Stored,
    access_digest,
    key_of,
)

log = logging.getLogger(__name__)
_MAX_RECORDS = {"columns": 2000}
_DEFAULT_MAX_RECORDS = 200
_HEADLINE_NAMES = {"quality_status": "quality", "duration_seconds": "seconds"}


def map_index_of(context: Context) -> int:
    index = context["ti"].map_index
    return -1 if index is None else index


def push(context: Context, key: str, value: object) -> None:
    """Store an XCom in Airflow's own database, whatever the XCom backend."""
    task, plain = context["ti"], value.dumped() if isinstance(value, Stored) else value
    BaseXCom.set(
        key, plain, dag_id=task.dag_id, task_id=task.task_id, run_id=task.run_id, map_index=map_index_of(context)
    )


def _is_routine(record: dict[str, Any]) -> bool:
    return record.get("status") == "PASSED" or (record.get("action"), record.get("status")) == ("none", "APPLIED")


def publish(
    context: Context,
    result: StepResult,
    contacts: Contacts,
    bundle: Bundle | None = None,
    *,
    dry_run: bool = False,
    accepting_conf: dict[str, Any] | None = None,
    summary: str = "",
) -> None:
    stem, plain = str(result.bundle), result.as_json()
    summary = (
        result.error_message.partition("\n")[0].rstrip(":") if result.error_message else summary or result.summary()
    )
    report = Report(
        stem=stem, summary=summary, at=now(), contacts=contacts, result=plain, accepting_conf=accepting_conf
    )
    described = {"quality": rule_findings(bundle, result)} if "quality" in result.records else {}
    for kind, records in (result.records | described).items():
        listed = [each for each in records if kind != "annotations" or not _is_routine(each)]
        report.records[kind] = sorted(listed, key=_is_routine)[: _MAX_RECORDS.get(kind, _DEFAULT_MAX_RECORDS)]
        report.left_out[kind] = len(listed) - len(report.records[kind])
    # A retry clears the XComs of the try that loaded the rows, so that try's figures are pushed again.
    done = next(iter(result.records.get("earlier", ())), plain)
    figures = {_HEADLINE_NAMES.get(name, name): value for name, value in done.items()} | {"status": result.status}
    headline = Headline(**figures, summary=summary[:300], at=now(), rejected_by_rule=rejected_by_rule(result) or None)
    headline.table, headline.dry_run = result.target_table, headline.dry_run or dry_run
    headline.accepted_rules = accepted_in(done) or None
    headline.notes = notes_of(done, result.records.get("schema_changes", ())) or None
    if headline.held_log_bytes is not None:
        headline.held_log_at = datetime.fromisoformat(done["started_at_utc"])
    if (done["step"], done["status"]) == ("ingest", "SUCCESS"):
        headline.loaded_at = datetime.fromisoformat(done["finished_at_utc"])
        push(context, key_of(LOADED, stem), Loads(at={stem: headline.loaded_at}, tables={stem: result.target_table}))
    if isinstance(result, AccessResult):
        headline.access_mode, headline.access_digest = result.mode, access_digest(bundle.resolved if bundle else {})
        if plan := result.remaining or result.plan:
            _count_access(headline, plan)
        if plan and result.mode != "ignore":
            push(
                context,
                key_of(ACCESS, stem),
                AccessSeen(at=now(), table=result.target_table, items=_access_items(plan)),
            )
    push(context, key_of(REPORT, stem), report)
    push(context, key_of(HEADLINE, stem), headline)
    _log(report)


def rejected_by_rule(result: StepResult) -> dict[str, int]:
    """Rule name to the number of rows that it quarantined. A row may break several rules."""
    done = result.original
    rules = result.records.get("quality", ()) if done.get("rows_quarantined") else ()
    return {rule["rule_name"]: rule["failed_count"] for rule in rules if rule["status"] == "FAILED"}


def _count_access(headline: Headline, plan: AccessPlan) -> None:
    headline.changes = len(plan.changes)
    headline.in_effect = sum(entry.actual is not None and entry.item.kind != FUNCTION for entry in plan.entries)
    headline.drifted = sum(entry.is_drift for entry in plan.entries)
    headline.unknown = sum(entry.standing is Standing.UNKNOWN for entry in plan.entries)
    headline.pending = sum(e.standing in (Standing.MISSING, Standing.CHANGED) and not e.is_drift for e in plan.entries)


def _access_items(plan: AccessPlan) -> list[AccessItem]:
    own = [
        AccessItem(
            **entry.item._asdict(),
            in_effect=str(entry.actual) if entry.actual else None,
            change=in_words(entry) if entry.action is not Action.NONE else None,
            is_destructive=entry.is_destructive,
            is_unknown=entry.standing is Standing.UNKNOWN,
        )
        for entry in plan.entries
        if entry.item.kind != FUNCTION or entry.action is not Action.NONE
    ]
    inherited = plan.inherited.items()
    return own + [AccessItem(**item._asdict(), in_effect=str(each), is_inherited=True) for item, each in inherited]


def publish_failure(
    context: Context, step: str, stem: str, table: str, error: ContractForgeError, contacts: Contacts | None = None
) -> StepResult:
    """Publish a failure that came before the step began, and so has no result and no row in the control tables."""
    result = StepResult(step=step, status="FAILED", bundle=stem, target_table=table, run_id="", contract_digest=None)
    result.error_type, result.error_message = type(error).__name__, str(error)
    publish(context, result, contacts or Contacts())
    return result


def _log(report: Report) -> None:
    result = report.result
    for warning in result["warnings"]:
        log.warning("%s", warning)
    lines = [
        f"{result['step']} {result['target_table']}: {result['status']}. {result['error_message'] or report.summary}"
    ]
    rules = report.records.get("quality", ())
    lines += [f"  rule {as_line(rule)}" for rule in rules if result.get("dry_run")]
    if result["error_message"]:
        lines += [data_written(result).text] if result["step"] in ("validate", "ingest") else []
        lines += [how_to_accept(report.accepting_conf)] if report.accepting_conf else []
        log.error("%s", "\n".join([*lines, str(report.contacts)]).strip())
        return
    rejecting = (rule for rule in rules if rule["status"] == "FAILED" and not result.get("dry_run"))
    lines += [f"  quarantined by {rule['rule_name']}: {rule['message']}" for rule in rejecting]
    changes = report.records.get("schema_changes", ())
    for change in changes:
        name = " -> ".join(filter(None, [change.get("previous_name"), change["column_name"]]))
        lines.append(f"  {change['change_type']}: {name} {change['source_type'] or change['target_type']}")
    lines += [f"  reloaded: {path}" for path in json.loads(result.get("reloaded_files_json") or "[]")]
    for each in json.loads(result.get("slices_json") or "[]"):
        values = ", ".join(f"{name} {value}" for name, value in each["slice"].items())
        lines += [f"  {values}: {each['rows_before']:,} rows, then {each['rows_after']:,}"] * bool(each["rows_before"])
    if result.get("watermark_current") != result.get("watermark_previous"):
        lines.append(f"  watermark: {result['watermark_current']}")
    log.info("%s", "\n".join(lines))
