from __future__ import annotations

from typing import Any

from airflow.sdk import BaseOperator, Context

from contractforge.errors import ContractError, Problem
from contractforge_provider.operators.error_handling import reported
from contractforge_provider.reports import BrokenProject


class InvalidProjectOperator(BaseOperator):
    """Stands in for a project that can't be loaded, because an error while parsing would hide every DAG of the file."""

    def __init__(self, *, message: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.message = message
        self.doc_json = BrokenProject(problem=message).dumped()

    def execute(self, context: Context) -> None:
        with reported(context, "validate"):
            raise ContractError([Problem(self.message)])
