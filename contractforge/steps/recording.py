"""What every step shares: the checks before its work, and the evidence after it, whether or not it failed."""

from __future__ import annotations

import json
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import chain
from typing import Generic, TypedDict, TypeVar

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.errors import ContractChangedError, ContractForgeError, EvidenceError, QualityError, UsageError
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import ErrorRow, Row, StepRow, now
from contractforge.results import IngestResult, StepResult, ValidationResult
from contractforge.step_result import Status
from contractforge.steps.findings_of_windows import findings_of_windows
from contractforge.unexpected import panics_as_errors, translated
from contractforge.workspace import Workspace

S = TypeVar("S", bound=StepResult)
_TABLES_SHOWN_WITH_RESULTS = ("quality", "schema_changes", "annotations", "impact", "access")


class Opening(TypedDict):
    status: str
    bundle: str
    target_table: str
    run_id: str
    contract_digest: str | None


def opening(bundle: Bundle, context: RunContext) -> Opening:
    return Opening(
        status=Status.SUCCESS,
        bundle=bundle.stem,
        target_table=str(bundle.target),
        run_id=context.run_id,
        contract_digest=bundle.digest,
    )


def require_runnable(bundle: Bundle, context: RunContext) -> None:
    if bundle.unchosen_environments:
        choices = ", ".join(bundle.unchosen_environments)
        raise UsageError(f"the project has several environments ({choices}); choose one, or set default_environment")
    if context.expected_digest not in (None, bundle.digest):
        raise ContractChangedError(
            f"the contract of {bundle.stem} was edited after this run validated it, so this step changed nothing. "
            "Clear its validate task with all that follows, or start a new run."
        )


def reportable(error: Exception, context: RunContext) -> ContractForgeError:
    """The error as it may be shown. A library's own message can hold a secret or a row's values."""
    if not isinstance(error, ContractForgeError):
        return translated(error, context.secrets.redact)
    if (redacted := context.secrets.redact(str(error))) != str(error):
        error.redacted, error.args = redacted, (redacted,)
    return error


@dataclass
class Step(Generic[S]):
    result: S
    """The step's body fills in this result, or replaces it."""


@contextmanager
def recorded(result: S, ledger: Ledger, workspace: Workspace, context: RunContext) -> Iterator[Step[S]]:
    """Run a step's body, and then publish its rows to the control tables.

    An error is raised with the result attached.
    """
    step, started, failure = Step(result), now(), None
    with workspace, ledger.step() as written:
        workspace.prefetch([ledger.tables.name(StepRow.table)])
        try:
            with panics_as_errors():
                yield step
            ledger.publish()
        except Exception as error:
            failure = reportable(error, context)
            ledger.add([_fail(step.result, failure)])
        except BaseException:  # stopped from outside, as by Ctrl-C: what was done until then is still recorded
            with suppress(Exception):
                ledger.publish()
            raise
        result = step.result
        result.warehouse = workspace.describe()
        result.warnings = [context.secrets.redact(warning) for warning in dict.fromkeys(result.warnings)]
        try:
            try:
                ledger.publish()
            finally:
                ledger.publish(_step_row(result, workspace, context, started))
        except Exception as error:
            unrecorded = reportable(error, context)
            if failure is None:
                _fail(result, failure := unrecorded)
            elif not isinstance(failure, EvidenceError):
                result.warnings.append(str(unrecorded))
        for rows in written:
            explain(result, [row for row in rows if row.run_id == result.run_id])
        for rows in findings_of_windows(list(chain.from_iterable(written)), started):
            explain(result, rows)
    if failure:
        raise failure from None


def explain(result: StepResult, rows: Sequence[Row]) -> None:
    """Attach the rows of one control table to the result, for the pages."""
    if rows and rows[0].table in _TABLES_SHOWN_WITH_RESULTS:
        result.records[rows[0].table] = [
            {key: value for key, value in vars(row).items() if key not in Row.__annotations__ and "_utc" not in key}
            for row in rows
        ]


def _step_row(result: StepResult, workspace: Workspace, context: RunContext, started: datetime) -> StepRow:
    shared = ("target_table", "run_id", "bundle", "contract_digest", "step", "status", "error_message")
    return StepRow(
        **{name: result[name] for name in shared},
        **asdict(context.task),
        engine=workspace.engine_name,
        summary="" if result.error_type else result.summary(),
        result_json=json.dumps(result.as_json() | ({"dry_run": True} if context.dry_run else {}), ensure_ascii=False),
        started_at_utc=started,
    )


def _fail(result: StepResult, error: ContractForgeError) -> ErrorRow:
    result.set_failed(error)
    error.result = result
    if isinstance(error, QualityError) and isinstance(result, IngestResult | ValidationResult):
        result.stopped_by = list(error.rules)
    return ErrorRow(
        **{name: result[name] for name in ("target_table", "run_id", "bundle", "step", "error_type", "error_message")},
        stack_trace="".join(traceback.format_tb(error.__traceback__)),
    )
