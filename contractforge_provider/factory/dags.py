"""`build_dags`: a project's DAGs."""

from __future__ import annotations

import gc
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from airflow.sdk import DAG, get_parsing_context

from contractforge.contracts.documents import read_document
from contractforge.contracts.graph import Graph, build_graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.project import find_root, project_file_in
from contractforge.contracts.selection import Selectors, needs_whole_graph, selected
from contractforge.contracts.subjects import coverage_warnings
from contractforge.errors import ContractForgeError, UsageError
from contractforge.markdown import code_block
from contractforge_provider.alerts import Notifier
from contractforge_provider.approval import ApprovalPolicy
from contractforge_provider.factory.access_dag import access_dag
from contractforge_provider.factory.erasure_dag import erasure_dag, has_subjects
from contractforge_provider.factory.freshness_dag import freshness_dag, watched
from contractforge_provider.factory.groups import ExternalTasks, TaskOptions
from contractforge_provider.factory.lifecycle_dags import LifecycleDags
from contractforge_provider.factory.running_task import discards_result, running_bundle
from contractforge_provider.hooks.contractforge import ACCESS_CONN_ID, DEFAULT_CONN_ID
from contractforge_provider.naming import lifecycle_dag_id
from contractforge_provider.operators.base import as_ids
from contractforge_provider.operators.invalid_project import InvalidProjectOperator
from contractforge_provider.reports import TAG

_NAME = re.compile(r"""^["']?name["']?[ \t]*:[ \t]*["']?([^"'#\r\n]+)""", re.M)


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
    source_connections: str | Iterable[str] = (),
) -> list[DAG]:
    """Build and register the DAGs of the contracts in a folder. A fault in the contracts becomes a failing task.

    :param path: the folder. A relative path starts at the calling file's folder.
    :param env: a key of the project's environments, or the path of an environment file.
    :param select: the bundles to include, as `s_orders`, `+s_orders`, `folder:silver`, `layer:gold` or `tag:finance`.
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
    :param approval: who approves a change of access, or an erasure. By default anyone who may answer.
    :param notifier: an Airflow notifier, or a function of the context, for the alerts that the contracts ask for.
    :param freshness_schedule: how often to look for tables past their SLA. None builds no freshness DAG.
    :param source_connections: the Airflow connections that a source may name as its `conn_id`.
    """
    caller = (frame := inspect.currentframe()) and frame.f_back
    beside_caller = Path(caller.f_code.co_filename).parent / path if caller else Path(path)
    folder = beside_caller if beside_caller.exists() else Path(path)
    arguments = {"default_args": dict(default_args or {}), **(dag_args or {})}
    try:
        if split not in ("project", "bundle"):
            raise UsageError(f"split is 'project' or 'bundle', not '{split}'")
        loader = Loader(folder, env)
        base_id = dag_id or lifecycle_dag_id(loader.project.name)
        access_id, freshness_id = f"{base_id}_access_apply", f"{base_id}_freshness"
        options = TaskOptions(env, conn_id, parameters or {}, task_args or {}, notifier, access_id, freshness_id)
        options = replace(options, source_connections=as_ids(source_connections))
        policy, common, erase_id = approval or ApprovalPolicy(), default_args or {}, f"{base_id}_erase"

        def lifecycle(graph: Graph) -> list[DAG]:
            factory = LifecycleDags(base_id, loader.project, graph, options, arguments, external_tasks or {})
            return factory.one_for_each_bundle() if split == "bundle" else [factory.one_for_all()]

        def chosen(around: str | None = None) -> Graph:
            around = None if needs_whole_graph(select, exclude) else around
            return selected(build_graph(loader, around), loader.project.root, select, exclude)

        def access_and_freshness(graph: Graph) -> list[DAG]:
            dags = [access_dag(access_id, loader.path, graph, env, access_conn_id, policy, common)]
            if (stems := watched(graph)) and freshness_schedule:
                dags.append(freshness_dag(freshness_id, loader.path, stems, freshness_schedule, options, common))
            return dags

        def erasure() -> DAG:
            return erasure_dag(erase_id, loader.path, env, conn_id, policy, common)

        running = get_parsing_context().dag_id
        # Build every task if the DAG file could refer to them: it keeps the result, or passes in a task of its own.
        has_own_task = any(hasattr(each, "set_downstream") for each in (external_tasks or {}).values())
        if running and caller and not has_own_task and discards_result(caller, "build_dags"):
            if stem := running_bundle(loader, base_id):
                return lifecycle(chosen(stem))
            if running in (access_id, freshness_id):
                return access_and_freshness(chosen())
            if running == erase_id and has_subjects(loader):
                return [erasure()]
            if not running.startswith(base_id):
                return []
        with _collection_paused():
            graph = chosen()
            if not has_subjects(loader):
                return [*lifecycle(graph), *access_and_freshness(graph)]
            if split == "bundle" and "erase" in graph.entries:
                raise UsageError(f"the bundle 'erase' and the erasure DAG would both be {erase_id}; rename the bundle")
            options = replace(options, erasure_dag_id=erase_id)
            graph = replace(graph, warnings=graph.warnings + coverage_warnings(loader))
            return [*lifecycle(graph), *access_and_freshness(graph), erasure()]
    except ContractForgeError as error:
        return [_invalid_project_dag(dag_id or _guessed_dag_id(folder), str(error), arguments)]


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Pause the garbage collector. Building DAGs makes little garbage, so collecting it would only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _guessed_dag_id(folder: Path) -> str:
    root = find_root(folder.absolute()) or folder.absolute()
    name = root.name
    with suppress(ContractForgeError, OSError):
        if file := project_file_in(root):
            # The name is also looked for in a file that doesn't parse, so that the DAG keeps its id and its runs.
            name = match[1].strip() if (match := _NAME.search(file.read_text("utf-8-sig", "replace"))) else name
            name = str(read_document(file, file.name).get("name") or name)
    return lifecycle_dag_id(name)


def _invalid_project_dag(dag_id: str, message: str, arguments: Mapping[str, Any]) -> DAG:
    doc = f"**This project can't be loaded.**\n\n{code_block(message)}"
    with DAG(dag_id, doc_md=doc, tags={TAG, "invalid"}, default_args=arguments["default_args"]) as dag:
        InvalidProjectOperator(task_id="validate", message=message, doc_md=doc)
    return dag
