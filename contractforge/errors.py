"""Every failure that the product reports, split by whether trying again can help."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from contractforge.step_result import StepResult


@dataclass(frozen=True)
class Problem:
    """One thing wrong in a contract, and where it is."""

    message: str
    file: str = ""
    line: int | None = None
    field: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return ": ".join(part for part in (place, self.field, self.message) if part)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A "Did you mean" sentence with its leading space, or nothing when no choice is close."""
    by_folded = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean '{by_folded[close[0]]}'?" if close else ""


class ContractForgeError(Exception):
    """Base of all the product's errors. A step that fails attaches its `result`."""

    result: StepResult | None = None
    redacted: str | None = None
    """The message with its secrets removed, if it held any."""

    def __str__(self) -> str:
        return self.redacted or super().__str__()

    def __reduce__(self) -> tuple[object, ...]:
        """Unpickling skips `__init__`, whose arguments differ between the subclasses."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class TerminalError(ContractForgeError):
    """The same contract and data would fail in the same way again."""


class TransientError(ContractForgeError):
    """A later try may succeed."""


class UsageError(TerminalError):
    """An argument, option or setting is wrong."""


class InternalError(TerminalError):
    """A bug in the product. The message gives its place."""


class ContractError(TerminalError):
    """A bundle or project is invalid."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return self.redacted or "\n".join(str(problem) for problem in self.problems)


class ContractChangedError(TerminalError):
    """The contract is no longer the one that this run validated."""


class SqlError(TerminalError):
    """Spark SQL that is malformed, or names or combines things wrongly."""


class UnsupportedSqlError(SqlError):
    """Valid Spark SQL for which the embedded engine can't promise Spark's answer."""


class DataError(TerminalError):
    """The source's content can't be read or computed as the contract says."""


class PositionLostError(DataError):
    """The source no longer has the changes that follow the last load's position."""


class QualityError(TerminalError):
    """A quality rule stopped the run."""

    rules: tuple[str, ...] = ()
    """The names of the rule results that stopped the run."""


class AlreadyLoadedError(TerminalError):
    """The idempotency key has been loaded, and its policy forbids another run."""


class SchemaError(TerminalError):
    """The rows' columns or types don't fit the target."""


class ConsumerBreakError(TerminalError):
    """The run would newly break a declared consumer."""


class ReconciliationError(TerminalError):
    """Two tables differ."""


class StaleTableError(TerminalError):
    """A table has gone without a load for longer than its contract allows."""


class RestoreError(TerminalError):
    """A table can't be taken back to that run."""


class ErasureError(TerminalError):
    """An erasure failed, or a load can't filter out the people who were erased."""


class GovernanceError(TerminalError):
    """Annotations or access are not as the contract requires."""


class StalePlanError(GovernanceError):
    """The contract or the catalog has changed since the plan was shown."""


class PrivilegeError(GovernanceError):
    """The catalog refused the caller."""


class SourceRefusedError(TerminalError):
    """The source rejected the login, the request or the query."""


class LimitError(TerminalError):
    """The source exceeds a limit. Nothing is loaded, since a partial load would look complete."""


class SourceUnavailableError(TransientError):
    """The source is missing or can't be reached."""

    is_absent = False
    """True if the server was reached and has nothing at the path."""

    @classmethod
    def absent(cls, message: str) -> SourceUnavailableError:
        error = cls(message)
        error.is_absent = True
        return error


class ConnectionLookupError(TransientError):
    """Airflow could not say whether a connection is defined."""


class ConflictError(TransientError):
    """Another writer changed the table first. Nothing of this write landed."""


class StorageError(TransientError):
    """A table could not be read or written."""


class EvidenceError(TransientError):
    """A control table could not be written."""


class JobError(TransientError):
    """Databricks could not be reached, or a job there ended without a result."""
