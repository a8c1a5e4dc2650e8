"""The scheduled DAGs: one for a project, or one for each bundle."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pendulum
from airflow.sdk import DAG, Asset, Param, TaskGroup

from contractforge.contracts.graph import Graph
from contractforge.contracts.project import Project
from contractforge_provider.assets import table_asset
from contractforge_provider.factory.docs import dag_doc
from contractforge_provider.factory.groups import (
    ExternalTasks,
    Steps,
    TaskOptions,
    add_groups,
    add_steps,
    link_external,
    take_turns,
)
from contractforge_provider.factory.trigger_form import (
    accept_params,
    bundles_param,
    has_windows,
    refresh_params,
    window_params,
)
from contractforge_provider.naming import as_id
from contractforge_provider.operators.lifecycle import BUNDLES_PARAM
from contractforge_provider.reports import TAG


@dataclass(frozen=True)
class LifecycleDags:
    dag_id: str
    project: Project
    graph: Graph
    options: TaskOptions
    arguments: Mapping[str, Any]
    external_tasks: ExternalTasks

    def _dag(self, dag_id: str, assets: list[Asset]) -> DAG:
        schedule = self.project.settings.schedule
        arguments: dict[str, Any] = {
            "schedule": schedule.cron if schedule.enabled else None,
            "start_date": pendulum.datetime(2020, 1, 1, tz=schedule.timezone),
            "catchup": False,
            "max_active_runs": schedule.max_concurrent_runs or 1,
            "description": self.project.settings.description,
            **self.arguments,
            "params": dict(self.arguments.get("params", {})),
            "tags": {TAG, *(tag[:100] for tag in schedule.tags), *self.arguments.get("tags", ())},
        }
        arguments["schedule"] = assets or arguments["schedule"]
        return DAG(dag_id, **arguments)

    def _finish(self, dag: DAG, bundles: Mapping[str, Steps], params: Mapping[str, Param]) -> None:
        warnings = [*map(str, self.graph.warnings), *link_external(self.graph, bundles, self.external_tasks)]
        docs = {stem: steps["validate"].doc_md or "" for stem, steps in bundles.items()}
        entries = {stem: self.graph.entries[stem] for stem in bundles}
        dag.doc_md = dag.doc_md or dag_doc(self.project.settings.description, entries, docs, warnings)
        # Added last, because each new task copies its DAG's params, and the `bundles` param lists every bundle.
        params = {**params, **window_params(entries.values()), **refresh_params(), **accept_params(entries.values())}
        dag.params.update({name: each for name, each in params.items() if name not in dag.params})
        if has_windows(entries.values()):
            take_turns(bundles.values())

    def one_for_all(self) -> DAG:
        chosen = bundles_param(self.graph, "Only these bundles and their dependants.")
        if self.graph.is_partial:  # the parameter was checked against every bundle when the run was triggered
            del chosen.schema["items"]["enum"]
        with self._dag(self.dag_id, []) as dag:
            bundles = add_groups(self.graph, dag, None, replace(self.options, selectable=True))
            self._finish(dag, bundles, {BUNDLES_PARAM: chosen})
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
            awaited = [finished[up] for up in sorted(self.graph.upstream[stem])]
            with self._dag(f"{self.dag_id}_{as_id(stem)}", awaited) as dag:
                group = TaskGroup(group_id=as_id(stem), tooltip=str(entry.target or ""))
                steps = add_steps(entry, group, self.options, {"annotate": [finished[stem], *shared]})
                self._finish(dag, {stem: steps}, {})
            dags.append(dag)
        return dags
