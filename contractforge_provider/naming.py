"""The ids of a project's DAGs and task groups."""

from __future__ import annotations

import re


def as_id(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)


def lifecycle_dag_id(project: str) -> str:
    return f"contractforge_{as_id(project)}"
