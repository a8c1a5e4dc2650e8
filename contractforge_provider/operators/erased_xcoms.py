"""Taking a table's values out of the XComs of its tasks: samples of its quarantine, example rows and slices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import datetime
from typing import Any, NamedTuple

from airflow.sdk import BaseXCom, Context, conf
from airflow.sdk.exceptions import AirflowRuntimeError

from contractforge.contracts.bundle import Bundle
from contractforge.erasure.messages import cleaned
from contractforge.erasure.request import Request, Unreached
from contractforge.erasure.targets import subjects_of
from contractforge.erasure.task_results import XCOMS, may_hold_values, steps_with_values
from contractforge.errors import TransientError
from contractforge.ledger.erasures import Progress
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import StepRow
from contractforge.plurals import counted
from contractforge.results import ErasureResult, StepResult
from contractforge.workspace import Workspace
from contractforge_provider.operators.reporting import map_index_of
from contractforge_provider.reports import HEADLINE, REPORT, Headline, Report, key_of

_RUNS_AT_ONCE = 50
"""The most run ids in one request, since they all go into its URL."""
_SENT_MESSAGES = Unreached(
    "Alerts and OpenLineage events", "those that were sent keep the example rows in their messages"
)
_NO_PURGE = Unreached(
    "The XCom backend's own store", "the backend has no `purge`, so it keeps tasks' earlier results, with example rows"
)


class Instance(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int


def _backend() -> type[BaseXCom]:
    backend: type[BaseXCom] | None = conf.getimport("core", "xcom_backend")
    return backend or BaseXCom


def beyond_reach() -> list[Unreached]:
    """What cleaning the XComs can't reach. A custom backend's external store is cleaned only if it has `purge`."""
    own = {name for kind in _backend().__mro__ if kind is not BaseXCom for name in vars(kind)}
    return (
        [_SENT_MESSAGES, _NO_PURGE] if "serialize_value" in own and not own & {"purge", "delete"} else [_SENT_MESSAGES]
    )


def _identifying(bundle: Bundle, ledger: Ledger) -> set[str]:
    subjects = subjects_of([bundle], list(bundle.ingestion.subject_columns), ledger)
    return {name for subject in subjects for name in subject.names}


def _clean_reports(task: Instance, stem: str, identifying: Set[str]) -> bool:
    """Remove row values from the task's report and headline. Returns whether either had any."""
    changed = False
    for key, kind in ((key_of(REPORT, stem), Report), (key_of(HEADLINE, stem), Headline)):
        if stored := kind.parsed(BaseXCom.get_one(key=key, **task._asdict())):
            new = cleaned(old := stored.model_dump(mode="json"), identifying)
            new.get("records", {}).pop("sample", None)
            if new != old:
                BaseXCom.set(key, kind.model_validate(new).dumped(), **task._asdict())
                changed = True
    return changed


def _clean_return_value(task: Instance, identifying: Set[str]) -> bool:
    backend, key = _backend(), BaseXCom.XCOM_RETURN_KEY
    if (new := cleaned(old := backend.get_one(key=key, **task._asdict()), identifying)) == old:
        return False
    backend.delete(key=key, **task._asdict())  # setting alone would leave the old value in the backend's store
    backend.set(key, new, **task._asdict())
    return True


def _instances(context: Context, steps: Iterable[StepRow]) -> Iterator[tuple[Instance, str]]:
    """The steps' task instances that Airflow still has, each with its stem. A step's row records no map index."""
    stems: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for row in steps:
        stems[str(row.dag_id), str(row.task_id)][str(row.dag_run_id)].add(str(row.bundle))
    for (dag_id, task_id), by_run in stems.items():
        runs = sorted(by_run)
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            some = runs[start : start + _RUNS_AT_ONCE]
            for run_id, names in context["ti"].get_task_states(dag_id, task_ids=[task_id], run_ids=some).items():
                for name in names:
                    index = -1 if name == task_id else int(name.rpartition("_")[2])
                    yield from ((Instance(dag_id, run_id, task_id, index), stem) for stem in by_run[run_id])


def _has_reported_another_bundle(task: Instance, stem: str) -> bool:
    return task.map_index >= 0 and BaseXCom.get_one(key=key_of(HEADLINE, stem), **task._asdict()) is None


def clean_earlier_tasks(context: Context, request: Request, workspace: Workspace, result: ErasureResult) -> None:
    changed, unread = set[Instance](), set[Instance]()
    try:
        for bundle in (*request.bundles, *request.quoting):
            identifying = _identifying(bundle, ledger := workspace.ledger(bundle.evidence_home))
            for task, stem in _instances(context, steps_with_values(ledger, str(bundle.target), identifying)):
                if _has_reported_another_bundle(task, stem):
                    continue
                if _clean_reports(task, stem, identifying):
                    changed.add(task)
                try:
                    if _clean_return_value(task, identifying):
                        changed.add(task)
                except AirflowRuntimeError:
                    raise
                except Exception:  # the user's own backend, whose message may quote the value
                    unread.add(task)
    except AirflowRuntimeError as error:
        raise TransientError(f"Airflow's API server did not let this task clean earlier XComs: {error}") from None
    result.records["cleaned_tasks"] = [{"count": len(changed)}]
    if unread:
        result.unreached.append(Unreached(XCOMS, _why_unread(sorted(unread))))


def _why_unread(tasks: Sequence[Instance]) -> str:
    example = f"{tasks[0].task_id} in run {tasks[0].run_id} of {tasks[0].dag_id}"
    return (
        f"the XCom backend failed on the return value of {counted(len(tasks), 'task')}, the first being {example}. "
        "Mend it or delete those XComs, and run this DAG with the action verify"
    )


def clean_own_task(
    context: Context, bundle: Bundle, workspace: Workspace, result: StepResult, began: datetime
) -> dict[str, Any]:
    """Clean this task's own XComs if an erasure ran during the step. Returns the result for the task to return."""
    plain, ledger = result.as_json(), workspace.ledger(bundle.evidence_home)
    if not may_hold_values(plain, identifying := _identifying(bundle, ledger)):
        return plain
    register = ledger.erasures()
    newest = max((row.recorded_at_utc for row in register.rows if row.target_table == str(bundle.target)), default=None)
    is_under_way = any(register.status_of(row.erasure_id) == Progress.RECORDED for row in register.unfinished)
    if not (is_under_way or (newest and newest >= began)):
        return plain
    own = context["ti"]
    _clean_reports(
        task := Instance(own.dag_id, own.run_id, own.task_id, map_index_of(context)), bundle.stem, identifying
    )
    _clean_return_value(task, identifying)  # a failed step has already pushed its return value
    clean: dict[str, Any] = cleaned(plain, identifying)
    return clean
