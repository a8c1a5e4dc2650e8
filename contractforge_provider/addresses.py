"""Addresses in Airflow's UI, under whatever prefix it is served."""

from __future__ import annotations

from urllib.parse import quote, urlsplit

from airflow.sdk import conf

PAGES = "contractforge"
RUN_TAB, TASK_TAB = "contractforge-run", "contractforge-task"


def base_url() -> str:
    return (conf.get("api", "base_url", fallback="") or "").rstrip("/")


def in_ui(*parts: str) -> str:
    return "/".join([urlsplit(base_url()).path, *(quote(part, safe="") for part in parts)])


def of_task(dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> str:
    mapped = () if map_index in (None, -1) else ("mapped", str(map_index))
    return in_ui("dags", dag_id, "runs", run_id, "tasks", task_id, *mapped)


def of_evidence(dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> str:
    return f"{of_task(dag_id, run_id, task_id, map_index)}/plugin/{TASK_TAB}"


def of_run_evidence(dag_id: str, run_id: str) -> str:
    return in_ui("dags", dag_id, "runs", run_id, "plugin", RUN_TAB)


def in_frame(page: str) -> str:
    """The address that shows one of the pages inside Airflow's UI, and survives a reload."""
    return in_ui("plugin", PAGES) + page
