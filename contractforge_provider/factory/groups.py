"""The four tasks of each bundle, and the edges between bundles."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow.sdk import DAG, Asset, TaskGroup, TriggerRule

from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Entry
from contractforge.contracts.rule_names import choices
from contractforge.errors import UsageError, suggestion
from contractforge.sources.kafka.config import KafkaConfig
from contractforge_provider.alerts import Alerter, Notifier
from contractforge_provider.assets import table_asset
from contractforge_provider.factory.docs import bundle_doc
from contractforge_provider.hooks.contractforge import DEFAULT_CONN_ID
from contractforge_provider.naming import as_id
from contractforge_provider.operators.base import ContractStepOperator
from contractforge_provider.operators.ingest import ContractIngestOperator
from contractforge_provider.operators.lifecycle import (
    AccessValidateOperator,
    AnnotationsOperator,
    ContractValidateOperator,
)
from contractforge_provider.reports import Card, Contacts

log = logging.getLogger(__name__)
_OPERATORS = (ContractValidateOperator, ContractIngestOperator, AnnotationsOperator, AccessValidateOperator)
_INTACT_KEYS = ("source", "description", "owner", "annotations", "operations", "access", "consumers")
_SOURCE_NAME_KEYS = ("type", "connector", "path", "table", "name")

ExternalTasks = Mapping[str, Any]
"""By name, an operator or task group, or a function without arguments that makes one."""
Steps = dict[str, ContractStepOperator]


@dataclass(frozen=True)
class TaskOptions:
    env: str | None = None
    conn_id: str = DEFAULT_CONN_ID
    parameters: Mapping[str, object] = field(default_factory=dict)
    task_args: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notifier: Notifier | None = None
    access_dag_id: str | None = None
    freshness_dag_id: str | None = None
    selectable: bool = False
    """Whether the DAG has the `bundles` parameter."""
    source_connections: tuple[str, ...] = ()
    erasure_dag_id: str | None = None

    def __post_init__(self) -> None:
        steps = [operator.step for operator in _OPERATORS]
        if unknown := next((step for step in self.task_args if step not in steps), None):
            raise UsageError(f"task_args: '{unknown}' is not one of {', '.join(steps)}.{suggestion(unknown, steps)}")


def add_steps(
    entry: Entry,
    group: TaskGroup,
    options: TaskOptions,
    outlets: Mapping[str, Sequence[Asset]] | None = None,
    waits_for: Iterable[str] = (),
) -> Steps:
    """`outlets` maps a step's name to its Assets. By default `ingest` has the table's Asset."""
    outlets = {"ingest": [table_asset(entry.target)] if entry.target else []} if outlets is None else outlets
    if entry.bundle and entry.bundle.ingestion.dry_run:  # a dry run changes no table, so it emits no Asset event
        outlets = {}
    common: dict[str, Any] = {
        "bundle": entry.files.main_file,
        "env": options.env,
        "conn_id": options.conn_id,
        "parameters": options.parameters,
        "contract_digest": entry.bundle.digest if entry.bundle else None,
        "doc_md": bundle_doc(entry),
    }
    if options.source_connections:
        common["source_connections"] = options.source_connections
    if (owner := entry.facts and entry.facts.owner) and "owner" not in {
        **group.dag.default_args,
        **group.default_args,
    }:
        common["owner"] = owner
    first: dict[str, Any] = {"problems": entry.graph_problems}
    if options.selectable:
        # An upstream bundle that the parameter leaves out is skipped, which must not skip this one.
        first |= {"selected_by": [entry.stem, str(entry.target)], "trigger_rule": TriggerRule.NONE_FAILED}
    steps: Steps = {}
    for operator in _OPERATORS:
        arguments = common | ({} if steps else first) | dict(options.task_args.get(operator.step, {}))
        arguments["outlets"] = [*outlets.get(operator.step, ()), *arguments.get("outlets", ())]
        task = operator(task_id=operator.step, dag=group.dag, task_group=group, **arguments)
        if steps:
            task.set_upstream(list(steps.values())[-1])
        steps[operator.step] = task
    steps["validate"].doc_json = _card(entry, steps, options, waits_for).dumped()
    if options.notifier:
        alerter = Alerter.of(options.notifier, entry)
        for each in steps.values():
            alerter.attach_to(each)
    return steps


def _topics(entry: Entry) -> str | None:
    """A Kafka source's topics, however the contract names them.

    None for other sources, or if they hold placeholders.
    """
    source = entry.bundle.ingestion.source if entry.bundle else None
    if not isinstance(source, KafkaConfig) or source.is_open("topic", "topics", "assign"):
        return None
    return ", ".join(source.topic_names)


def _card(entry: Entry, steps: Steps, options: TaskOptions, waits_for: Iterable[str]) -> Card:
    facts = entry.facts
    contract = facts.resolved if facts else {}
    if entry.bundle is None:
        contract = {key: contract[key] for key in _INTACT_KEYS if key in contract and key not in entry.unreadable}
        if "source" in contract:
            contract["source"] = {key: value for key, value in contract["source"].items() if key in _SOURCE_NAME_KEYS}
    return Card(
        stem=entry.stem,
        table=str(entry.target or entry.likely_table()),
        tasks={step: task.task_id for step, task in steps.items()},
        contacts=Contacts.of(facts),
        contract=contract,
        problems=[str(problem) for problem in entry.problems],
        unreadable=sorted(entry.unreadable),
        reads=[str(name) for name in facts.reads] if facts and "source" not in entry.unreadable else [],
        topics=_topics(entry),
        consults=[str(name) for name in entry.bundle.consults] if entry.bundle else [],
        rules=choices(entry.bundle.ingestion) if entry.bundle else [],
        waits_for=sorted(waits_for),
        is_selectable=options.selectable,
        access_dag_id=options.access_dag_id,
        freshness_dag_id=options.freshness_dag_id,
        erasure_dag_id=options.erasure_dag_id,
    )


def add_groups(graph: Graph, dag: DAG, parent: TaskGroup | None, options: TaskOptions) -> dict[str, Steps]:
    bundles: dict[str, Steps] = {}
    for stem, entry in graph.entries.items():
        group = TaskGroup(group_id=as_id(stem), dag=dag, parent_group=parent, tooltip=str(entry.target or ""))
        bundles[stem] = add_steps(entry, group, options, waits_for=graph.upstream[stem])
        if awaited := [bundles[above]["annotate"] for above in sorted(graph.upstream[stem])]:
            bundles[stem]["validate"].set_upstream(awaited)
    return bundles


def take_turns(bundles: Iterable[Steps]) -> None:
    """Run each load in one DAG run at a time. Airflow's backfill ignores `max_active_runs`, so its runs would race."""
    for task in (steps[name] for steps in bundles for name in ("ingest", "annotate")):
        if task.max_active_tis_per_dag is None:
            task.max_active_tis_per_dag = 1


def link_external(graph: Graph, bundles: Mapping[str, Steps], external_tasks: ExternalTasks) -> list[str]:
    """Put the user's tasks before the bundles that depend on them. Returns a warning for each that wasn't given."""
    made: dict[str, Any] = {}
    warnings = []
    for stem, steps in bundles.items():
        for name in sorted(graph.external.get(stem, ())):
            if name not in external_tasks:
                warnings.append(f"{stem} depends on '{name}', which is neither a step nor in external_tasks")
                log.warning(warnings[-1])
                continue
            if name not in made:
                given: Callable[[], Any] = external_tasks[name]
                made[name] = given if hasattr(given, "set_downstream") else given()
            made[name] >> steps["validate"]
    return warnings
