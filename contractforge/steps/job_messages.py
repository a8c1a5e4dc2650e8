"""The request and the outcome that a worker and its job exchange as files. Both run the same library version."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, with_config

from contractforge import errors
from contractforge.context import RunContext
from contractforge.errors import ContractError, ContractForgeError, Problem, QualityError
from contractforge.ledger.erasures import Action
from contractforge.ledger.rows import ErasureRow
from contractforge.results import StepResult
from contractforge.subjects.people import Person

REQUEST, OUTCOME, PROGRESS, PROJECT = "request.json", "outcome.json", "progress.json", "project"
RESTORE = "restore"
ERASURE, SCRATCH = "erasure.json", "scratch"
"""An erasure's job reads `ERASURE` in place of `REQUEST`. `SCRATCH` is the folder for any job's temporary rows."""
_NOT_SENT = {"context": {"secrets", "frame", "on_window"}}
"""The job resolves the secrets itself, and can't be given rows in memory."""


@dataclass(frozen=True)
class Confirmed:
    """The state of the table that a restore's plan showed."""

    version: int
    undone: list[str]
    """The ids of the runs to undo."""


@with_config(arbitrary_types_allowed=True)
@dataclass(frozen=True)
class Request:
    step: str
    bundle_file: str
    """Relative to the staging folder."""
    protected: dict[str, str]
    folders: list[str]
    """Project folders that must exist in the job, even if no file was staged in them."""
    context: RunContext
    checked_control_tables: list[str] = field(default_factory=list)
    restored_run_id: str = ""
    confirmed: Confirmed | None = None
    """If None, a restore's job only completes the writes that earlier runs left unfinished."""
    deferred: dict[str, str] = field(default_factory=dict)
    """Under `run --defer`, a missing input table's name to the name that is read in its place."""

    def as_json(self) -> bytes:
        return TypeAdapter(Request).dump_json(self, exclude=_NOT_SENT)


@with_config(arbitrary_types_allowed=True)
@dataclass(frozen=True)
class ErasureRequest:
    """An erasure's request, with neither the key nor an identifier."""

    action: Action
    people: tuple[Person, ...]
    kinds: tuple[str, ...]
    bundles: list[dict[str, Any]]
    quoting: list[dict[str, Any]]
    other_tables: tuple[str, ...]
    key_check: str
    starts_over: bool
    context: RunContext
    opening: ErasureRow | None
    """The register row that opens the erasure. If None, the job only surveys."""

    def as_json(self) -> bytes:
        return TypeAdapter(ErasureRequest).dump_json(self, exclude=_NOT_SENT)


@dataclass(frozen=True)
class Outcome:
    result: dict[str, object]
    records: dict[str, list[dict[str, object]]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def error(self, result: StepResult) -> ContractForgeError | None:
        """A copy of the error that the job raised, if any."""
        if result.error_type is None:
            return None
        kind = getattr(errors, result.error_type, errors.TransientError)
        error: ContractForgeError = ContractError(self.problems) if kind is ContractError else kind()
        error.result, error.redacted, error.args = result, result.error_message, (result.error_message,)
        if isinstance(error, QualityError):
            error.rules = tuple(result.get("stopped_by", ()))
        return error
