"""The base of the lifecycle's operators, and how any operator opens its project and workspace."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from airflow.sdk import DAG, Asset, BaseOperator, BaseOperatorLink, Context
from airflow.sdk.bases.xcom import BaseXCom
from airflow.sdk.exceptions import AirflowFailException

from contractforge.context import RunContext, Task
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Entry, Loader
from contractforge.contracts.project import Project, stem_of
from contractforge.errors import ConnectionLookupError, ContractForgeError
from contractforge.ledger.rows import now
from contractforge.results import StepResult
from contractforge.unexpected import bugs_as_internal_errors
from contractforge.workspace import Workspace
from contractforge_provider.hooks.contractforge import DEFAULT_CONN_ID, ContractForgeHook
from contractforge_provider.links import EvidenceLink, RunbookLink
from contractforge_provider.operators.accepting import conf_to_accept, with_accepted
from contractforge_provider.operators.error_handling import bugs_are_final, failures_for_airflow
from contractforge_provider.operators.reporting import map_index_of, publish, publish_failure, push
from contractforge_provider.operators.windows import with_windows
from contractforge_provider.reports import Contacts

FULL_REFRESH_PARAM, DISCARD_HISTORY_PARAM = "full_refresh", "discard_history"
_EVENT_FIELDS = ("run_id", "status", "target_table", "contract_digest", "table_version_after", "quality_status")
_OPTIONAL_FIELDS = ("window_start", "window_end", "accepted_rules_json", "accepted_by", "changes_note")


def from_dag_folder(path: str | Path, dag: DAG | None) -> Path:
    """Resolves a relative path against the DAG file's folder if it exists there, else against the working directory."""
    given = Path(path)
    beside = Path(dag.fileloc).parent / given if dag and dag.fileloc else given
    return beside if any(beside.parent.glob(f"{beside.name}*")) else given


def as_ids(ids: str | Iterable[str]) -> tuple[str, ...]:
    return (ids,) if isinstance(ids, str) else tuple(ids)


def open_project(context: Context, path: str, env: str | None, conn_id: str) -> tuple[Loader, Workspace]:
    loader = Loader(from_dag_folder(path, context["task"].get_dag()), env)
    return loader, _workspace_of(context, ContractForgeHook(conn_id), loader.project)


def _workspace_of(context: Context, hook: ContractForgeHook, project: Project) -> Workspace:
    """Fails if a connection that this DAG has used is gone: some secrets backends report an outage as "not found"."""
    workspace = hook.workspace(project.root, project.default_warehouse)
    task, key = context["ti"], f"contractforge_connection:{hook.conn_id}"
    if hook.is_defined:
        push(context, key, True)
        return workspace
    run: dict[str, Any] = {"dag_id": task.dag_id, "run_id": task.run_id, "map_index": map_index_of(context)}
    # A retry clears the task's own XComs, and a first run has no earlier ones, so upstream tasks are asked too.
    for task_id in (task.task_id, *context["task"].upstream_task_ids):
        if BaseXCom.get_one(key=key, task_id=task_id, include_prior_dates=True, **run):
            raise ConnectionLookupError(
                f"Airflow does not find the connection {hook.conn_id}, which this DAG has used before; a secrets "
                f"backend may be down. If {workspace.describe()} is meant, define the connection with no extras"
            )
    return workspace


def task_of(context: Context) -> Task:
    instance = context["ti"]
    return Task(instance.dag_id, instance.run_id, instance.task_id, instance.try_number)


