"""What every step returns, and what a failed step's error carries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from enum import StrEnum
from typing import Any

RESULT_VERSION = 1


class Status(StrEnum):
    """How a run or a step ended."""

    SUCCESS = "SUCCESS"
    WARNED = "WARNED"
    SKIPPED = "SKIPPED"
    PENDING = "PENDING"
    REJECTED = "REJECTED"
    FAILED = "FAILED"


@dataclass(kw_only=True)
class StepResult(Mapping[str, Any]):
    """A field can be read as an attribute or as a key: `result.status` or `result["status"]`."""

    result_version: int = RESULT_VERSION
    step: str
    status: str
    bundle: str | None
    target_table: str
    run_id: str
    contract_digest: str | None
    warehouse: str | None = None
    """The warehouse and the engine that the step used."""
    warnings: list[str] = field(default_factory=list)
    error_type: str | None = None
    error_message: str | None = None
    records: dict[str, list[dict[str, Any]]] = field(default_factory=dict, repr=False)
    """By control table, the rows that explain this result.

    A load adds the table's `columns` or, if its run key had been loaded, the `earlier` result.
    """

    def __getitem__(self, key: str) -> Any:
        if key not in self.__dataclass_fields__ or key == "table":
            raise KeyError(key)
        return getattr(self, key)

    def __iter__(self) -> Iterator[str]:
        return (each.name for each in fields(self))

    def __len__(self) -> int:
        return len(fields(self))

    def as_json(self) -> dict[str, Any]:
        values = {key: value for key, value in self.items() if key not in ("plan", "remaining", "details", "records")}
        times = {key: value.isoformat() for key, value in values.items() if isinstance(value, date)}
        return values | times | {"status": str(self.status)}

    @property
    def original(self) -> Mapping[str, Any]:
        """The result of the try that did the work: this one, or the earlier load that had the same run key."""
        return next(iter(self.records.get("earlier", ())), self)

    def set_failed(self, error: Exception) -> None:
        self.status, self.error_type, self.error_message = Status.FAILED, type(error).__name__, str(error)

    def summary(self) -> str:
        """What happened, in a line."""
        return ""
