"""The outcome of each bundle in one DAG run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from contractforge.state.attempts import TONES, Attempt, Label, Outcome, label_of_run
from contractforge_provider.calendars import CALENDAR, Calendar
from contractforge_provider.failures import NOT_KNOWN, NOT_STARTED, Written, advice_for, data_written
from contractforge_provider.reports import REPORT, Contacts, Headline, Report, key_of
from contractforge_provider.ui.attempts import attempt_of
from contractforge_provider.ui.database import Contract, Database, Instance, Try
from contractforge_provider.ui.windows_panel import Backfill, backfill_of

_LIFECYCLE = {
    "ContractValidateOperator": "validate",
    "ContractIngestOperator": "ingest",
    "AnnotationsOperator": "annotate",
    "AccessValidateOperator": "validate_access",
}
_ACCESS = {
    "AccessPlanOperator": "plan",
    "AccessApprovalOperator": "approve",
    "AccessApplyOperator": "apply",
    "AccessVerifyOperator": "verify",
}
_STEPS = _LIFECYCLE | _ACCESS | {"FreshnessOperator": "freshness", "InvalidProjectOperator": "validate"}
_ACCESS_STEP_BY_RESULT = {f"{name}_access": name for name in _ACCESS.values()}


@dataclass
class Step:
    name: str
    task: Instance
    headline: Headline | None = None
    report: Report | None = None

    @cached_property
    def attempt(self) -> Attempt:
        return attempt_of(self.name, self.task, self.headline)

    @property
    def result(self) -> Mapping[str, Any]:
        return self.report.result if self.report else {}

    @property
    def advice(self) -> str:
        return advice_for(self.name, self.result)


@dataclass
class Work:
    """One bundle's steps."""

    stem: str
    contract: Contract | None = None
    steps: list[Step] = field(default_factory=list)
    blockers: Sequence[Work] = ()
    """If this bundle is held up, the upstream bundles whose failure is the cause."""
    backfill: Backfill | None = None

    def has_task(self, task_id: str, map_index: int) -> bool:
        return any((step.task.task_id, step.task.map_index) == (task_id, map_index) for step in self.steps)

    def step(self, name: str) -> Step | None:
        return next((step for step in self.steps if step.name == name), None)

    @cached_property
    def label(self) -> Label:
        label = label_of_run([step.attempt for step in self.steps])
        is_untouched = (plan := self.step("plan")) and plan.headline and not _plans_a_change(plan.headline)
        return Label("No change") if is_untouched and label.tone in ("good", "busy") else label

    @property
    def reports(self) -> list[Report]:
        return [step.report for step in self.steps if step.report]

    @property
    def table(self) -> str:
        named = (report.result["target_table"] for report in self.reports if report.result.get("target_table"))
        return next(named, self.contract.card.table if self.contract else self.stem)

    @property
    def contacts(self) -> Contacts:
        """The contract's current contacts, rather than those at the time of the run, if it has any."""
        known = [*([self.contract.card.contacts] if self.contract else []), *(each.contacts for each in self.reports)]
        return next((each for each in known if str(each)), Contacts())

    @property
    def failure(self) -> Step | None:
        return next((step for step in self.steps if step.attempt.outcome in (Outcome.FAILED, Outcome.RETRYING)), None)

    @property
    def load(self) -> Mapping[str, Any]:
        """The result of the try that did the work."""
        step = self.step("ingest")
        return next(iter(self.records("earlier")[0]), step.result if step else {})

    @property
    def written(self) -> Written | None:
        if (load := self.step("ingest")) is None:
            return None
        if load.report:
            return data_written(self.load)
        if self.backfill and (done := self.backfill.progress.done - self.backfill.progress.failed):
            return Written(
                "Yes, in part", f"At least {done:,} of its windows are done. Another try goes on from there."
            )
        return NOT_STARTED if load.task.state in (None, "upstream_failed", "skipped") else NOT_KNOWN

    def records(self, kind: str) -> tuple[list[dict[str, Any]], int]:
        """The records of the last step that has any, and the number left out. Skips verify, which repeats apply."""
        reports = (step.report for step in reversed(self.steps) if step.report and step.name != "verify")
        found = next((report for report in reports if report.records.get(kind)), None)
        return (found.records[kind], found.left_out.get(kind, 0)) if found else ([], 0)

    @property
    def decision(self) -> dict[str, str]:
        names = ("requested_by", "approved_by", "rejected_by", "reason")
        return {name: value for step in self.steps for name in names if (value := step.result.get(name))}


def _plans_a_change(plan: Headline) -> bool:
    changes = plan.pending + plan.drifted if plan.changes is None else plan.changes
    return plan.status == "FAILED" or (plan.access_mode == "apply" and changes > 0)


