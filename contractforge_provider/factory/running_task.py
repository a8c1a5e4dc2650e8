"""Airflow imports the DAG file again for each task that it runs. That import builds only what the task needs."""

from __future__ import annotations

from collections import UserList
from collections.abc import Callable
from functools import cached_property
from typing import cast

from airflow.sdk import DAG, get_parsing_context
from airflow.sdk.definitions._internal.contextmanager import DagContext

from contractforge.contracts.loading import Loader
from contractforge_provider.naming import as_id


def running_bundle(loader: Loader, dag_id: str) -> str | None:
    """The stem of the bundle whose task is about to run, if it is one of this DAG's."""
    running = get_parsing_context()
    group, _, step = (running.task_id or "").rpartition(".")
    if step not in ("validate", "ingest", "annotate", "validate_access"):
        return None
    if running.dag_id not in (dag_id, f"{dag_id}_{group}") or loader.names_one_bundle:
        return None
    stems = (files.stem for files in loader.project.bundle_files if loader.chooses(files.path))
    return next((stem for stem in stems if as_id(stem) == group), None)


class _Lazy(UserList[DAG]):
    build: Callable[[], list[DAG]]

    @cached_property
    def data(self) -> list[DAG]:  # type: ignore[override]
        return self.build()


def completed_on_use(partial: list[DAG], everything: Callable[[], list[DAG]]) -> list[DAG]:
    """A DAG file that goes on to use the returned DAGs may name any task, so it gets them whole."""

    def build() -> list[DAG]:
        ids, registered = set(map(id, partial)), DagContext.autoregistered_dags
        kept = [each for each in registered if id(each[0]) not in ids]
        registered.clear()  # a DAG's hash changes as it grows, so it can't be looked up
        registered.update(kept)
        return everything()

    dags = _Lazy.__new__(_Lazy)
    dags.build = build
    return cast("list[DAG]", dags)
