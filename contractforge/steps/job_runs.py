"""Running a staged Databricks job from the worker: its folder, the wait for it, and its outcome."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from contractforge.errors import ContractForgeError, JobError
from contractforge.ledger.rows import now
from contractforge.sql import statements
from contractforge.sql.privileges import SOMEONE
from contractforge.step_result import StepResult
from contractforge.steps.job_messages import OUTCOME, Outcome

if TYPE_CHECKING:
    from contractforge.backends.databricks.jobs import Jobs

log = logging.getLogger(__name__)


def run_folder(token: str) -> str:
    return f"runs/{now().date()}/{token}"


def wait_for(jobs: Jobs, job_run_id: int, longest_pause: float, on_poll: Callable[[], None] = lambda: None) -> None:
    state, pause = "", 0.1
    while not (run := jobs.look(job_run_id)).has_ended:
        if state != (state := run.state):
            log.info("The Databricks run is %s: %s", state.lower(), run.url)
        on_poll()
        time.sleep(pause := min(1.5 * pause, longest_pause))


def run_to_its_end(jobs: Jobs, name: str, folder: str, token: str) -> Outcome:
    """Submit the job and wait for its outcome. An interrupt such as Ctrl-C cancels the run."""
    job_run_id = jobs.submit(f"contractforge {name}", folder, token, [], None)
    try:
        wait_for(jobs, job_run_id, 10)
    except BaseException as error:
        if not isinstance(error, Exception):
            jobs.cancel(job_run_id)
        raise
    return outcome_of(jobs, folder, job_run_id)


def outcome_of(jobs: Jobs, folder: str, job_run_id: int) -> Outcome:
    """The outcome of a job run that has ended."""
    if (content := jobs.get(f"{folder}/{OUTCOME}")) is None:
        run = jobs.look(job_run_id)
        cause = next(iter(jobs.error_of(run).strip().splitlines()), "no reason was given")[:500]
        raise JobError(
            f"the Databricks run ended as {run.state} without a result ({cause}): {run.url}. "
            "If its write had begun, the next run completes it"
        )
    return TypeAdapter(Outcome).validate_json(content)


def raise_its_error(jobs: Jobs, outcome: Outcome, result: StepResult) -> None:
    """Raise the job's error, if any.

    The job doesn't know its principal, so the name is filled into a suggested GRANT.
    """
    if result.error_message and SOMEONE in result.error_message:
        with suppress(ContractForgeError):
            result.error_message = result.error_message.replace(SOMEONE, statements.name(jobs.api.principal))
    if error := outcome.error(result):
        raise error