def work_in(database: Database, dag_id: str, run_id: str) -> list[Work]:
    """Each bundle's steps in the run, problems first. They have headlines; `with_reports` adds the reports."""
    tries: dict[tuple[str, int], list[Try]] = defaultdict(list)
    for each in database.tries_in([(dag_id, run_id)]):
        tries[each.task.task_id, each.task.map_index].append(each)
    found = []
    for contract in database.contracts(dag_id):
        own = {name: tries.pop((task, -1))[0] for name, task in contract.card.tasks.items() if (task, -1) in tries}
        steps = [Step(name, each.task, each.headline) for name, each in own.items()]
        found += [Work(contract.card.stem, contract, steps)] if steps else []
    by_stem = {work.stem: work for work in found}
    for work in (work for work in found if work.label.has(Outcome.HELD_UP)):
        stems = failed_upstream(work.stem, lambda stem: _card_and_label(by_stem.get(stem)))
        work.blockers = [by_stem[stem] for stem in stems]
    if others := works_without_a_card([each for listed in tries.values() for each in listed]):
        cards = {
            c.card.stem: c for c in database.contracts() if dag_id in (c.card.access_dag_id, c.card.freshness_dag_id)
        }
        failed = [work for work in others if work.failure]
        for work in others:
            work.contract, work.blockers = cards.get(work.stem), failed if work.label.has(Outcome.HELD_UP) else ()
    return sorted([*found, *others], key=_urgency)


def _card_and_label(work: Work | None) -> tuple[Sequence[str], Label] | None:
    return (work.contract.card.waits_for, work.label) if work and work.contract else None


def failed_upstream(stem: str, look_up: Callable[[str], tuple[Sequence[str], Label] | None]) -> list[str]:
    """The failed bundles upstream that hold this one up.

    `look_up` gives a bundle's direct upstream stems and its label.
    """
    waiting, failed = [stem], []
    for each in waiting:
        waits_for, label = look_up(each) or ((), Label(""))
        if each == stem or label.has(Outcome.HELD_UP):
            waiting += [above for above in waits_for if above not in waiting]
        elif label.tone == "bad":
            failed.append(each)
    return failed


def _urgency(work: Work) -> tuple[bool, int, bool, str]:
    has_rejected_rows = any(step.headline and step.headline.rows_quarantined for step in work.steps)
    return work.label.text == "No change", TONES.index(work.label.tone), not has_rejected_rows, work.stem


def works_without_a_card(tries: Iterable[Try]) -> list[Work]:
    """One run's work without a card: in the access or freshness DAG, in standalone operators, or of removed bundles."""
    found: dict[tuple[str, int, str], Work] = {}
    tasks: dict[Instance, None] = {}
    for task, stem, headline in sorted(tries, key=lambda each: each.task.task_id):
        tasks[task] = None
        if stem and headline:
            name = _STEPS.get(task.operator or "") or _ACCESS_STEP_BY_RESULT.get(headline.step, headline.step)
            work = found.setdefault((stem, task.map_index, ""), Work(stem))
            if work.step(name):  # two tasks that load one bundle each have a result of their own
                work = found.setdefault((stem, task.map_index, task.task_id), Work(stem))
            work.steps.append(Step(name, task, headline))
    shown = {step.task for work in found.values() for step in work.steps}
    access, order = [task for task in tasks if task.operator in _ACCESS], list(_STEPS.values())
    for work in found.values():
        _complete_access_steps(work, access)
        work.steps.sort(key=lambda each: order.index(each.name) if each.name in order else len(order))
    shown |= {step.task for work in found.values() for step in work.steps}
    silent = [task for task in tasks if task.operator in _STEPS and task.state == "failed" and task not in shown]
    return [*found.values(), *(Work(t.task_id, None, [Step(_STEPS[t.operator or ""], t)]) for t in silent)]


def _complete_access_steps(work: Work, tasks: Sequence[Instance]) -> None:
    """Add the tasks that have left no headline. Only a table that the plan changes takes part in the approval."""
    if (plan := work.step("plan")) is None or plan.headline is None:
        return
    if _plans_a_change(plan.headline):
        group = plan.task.task_id.rpartition(".")[0]
        beside = (task for task in tasks if task.task_id.rpartition(".")[0] == group)
        work.steps += [Step(_ACCESS[t.operator or ""], t) for t in beside if not work.has_task(t.task_id, t.map_index)]
    else:
        work.steps = [step for step in work.steps if step.name != "approve"]


def with_reports(database: Database, works: Sequence[Work]) -> None:
    """Fill in the reports, which are too large to read for every bundle of a run."""
    if works:
        dag_id, run_id = works[0].steps[0].task[:2]
        found = database.of_run(Report, dag_id, run_id, [key_of(REPORT, work.stem) for work in works])
        reports = {(each.slot.task_id, each.map_index, each.value.stem): each.value for each in found}
        for work in works:
            for step in work.steps:
                step.report = reports.get((step.task.task_id, step.task.map_index, work.stem))
        unfinished = [(work, load.task) for work in works if (load := work.step("ingest")) and not load.report]
        keys = [key_of(CALENDAR, work.stem) for work, _ in unfinished]
        calendars = {(c.slot.task_id, c.map_index): c.value for c in database.of_run(Calendar, dag_id, run_id, keys)}
        for work, task in unfinished:
            work.backfill = backfill_of(task, calendars.get((task.task_id, task.map_index)))
