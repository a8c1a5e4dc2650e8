from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from airflow.sdk import TaskGroup
from airflow.sdk.definitions._internal.contextmanager import DagContext

from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.selection import Selectors, selected
from contractforge.errors import ContractForgeError
from contractforge_provider.alerts import Notifier
from contractforge_provider.factory.groups import (
    ExternalTasks,
    TaskOptions,
    add_groups,
    add_steps,
    link_external,
    take_turns,
)
from contractforge_provider.factory.trigger_form import has_windows, offer_to_accept, window_params
from contractforge_provider.hooks.contractforge import DEFAULT_CONN_ID
from contractforge_provider.naming import as_id
from contractforge_provider.operators.base import as_ids, from_dag_folder
from contractforge_provider.operators.invalid_project import InvalidProjectOperator
from contractforge_provider.reports import TAG


class ContractTaskGroup(TaskGroup):
    """One bundle's four steps, or a folder's bundles in their order, inside a DAG of your own.

    :param path: a bundle or a folder.
    :param group_id: by default the bundle's stem, or the folder's name.

    The other named parameters are those of `build_dags`. The rest go to `TaskGroup`.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        group_id: str | None = None,
        env: str | None = None,
        conn_id: str = DEFAULT_CONN_ID,
        parameters: Mapping[str, object] | None = None,
        task_args: Mapping[str, Mapping[str, Any]] | None = None,
        select: Selectors = (),
        exclude: Selectors = (),
        external_tasks: ExternalTasks | None = None,
        notifier: Notifier | None = None,
        source_connections: str | Iterable[str] = (),
        **kwargs: Any,
    ) -> None:
        try:
            options = TaskOptions(
                env, conn_id, parameters or {}, task_args or {}, notifier, source_connections=as_ids(source_connections)
            )
            loader = Loader(from_dag_folder(path, kwargs.get("dag") or DagContext.get_current()), env)
            graph = selected(build_graph(loader), loader.project.root, select, exclude)
        except ContractForgeError as error:
            super().__init__(group_id=group_id or as_id(Path(path).name.split(".")[0]), **kwargs)
            InvalidProjectOperator(task_id="validate", message=str(error), dag=self.dag, task_group=self)
            self.dag.tags.add(TAG)
            return
        name = next(iter(graph.entries)) if loader.names_one_bundle else loader.path.name
        super().__init__(group_id=group_id or as_id(name), **kwargs)
        self.dag.tags.add(TAG)  # the pages find a DAG by this tag
        if loader.names_one_bundle:
            bundles = {name: add_steps(graph.entries[name], self, options)}
        else:
            bundles = add_groups(graph, self.dag, self, options)
        link_external(graph, bundles, external_tasks or {})
        params = window_params(graph.entries.values())
        self.dag.params.update({name: each for name, each in params.items() if name not in self.dag.params})
        offer_to_accept(self.dag, graph.entries.values())
        if has_windows(graph.entries.values()):
            take_turns(bundles.values())
