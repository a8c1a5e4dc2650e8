"""Calling the user's notifier with what the person on call needs: the cause, the contacts and a link."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urljoin

from airflow.sdk import BaseNotifier, BaseOperator, Context
from airflow.sdk.bases.xcom import BaseXCom

from contractforge.contracts.loading import Entry
from contractforge.contracts.operations import Operations
from contractforge.results import StepResult
from contractforge_provider import addresses
from contractforge_provider.failures import NOT_KNOWN, NOT_STARTED, data_written, how_to_accept
from contractforge_provider.load_notes import acceptance_in
from contractforge_provider.reports import HEADLINE, Contacts, key_of

_ALERTED_KEY = "contractforge_alerted"
Notifier = Callable[[Context], object]
"""An Airflow notifier, or any function of the task's context."""


class Alert(Contacts):
    """`contract_alert` in a notifier's context. Its `str` is the whole message."""

    kind: Literal["failure", "quality", "freshness"]
    table: str
    bundle: str
    title: str
    message: str
    url: str

    def __str__(self) -> str:
        contacts = Contacts.model_validate(vars(self))
        return "\n".join(filter(None, [self.title, self.message, str(contacts), self.url]))


def notify(notifier: Notifier, context: Context, alert: Alert) -> None:
    if isinstance(notifier, BaseNotifier):
        # A notifier renders its templates in place. A second call would send the first text, and render it again.
        notifier = copy(notifier)
        for name in notifier.template_fields:
            setattr(notifier, name, deepcopy(getattr(notifier, name)))
    extended: Any = {**context, "contract_alert": alert}
    notifier(extended)


def absolute(address: str) -> str:
    return urljoin(addresses.base_url(), address)


@dataclass(frozen=True)
class Alerter:
    """A callback of a bundle's tasks. It works without a result, since Airflow also calls it for a lost worker."""

    notifier: Notifier
    stem: str
    table: str
    contacts: Contacts
    operations: Operations

    @classmethod
    def of(cls, notifier: Notifier, entry: Entry) -> Alerter:
        """An invalid contract's alert settings are unknown, so its failures always alert."""
        bundle = entry.bundle
        operations = (bundle.operations or Operations()) if bundle else Operations(alert_on_failure=True)
        return cls(notifier, entry.stem, str(entry.target or entry.stem), Contacts.of(entry.facts), operations)

    def attach_to(self, task: BaseOperator) -> None:
        for name, callback in {"on_failure_callback": self._failed, "on_success_callback": self._passed}.items():
            setattr(task, name, [*(getattr(task, name) or ()), callback])
        dag = task.dag
        callbacks = dag.on_failure_callback if isinstance(dag.on_failure_callback, list) else [dag.on_failure_callback]
        if _alert_for_killed_tasks not in callbacks:
            dag.on_failure_callback = [*filter(None, callbacks), _alert_for_killed_tasks]
            dag.has_on_failure_callback = True

    def _failed(self, context: Context) -> None:
        self.report_failure(context, context["task"], _result(context))
        # Only the task's own process has the exception, and may write XComs.
        if context.get("exception") and context["ti"].map_index in (None, -1):
            task = context["ti"]
            BaseXCom.set(_ALERTED_KEY, True, dag_id=task.dag_id, task_id=task.task_id, run_id=task.run_id)

    def report_failure(self, context: Context, task: Any, result: StepResult | None) -> None:
        step = getattr(task, "step", "")
        is_quality = result is not None and result.error_type == "QualityError"
        if not (self.operations.alert_on_failure or (is_quality and self.operations.alert_on_quality_fail)):
            return
        cause = result.error_message if result else None
        lines = [cause or "The task ended without a result; see its log."]
        if step in ("validate", "ingest"):
            lines.append((data_written(result) if result else NOT_KNOWN if step == "ingest" else NOT_STARTED).text)
        if is_quality and (conf := getattr(getattr(context["ti"], "task", task), "accepting_conf", None)):
            lines.append(how_to_accept(conf))
        self._send(context, "quality" if is_quality else "failure", f"{step} failed", lines, task.task_id)

    def _passed(self, context: Context) -> None:
        result = _result(context)
        if not (self.operations.alert_on_quality_fail and result and result.status == "SUCCESS"):
            return
        count = result.get("rows_quarantined")
        quarantined = f"{count:,} of {result['rows_read']:,} rows quarantined" if count else ""
        if title := "; ".join(filter(None, [quarantined, acceptance_in(result)])):
            broken = (rule for rule in result.records.get("quality", ()) if rule["status"] in ("FAILED", "ACCEPTED"))
            lines = [f"{rule['rule_name']}: {rule['message']}" for rule in broken]
            self._send(context, "quality", title, lines, context["ti"].task_id)

    def _send(
        self, context: Context, kind: Literal["failure", "quality"], title: str, lines: list[str], task_id: str
    ) -> None:
        task = context["ti"]
        alert = Alert(
            **vars(self.contacts),
            kind=kind,
            table=self.table,
            bundle=self.stem,
            title=f"{self.table}: {title}",
            message="\n".join(lines),
            url=absolute(addresses.of_evidence(task.dag_id, task.run_id, task_id, task.map_index)),
        )
        notify(self.notifier, context, alert)


def _alert_for_killed_tasks(context: Context) -> None:
    """A callback of the DAG. Airflow runs no callback of a task whose process was killed, as for lack of memory."""
    dag, run_id = context["dag"], context["run_id"]
    states = context["ti"].get_task_states(dag.dag_id, run_ids=[run_id]).get(run_id, {})
    for task in (task for task in dag.tasks if states.get(task.task_id) == "failed"):
        callbacks: Any = task.on_failure_callback or ()
        owners = (getattr(callback, "__self__", None) for callback in callbacks)
        for alerter in (owner for owner in owners if isinstance(owner, Alerter)):
            keys = (key_of(HEADLINE, alerter.stem), _ALERTED_KEY)
            if not any(BaseXCom.get_one(key=k, dag_id=dag.dag_id, task_id=task.task_id, run_id=run_id) for k in keys):
                alerter.report_failure(context, task, None)


def _result(context: Context) -> StepResult | None:
    return getattr(context["ti"].task, "step_result", None)
