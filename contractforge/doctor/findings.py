"""What a check finds, and how an error becomes a finding."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum

from contractforge.errors import ContractForgeError, InternalError
from contractforge.unexpected import panics_as_errors, translated


class Status(StrEnum):
    OK = "OK"
    WARNING = "WARNING"
    FAILED = "FAILED"
    NOT_CHECKED = "NOT_CHECKED"

    @property
    def label(self) -> str:
        return self.lower().replace("_", " ")


@dataclass(frozen=True)
class Finding:
    area: str
    subject: str
    status: Status
    message: str
    remedy: str | None = None


@dataclass(frozen=True)
class Check:
    """The area and subject of a check, with a method for each kind of finding."""

    area: str
    subject: str

    def ok(self, message: str) -> Finding:
        return Finding(self.area, self.subject, Status.OK, message)

    def warning(self, message: str, remedy: str | None = None) -> Finding:
        return Finding(self.area, self.subject, Status.WARNING, message, remedy)

    def failed(self, message: str, remedy: str) -> Finding:
        return Finding(self.area, self.subject, Status.FAILED, message, remedy)

    def not_checked(self, reason: str, remedy: str | None = None) -> Finding:
        return Finding(self.area, self.subject, Status.NOT_CHECKED, reason, remedy)

    def skipped(self, cause: Finding) -> Finding:
        outcome = "failed" if cause.status is Status.FAILED else "is not ok"
        return self.not_checked(f"it depends on {cause.subject}, which {outcome}")

    def raised(self, error: Exception, remedy: str, redact: Callable[[str], str] = str) -> Finding:
        if isinstance(error, ImportError):
            return self.failed(f"{error.name or 'a library'} can't be imported", "install it, or install it again")
        known = error if isinstance(error, ContractForgeError) else translated(error, redact)
        return self.failed(str(known), "report this message" if isinstance(known, InternalError) else remedy)

    def run(self, look: Callable[[], Finding | str], remedy: str) -> Finding:
        """Call `look`. A string from it becomes an ok finding, and an exception a failure with this remedy."""
        try:
            with panics_as_errors():
                found = look()
        except Exception as error:
            return self.raised(error, remedy)
        return self.ok(found) if isinstance(found, str) else found


SIGN_IN = Check("databricks", "sign-in")
"""When it is ok, its message is `as <principal>`."""


def first_failure(findings: Iterable[Finding]) -> Finding | None:
    return next((finding for finding in findings if finding.status is Status.FAILED), None)


def listed(names: Iterable[str], most: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")
