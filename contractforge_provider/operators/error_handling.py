"""Turning the library's errors into task failures that Airflow retries, or doesn't."""

from __future__ import annotations

import logging
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from contractforge.errors import ContractForgeError, InternalError, TerminalError
from contractforge.unexpected import bugs_as_internal_errors
from contractforge_provider.links import EvidenceLink
from contractforge_provider.operators.reporting import publish_failure

log = logging.getLogger(__name__)


@contextmanager
def bugs_are_final() -> Iterator[None]:
    """Fails the task on a bug without a retry, and keeps the exception's text, which may quote data, from the log."""
    try:
        with bugs_as_internal_errors():
            yield
    except InternalError as error:
        log.error("The bug's stack trace:\n%s", "".join(traceback.format_tb(error.__traceback__)))
        raise AirflowFailException(str(error)) from None


@contextmanager
def failures_for_airflow(context: Context) -> Iterator[None]:
    """A failed step's result still reaches XCom, and only a transient failure is retried."""
    with bugs_are_final():
        try:
            yield
        except ContractForgeError as error:
            if error.result:
                context["ti"].xcom_push("return_value", error.result.as_json())
            if isinstance(error, TerminalError) and not isinstance(error, InternalError):
                raise AirflowFailException(str(error)) from None
            raise


@contextmanager
def reported(context: Context, step: str, stems: Iterable[str] = ()) -> Iterator[None]:
    """Publishes an error that stops the whole task: for each of these bundles, or else under the task's name."""
    EvidenceLink().show_own(context, context["task"])
    with failures_for_airflow(context):
        try:
            yield
        except ContractForgeError as error:
            for stem in list(stems) or [context["ti"].task_id]:
                publish_failure(context, step, stem, "", error)
            raise
