"""`build_dags`: a project's DAGs."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import pendulum
from airflow.sdk import DAG, Asset, Param, TaskGroup

from contractforge.contracts.documents import read_document
from contractforge.contracts.graph import Graph, build_graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.project import Project, find_root, project_file_in
from contractforge.errors import ContractForgeError, UsageError
from contractforge.markdown import code_block
from contractforge_provider.alerts import Notifier
from contractforge_provider.approval import ApprovalPolicy
from contractforge_provider.assets import table_asset
from contractforge_provider.factory.access_dag import access_dag
from contractforge_provider.factory.docs import dag_doc
from contractforge_provider.factory.freshness_dag import freshness_dag, watched
from contractforge_provider.factory.groups import (
    ExternalTasks,
    Steps,
    TaskOptions,
    add_groups,
    add_steps,
    link_external,
)
from contractforge_provider.factory.selection import Selectors, selected
from contractforge_provider.factory.trigger_form import bundles_param, refresh_params
from contractforge_provider.hooks.contractforge import ACCESS_CONN_ID, DEFAULT_CONN_ID
from contractforge_provider.naming import as_id, lifecycle_dag_id
from contractforge_provider.operators.invalid_project import InvalidProjectOperator
from contractforge_provider.operators.lifecycle import BUNDLES_PARAM
from contractforge_provider.reports import TAG


def build_dags(
    path: str | Path,
    *,
    env: str | None = None,
    select: Selectors = (),
    exclude: Selectors = (),
    split: Literal["project", "bundle"] = "project",
    dag_id: str | None = None,
    conn_id: str = DEFAULT_CONN_ID,
    parameters: Mapping[str, object] | None = None,
    default_args: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Mapping[str, Any]] | None = None,
    dag_args: Mapping[str, Any] | None = None,
    external_tasks: ExternalTasks | None = None,
    access_conn_id: str = ACCESS_CONN_ID,
    approval: ApprovalPolicy | None = None,
    notifier: Notifier | None = None,
    freshness_schedule: str | None = "*/15 * * * *",
) -> list[DAG]:
    """Build and register the DAGs of the contracts in a folder. A fault in the contracts becomes a failing task.

    :param path: the folder. A relative path starts at the calling file's folder.
    :param env: a key of the project's environments, or the path of an environment file.
    :param select: the bundles to include, as `folder:silver`, `layer:gold`, `tag:finance` or `bundle:s_customers`.
    :param exclude: the bundles to leave out, in the same forms.
    :param split: `bundle` gives each bundle a DAG of its own, linked to the others by Assets.
    :param dag_id: in place of `contractforge_<project>`, for building several DAGs from one project.
    :param conn_id: the `contractforge` connection of the lifecycle.
    :param parameters: values for `{{ parameter:name }}` placeholders (templated).
    :param default_args: for every task: retries, pool, queue, callbacks and so on.
    :param task_args: by step, arguments for that step's tasks alone, such as `{"ingest": {"pool": "loads"}}`.
    :param dag_args: for `DAG`. They win over `project.yaml`.
    :param external_tasks: for each `depends_on` name that is no step, a function that makes your own task.
    :param access_conn_id: the `contractforge` connection that applies access.
    :param approval: who approves a change of access. By default anyone who may answer a required action.
    :param notifier: an Airflow notifier, or a function of the context, for the alerts that the contracts ask for.
    :param freshness_schedule: how often to look for tables past their SLA. None builds no freshness DAG.
    """
    caller = inspect.currentframe()
    beside_caller = Path(caller.f_back.f_code.co_filename).parent / path if caller and caller.f_back else Path(path)
    folder = beside_caller if beside_caller.exists() else Path(path)
    arguments = {"default_args": dict(default_args or {}), **(dag_args or {})}
    try:
        if split not in ("project", "bundle"):
            raise UsageError(f"split is 'project' or 'bundle', not '{split}'")
        options = TaskOptions(env, conn_id, parameters or {}, task_args or {}, notifier)
        loader = Loader(folder, env)
        graph = selected(build_graph(loader), loader.project.root, select, exclude)
    except ContractForgeError as error:
        return [_invalid_project_dag(dag_id or _guessed_dag_id(folder), str(error), arguments)]
    dag_id = dag_id or lifecycle_dag_id(loader.project.name)
    stems, access_id, freshness_id = watched(graph), f"{dag_id}_access_apply", f"{dag_id}_freshness"
    options = replace(options, access_dag_id=access_id, freshness_dag_id=freshness_id)
    factory = _Factory(dag_id, loader.project, graph, options, arguments, external_tasks or {})
    dags = factory.one_for_each_bundle() if split == "bundle" else [factory.one_for_all()]
    policy = approval or ApprovalPolicy()
    dags.append(access_dag(access_id, loader.path, graph, env, access_conn_id, policy, default_args or {}))
    if stems and freshness_schedule:
        dags.append(freshness_dag(freshness_id, loader.path, stems, freshness_schedule, options, default_args or {}))
    return dags


def _guessed_dag_id(folder: Path) -> str:
    root = find_root(folder.absolute()) or folder.absolute()
    name = root.name
    with suppress(ContractForgeError):
        if file := project_file_in(root):
            name = str(read_document(file, file.name).get("name") or name)
    return lifecycle_dag_id(name)


def _invalid_project_dag(dag_id: str, message: str, arguments: Mapping[str, Any]) -> DAG:
    doc = f"**This project can't be loaded.**\n\n{code_block(message)}"
    with DAG(dag_id, doc_md=doc, tags={TAG, "invalid"}, default_args=arguments["default_args"]) as dag:
        InvalidProjectOperator(task_id="validate", message=message, doc_md=doc)
    return dag


@dataclass(frozen=True)
class _Factory:
    dag_id: str
    project: Project
    graph: Graph
    options: TaskOptions
    arguments: Mapping[str, Any]
    external_tasks: ExternalTasks

    def _dag(self, dag_id: str, params: Mapping[str, Param], assets: list[Asset]) -> DAG:
        schedule = self.project.settings.schedule
        arguments: dict[str, Any] = {
            "schedule": schedule.cron if schedule.enabled else None,
            "start_date": pendulum.datetime(2020, 1, 1, tz=schedule.timezone),
            "catchup": False,
            "max_active_runs": schedule.max_concurrent_runs or 1,
            "description": self.project.settings.description,
            **self.arguments,
            "params": {**params, **refresh_params(), **self.arguments.get("params", {})},
            "tags": {TAG, *(tag[:100] for tag in schedule.tags), *self.arguments.get("tags", ())},
        }
        arguments["schedule"] = assets or arguments["schedule"]
        return DAG(dag_id, **arguments)

    def _finish(self, dag: DAG, bundles: Mapping[str, Steps]) -> None:
        warnings = [*map(str, self.graph.warnings), *link_external(self.graph, bundles, self.external_tasks)]
        docs = {stem: steps["validate"].doc_md or "" for stem, steps in bundles.items()}
        entries = {stem: self.graph.entries[stem] for stem in bundles}
        dag.doc_md = dag.doc_md or dag_doc(self.project.settings.description, entries, docs, warnings)

    def one_for_all(self) -> DAG:
        with self._dag(
            self.dag_id, {BUNDLES_PARAM: bundles_param(self.graph, "Only these bundles and their dependants.")}, []
        ) as dag:
            self._finish(dag, add_groups(self.graph, dag, None, replace(self.options, selectable=True)))
        return dag

    def one_for_each_bundle(self) -> list[DAG]:
        entries = self.graph.entries
        writers = Counter(entry.target for entry in entries.values())
        # Where a table has several writers, or is unknown, its Asset can't say which bundle has finished.
        finished = {
            stem: table_asset(entry.target)
            if entry.target and writers[entry.target] == 1
            else Asset(f"{self.dag_id}_{as_id(stem)}")
            for stem, entry in entries.items()
        }
        dags = []
        for stem, entry in entries.items():
            shared = [table_asset(entry.target)] if entry.target and writers[entry.target] > 1 else []
            with self._dag(
                f"{self.dag_id}_{as_id(stem)}", {}, [finished[up] for up in sorted(self.graph.upstream[stem])]
            ) as dag:
                group = TaskGroup(group_id=as_id(stem), tooltip=str(entry.target or ""))
                self._finish(
                    dag, {stem: add_steps(entry, group, self.options, {"annotate": [finished[stem], *shared]})}
                )
            dags.append(dag)
        return dags