class ContractStepOperator(BaseOperator):
    """One step of a bundle's lifecycle. Its result is returned to XCom.

    :param bundle: the bundle's folder and stem, or one of its files.
    :param env: a key of the project's environments, or the path of an environment file.
    :param conn_id: the `contractforge` connection that chooses the engine and the warehouse.
    :param parameters: values for `{{ parameter:name }}` placeholders (templated). `ds`, `data_interval_start` and
        `data_interval_end` are supplied.
    :param contract_digest: the digest when the DAG was parsed, so that a changed contract is a new DAG version.
    :param source_connections: the Airflow connections that the source may name as its `conn_id`.
    """

    template_fields: Sequence[str] = ("bundle", "env", "parameters", "contract_digest")
    operator_extra_links: Sequence[BaseOperatorLink] = (EvidenceLink(), RunbookLink())
    step: ClassVar[str]
    step_result: StepResult | None = None
    accepting_conf: dict[str, Any] | None = None
    """After rules have stopped the step, the conf of a run that would accept them."""
    _opened: tuple[Bundle, Workspace] | None = None
    _began: datetime | None = None

    def __init__(
        self,
        *,
        bundle: str | Path,
        env: str | None = None,
        conn_id: str = DEFAULT_CONN_ID,
        parameters: Mapping[str, object] | None = None,
        contract_digest: str | None = None,
        source_connections: str | Iterable[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bundle = str(bundle)
        self.env = env
        self.conn_id = conn_id
        self.parameters = dict(parameters or {})
        self.contract_digest = contract_digest
        self.source_connections = as_ids(source_connections)

    def run_step(
        self, bundle: Bundle, workspace: Workspace, run: RunContext, loader: Loader, context: Context
    ) -> StepResult:
        raise NotImplementedError

    def entry(self, loader: Loader) -> Entry:
        return loader.single()

    @bugs_are_final()
    def execute(self, context: Context) -> dict[str, Any]:
        began = self._began or now()
        try:
            result = self._run_and_publish(context)
        except (AirflowFailException, ContractForgeError):
            if self.step_result is not None:
                with suppress(ContractForgeError):  # the first error is the one to report
                    self._returned(context, self.step_result, began)
            raise
        return self._returned(context, result, began)

    def _returned(self, context: Context, result: StepResult, began: datetime) -> dict[str, Any]:
        """The task's return value.

        If an erasure ran during the step, row values are removed from it and from the XComs.
        """
        if not (self._opened and self._opened[0].ingestion.subject_columns and self.step in ("validate", "ingest")):
            return result.as_json()
        from contractforge_provider.operators.erased_xcoms import clean_own_task

        with self._opened[1]:
            return clean_own_task(context, *self._opened, result, began)

    @bugs_are_final()
    def _run_and_publish(self, context: Context) -> StepResult:
        from contractforge.steps.validate import record_invalid

        EvidenceLink().show_own(context, self)
        contacts, bundle, run = Contacts(), None, RunContext()
        with failures_for_airflow(context):
            try:
                with bugs_as_internal_errors():
                    hook = ContractForgeHook(self.conn_id)
                    loader = Loader(from_dag_folder(self.bundle, self.get_dag()), self.env)
                    entry = self.entry(loader)
                    contacts, bundle = Contacts.of(entry.facts), entry.bundle
                    if contacts.runbook_link:
                        RunbookLink().show(context, self, contacts.runbook_link)
                    workspace, run = _workspace_of(context, hook, loader.project), self._run_context(context, hook)
                    if entry.bundle is None:
                        record_invalid(entry, loader.project.environment, workspace, run, self.step)
                    if entry.require().ingestion.execution.windowing:
                        run = with_windows(run, context)
                    if self.step in ("validate", "ingest"):
                        run = with_accepted(run, entry.require(), context)
                    self._opened = entry.require(), workspace
                    self.step_result = self.run_step(entry.require(), workspace, run, loader, context)
            except ContractForgeError as error:
                if error.result:
                    self.accepting_conf = conf_to_accept(bundle, error.result, run)
                    publish(context, error.result, contacts, bundle, accepting_conf=self.accepting_conf)
                else:  # the project or the connection is at fault, so no control table can be reached
                    error.result = publish_failure(context, self.step, stem_of(Path(self.bundle)), "", error, contacts)
                self.step_result = error.result
                raise
        publish(context, self.step_result, contacts, bundle)
        return self.step_result

    def describe_events(self, context: Context, load: Mapping[str, Any]) -> None:
        extra = {key: value for key, value in load.items() if key in _EVENT_FIELDS or key.startswith("rows_")}
        extra |= {key: load[key] for key in _OPTIONAL_FIELDS if load.get(key)}
        for outlet in self.outlets:
            if isinstance(outlet, Asset):
                context["outlet_events"][outlet].extra = extra

    def earlier_result(self, context: Context, step: str) -> Mapping[str, Any]:
        """What an upstream step of the same bundle returned in this run, if there is one."""
        level: list[Any] = list(self.upstream_list)
        while level:
            for task in level:
                if isinstance(task, ContractStepOperator) and task.step == step and task.bundle == self.bundle:
                    index = context["ti"].map_index if task.get_closest_mapped_task_group() else -1
                    found: Mapping[str, Any] = context["ti"].xcom_pull(task_ids=task.task_id, map_indexes=index) or {}
                    return found
            level = list({above.task_id: above for task in level for above in task.upstream_list}.values())
        return {}

    def _run_context(self, context: Context, hook: ContractForgeHook) -> RunContext:
        instance, moment = context["ti"], context.get("logical_date") or context["dag_run"].run_after
        start, end = context.get("data_interval_start") or moment, context.get("data_interval_end") or moment
        supplied = {
            "ds": moment.strftime("%Y-%m-%d"),
            "data_interval_start": start.isoformat(),
            "data_interval_end": end.isoformat(),
        }
        return RunContext(
            run_key=f"{instance.dag_id}/{instance.run_id}/{instance.task_id}/{map_index_of(context)}",
            parameters=supplied | {name: str(value) for name, value in self.parameters.items()},
            secrets=hook.secrets(self.source_connections),
            full_refresh=context["params"].get(FULL_REFRESH_PARAM) is True,
            discard_history=context["params"].get(DISCARD_HISTORY_PARAM) is True,
            task=task_of(context),
            expected_digest=None
            if self.step == "validate"
            else self.earlier_result(context, "validate").get("contract_digest"),
        )
