"""Erasures, as reported by the runs of an erasure DAG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from contractforge.erasure.text import headline
from contractforge.state.attempts import Label, Outcome, label_of_run
from contractforge_provider.reports import ERASURE, REPORT, Report, key_of
from contractforge_provider.ui.database import Contract, Database, Slot, Try
from contractforge_provider.ui.run_evidence import Step, Work

_STEPS = {"ErasurePlanOperator": "plan", "ErasureApprovalOperator": "approve", "EraseOperator": "erase"}
_DONE = {"erase": "Erased", "lift": "Lifted", "verify": "Verified"}
_RECENT = 20


@dataclass
class Erasure:
    """One run of the DAG."""

    work: Work
    is_verified_later: bool = False

    @property
    def results(self) -> list[Mapping[str, Any]]:
        """The steps' results. A cleared task still has its last try's report, which is left out."""
        return [step.result for step in self.work.steps if step.report and step.attempt.summary]

    def fact(self, name: str) -> Any:
        """A field's value, from the last step whose result has it."""
        return next((result[name] for result in reversed(self.results) if result.get(name)), None)

    @property
    def title(self) -> str:
        action, people = self.fact("action"), self.fact("people")
        return headline(action, people or {}) if people or action == "verify" else "An erasure"

    @property
    def has_begun(self) -> bool:
        step = self.work.step("erase")
        return bool(step and step.task.start_date and step.task.state not in ("skipped", "upstream_failed"))

    @property
    def is_carried_out(self) -> bool:
        """Whether the erase step has reported on the tables. Otherwise their figures come from the plan."""
        return any(result["step"] == "erase" and result.get("tables") for result in self.results)

    @property
    def tables(self) -> list[Mapping[str, Any]]:
        """The tables to show. A control table is listed only if it keeps the erasure from finishing."""
        listed = self.fact("tables") or ()
        return [e for e in listed if e["columns"] or e["error"] or e["waits_for"] or e["found_afterwards"]]

    def of_table(self, name: str) -> Mapping[str, Any] | None:
        return next((each for each in self.tables if each["table"] == name), None)

    def why_not_reached(self, table: str) -> str | None:
        return next((each["why"] for each in self.fact("unreached") or () if each["what"] == table), None)

    @property
    def at(self) -> datetime:
        return max((report.at for report in self.work.reports), default=self.work.steps[0].task.at)

    @property
    def label(self) -> Label:
        attempts = [step.attempt for step in self.work.steps]
        if (last := attempts[-1]).step == "erase" and last.outcome is Outcome.SUCCEEDED:
            return last.label._replace(text=_DONE.get(self.fact("action"), last.outcome.text))
        if last.outcome is Outcome.PENDING and self.is_verified_later:
            return last.label._replace(text="Verified later", tone="good", note="")
        return label_of_run(attempts)


def _erasure(tries: Sequence[Try], reports: Mapping[str, Report]) -> Erasure | None:
    found = {
        _STEPS[name]: Step(_STEPS[name], each.task, each.headline, reports.get(each.task.task_id))
        for each in tries
        if (name := each.task.operator or "") in _STEPS
    }
    return Erasure(Work(ERASURE, None, [found[name] for name in _STEPS.values() if name in found])) if found else None


def erasure_in(database: Database, dag_id: str, run_id: str) -> Erasure | None:
    """The erasure in a DAG run, or None if the DAG is not an erasure DAG."""
    if not (tries := database.tries_in([(dag_id, run_id)], list(_STEPS.values()))):
        return None
    reports = database.of_run(Report, dag_id, run_id, [key_of(REPORT, ERASURE)])
    return _erasure(tries, {each.slot.task_id: each.value for each in reports})


def erasures_of(database: Database, contract: Contract) -> list[Erasure]:
    """The recent erasures that cover this table or list it as unreached, newest first. Dry runs are left out."""
    dag_id, table = contract.card.erasure_dag_id or "", contract.card.table
    runs: dict[str, None] = {}
    for task in ("plan", "erase") if dag_id else ():
        runs |= {
            each.run_id: None for each in database.history(Report, Slot(dag_id, task, key_of(REPORT, ERASURE)), _RECENT)
        }
    found = sorted(filter(None, (erasure_in(database, dag_id, run) for run in runs)), key=lambda e: e.at, reverse=True)
    for index, each in enumerate(found):
        each.is_verified_later = any(later.label.text == _DONE["verify"] for later in found[:index])
    shown = (each for each in found if not each.label.has(Outcome.DRY_RUN))
    return [each for each in shown if each.of_table(table) or each.why_not_reached(table)][:_RECENT]
