"""What one run of a bundle is given, beyond the contract."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from contractforge.errors import UsageError, suggestion
from contractforge.redaction import Secrets
from contractforge.windows.reports import WindowReport
from contractforge.windows.spans import Window


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class Task:
    """The Airflow task instance that runs a step."""

    dag_id: str | None = None
    dag_run_id: str | None = None
    task_id: str | None = None
    try_number: int | None = None


@dataclass(frozen=True)
class RunContext:
    run_id: str = field(default_factory=new_id)
    run_key: str | None = None
    """Identifies a unit of work. Retries share the key, and the work is done exactly once."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=Secrets)
    task: Task = field(default_factory=Task)
    frame: Any = None
    """The source's rows, if the source is a Spark DataFrame or an Arrow-compatible table."""
    dry_run: bool = False
    full_refresh: bool = False
    discard_history: bool = False
    """Allows a full refresh of a historical table."""
    expected_digest: str | None = None
    """The contract digest that this run validated. A step refuses a bundle with a different digest."""
    project_stems: Sequence[str] | None = None
    """The stems of the bundles that may share the target. Set for a Databricks job, which lacks the project's files."""
    overwrite_refusal: str | None = None
    """The error to raise if the load would overwrite the target. Set for a job whose compute can't do that."""
    started_at: datetime | None = None
    """A fixed start time, set by a contract's test. The rows' timestamps and the `freshness` rule use it."""
    run_time: datetime | None = None
    """The run loads the windows that have ended by this timezone-aware time. By default it is now."""
    window_from: str | None = None
    window_to: str | None = None
    """`window_from` and `window_to` are a range to reload, as the user wrote it, in the contract's time zone."""
    reloads_last_window: bool = False
    """Also load again the last window that has ended by `run_time`, as a cleared run or a backfill does."""
    reload_since: datetime | None = None
    """With `reloads_last_window`, also every earlier window that ends after this time."""
    reloads_only: bool = False
    """With `reloads_last_window`, leave the other windows that are due to another run."""
    on_window: Callable[[WindowReport], None] | None = None
    """Called after each window's load."""
    window: Window | None = None
    """The window of this one load. The ingest step sets it."""
    accept: Sequence[str] = ()
    """The quality rules whose failure doesn't stop this run, each named by its key or by its result's name."""
    accepted_by: str | None = None
    personal_columns: Sequence[str] | None = None
    """The PII columns that a rule's message must not show.

    Set for a Databricks job, which lacks the project's files.
    """

    def with_defaults(self, parameters: Mapping[str, str]) -> RunContext:
        """Add default parameters. The run's own values take precedence."""
        return replace(self, parameters={**parameters, **self.parameters})

    def placeholder(self, kind: str, name: str) -> str:
        if kind == "secret":
            return self.secrets.resolve(name)
        if name not in self.parameters:
            raise UsageError(
                f"the parameter '{name}' has no value; pass --param {name}=..., set it on the operator, "
                f"or give it a default under parameters in the environment file.{suggestion(name, self.parameters)}"
            )
        return self.parameters[name]
