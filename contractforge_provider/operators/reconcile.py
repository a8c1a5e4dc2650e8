from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator, Context

from contractforge.context import RunContext
from contractforge_provider.hooks.contractforge import DEFAULT_CONN_ID
from contractforge_provider.operators.base import open_project, task_of
from contractforge_provider.operators.error_handling import failures_for_airflow


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class ReconcileOperator(BaseOperator):
    """Compares the rows of two tables, and fails if they differ. Counts and totals go to XCom; no row does.

    :param a: a three-part name, with an optional `@version` (templated).
    :param b: the table to compare with it, in the same form (templated).
    :param project: the project's folder, for its warehouse, its control tables and its contracts' keys and PII.
    :param keys: what identifies a row. By default A's keys or grain, and without those, the whole row.
    :param mapped: for a column of A, the expression over B's columns that should equal it.
    :param totals: the columns to add up. By default all integers and decimals.
    :param by: also compare the totals of these groups.
    :param ignored: columns to leave out.
    :param env: a key of the project's environments, or the path of an environment file.
    :param conn_id: the `contractforge` connection that chooses the engine and the warehouse.
    """

    template_fields: Sequence[str] = ("a", "b", "project", "env")
    ui_color = "#cffafe"

    def __init__(
        self,
        *,
        a: str,
        b: str,
        project: str | Path = ".",
        keys: str | Sequence[str] = (),
        mapped: Mapping[str, str] | None = None,
        totals: str | Sequence[str] = (),
        by: str | Sequence[str] = (),
        ignored: str | Sequence[str] = (),
        env: str | None = None,
        conn_id: str = DEFAULT_CONN_ID,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.a, self.b, self.project, self.env, self.conn_id = a, b, str(project), env, conn_id
        self.keys, self.totals, self.by, self.ignored = map(_listed, (keys, totals, by, ignored))
        self.mapped = dict(mapped or {})

    def execute(self, context: Context) -> dict[str, Any]:
        from contractforge.impact.findings import Request
        from contractforge.steps.reconcile import reconcile

        request = Request(self.keys, self.mapped, self.totals, self.by, self.ignored, samples=0)
        with failures_for_airflow(context):
            loader, workspace = open_project(context, self.project, self.env, self.conn_id)
            result = reconcile(self.a, self.b, request, loader, workspace, RunContext(task=task_of(context)))
        self.log.info("%s", result.summary())
        return result.as_json()
