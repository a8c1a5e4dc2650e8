"""What a worker and a cluster leave for each other in a run's folder. Both run the same version of the library."""

from __future__ import annotations

from dataclasses import dataclass, field

from contractforge import errors
from contractforge.context import Task
from contractforge.errors import ContractError, ContractForgeError, Problem
from contractforge.results import IngestResult

REQUEST, OUTCOME, PROJECT = "request.json", "outcome.json", "project"


@dataclass(frozen=True)
class Request:
    step: str
    bundle_file: str
    """From the top of the staging folder."""
    protected: dict[str, str]
    folders: list[str]
    """Those of the project that have to exist, though no file was staged in them."""
    run_id: str
    run_key: str | None
    parameters: dict[str, str]
    task: Task
    dry_run: bool
    full_refresh: bool
    discard_history: bool
    expected_digest: str
    project_stems: list[str]


@dataclass(frozen=True)
class Outcome:
    result: dict[str, object]
    records: dict[str, list[dict[str, object]]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def error(self, result: IngestResult) -> ContractForgeError | None:
        """The one that the job raised, made anew."""
        if result.error_type is None:
            return None
        kind = getattr(errors, result.error_type, errors.TransientError)
        error: ContractForgeError = ContractError(self.problems) if kind is ContractError else kind()
        error.result, error.redacted, error.args = result, result.error_message, (result.error_message,)
        return error
