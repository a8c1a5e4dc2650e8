"""What the steps return: small, typed, free of the data's values, and ready for JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from contractforge.erasure.request import TableReport, Unreached
from contractforge.governance.access_plan import AccessPlan
from contractforge.impact.findings import Details, Findings
from contractforge.ledger.rows import DRY_RUN, RunRow
from contractforge.plurals import counted
from contractforge.state.attempts import acceptance
from contractforge.step_result import RESULT_VERSION as RESULT_VERSION
from contractforge.step_result import Status
from contractforge.step_result import StepResult as StepResult


@dataclass(kw_only=True)
class ValidationResult(StepResult):
    step: str = "validate"
    column_count: int | None = None
    unchecked: list[str] = field(default_factory=list)
    """The checks that must wait until the source is read. The load makes them before any write."""
    stopped_by: list[str] = field(default_factory=list)
    """The names of the quality rules that failed the step."""

    def summary(self) -> str:
        columns = "columns not known yet" if self.column_count is None else counted(self.column_count, "column")
        return columns + (f", {len(self.unchecked)} left to check at the load" if self.unchecked else "")


@dataclass(kw_only=True)
class IngestResult(StepResult, RunRow):
    """Has every column of `ctrl_ingestion_runs`."""

    step: str = "ingest"
    alterations: list[str] = field(default_factory=list)
    """In a dry run, what would be done to the table's schema. In a load, the columns that it renamed and dropped."""
    stopped_by: list[str] = field(default_factory=list)
    """The names of the quality rules that failed the step."""

    @property
    def accepted_rules(self) -> list[str]:
        return list(json.loads(self.accepted_rules_json or "[]"))

    def summary(self) -> str:
        notes = [*self.alterations, *filter(None, [acceptance(self.accepted_rules, self.accepted_by)])]
        if self.dry_run and self.skip_reason == DRY_RUN:
            return "; ".join([f"a dry run, which wrote nothing. {self._outcomes()}", *self._losses(), *notes])
        if self.repeated_run_id and self.status == Status.SUCCESS:
            return f"{self._outcomes()} (the source is as it was in run {self.repeated_run_id})"
        return self.skip_reason or "; ".join([self._outcomes(), *notes])

    def _losses(self) -> list[str]:
        """A line for each slice that would lose rows."""
        losing = [each for each in json.loads(self.slices_json or "[]") if each["rows_before"]]
        lines = []
        for each in losing:
            name = ", ".join(f"{column} {value}" for column, value in each["slice"].items())
            lines.append(f"{name} would lose {each['rows_before']:,} and get {each['rows_after']:,}")
        if others := losing and self.rows_overwritten - sum(each["rows_before"] for each in losing):
            lines.append(f"other slices would lose {others:,}")
        return lines

    def _outcomes(self) -> str:
        counts = {key.removeprefix("rows_"): self[key] for key in self if key.startswith("rows_")}
        shown = [
            f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n and name not in ("read", "written")
        ]
        computed = f" (computed {self.refresh_note})" if self.refresh_note else ""
        computed += f" ({self.changes_note})" if self.changes_note else ""
        return f"{self.rows_read:,} read" + (f": {', '.join(shown)}" if shown else "") + computed + self._reloaded()

    def _reloaded(self) -> str:
        if not self.files_reloaded:
            return ""
        first, others = json.loads(self.reloaded_files_json or "[]")[0], self.files_reloaded - 1
        return f" (with the changed file {first}{f' and {others:,} more' if others else ''})"


@dataclass(kw_only=True)
class AnnotationResult(StepResult):
    step: str = "annotate"
    applied: int = 0
    unchanged: int = 0
    failed: int = 0
    ignored: int = 0
    operations_recorded: bool = False

    def summary(self) -> str:
        if self.status == Status.SKIPPED:
            return "a dry run"
        parts = [f"{self[name]} {name}" for name in ("applied", "unchanged", "failed", "ignored") if self[name]]
        return ", ".join(parts + ["operations recorded"] * self.operations_recorded) or "nothing to annotate"


@dataclass(kw_only=True)
class AccessResult(StepResult):
    step: str = "validate_access"
    mode: str | None = None
    plan_digest: str | None = None
    in_sync: int = 0
    pending: int = 0
    drifted: int = 0
    unmanaged: int = 0
    unknown: int = 0
    applied: int = 0
    tests_passed: int = 0
    annotations_pending: int = 0
    annotations_drifted: int = 0
    requested_by: str | None = None
    approved_by: str | None = None
    rejected_by: str | None = None
    reason: str | None = None
    plan: AccessPlan | None = field(default=None, repr=False)
    remaining: AccessPlan | None = field(default=None, repr=False)
    """After an apply, the plan of the changes that remain. Its entries show the access now in effect."""

    def summary(self) -> str:
        if self.step == "approve_access":
            return f"rejected by {self.rejected_by}" if self.rejected_by else f"approved by {self.approved_by}"
        names = "applied in_sync pending drifted unmanaged unknown tests_passed annotations_pending annotations_drifted"
        counts = [f"{self[name]} {name.replace('_', ' ')}" for name in names.split() if self[name]]
        notes: dict[str | None, list[str]] = {None: ["no access contract"], "ignore": ["access ignored"]}
        return ", ".join(notes.get(self.mode, []) + counts) or "nothing to check"


@dataclass(kw_only=True)
class ReconcileResult(StepResult, Findings):
    """`contract_digest` is that of the contract which loaded B."""

    step: str = "reconcile"
    a: str
    b: str
    mapped: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    details: Details = field(default_factory=Details, repr=False)

    def summary(self) -> str:
        return f"{self.a} and {self.b} agree on {self.rows_a or 0:,} rows"


@dataclass(kw_only=True)
class RestoreResult(StepResult):
    step: str = "restore"
    restored_run_id: str
    restored_version: int | None = None
    table_version_after: int | None = None
    runs_undone: list[dict[str, Any]] = field(default_factory=list)
    rows_now: int = 0
    rows_restored: int = 0
    rows_lost: int = 0
    """Current rows that the restored version lacks. An updated row counts here, and its old form as returning."""
    rows_returning: int = 0
    alterations: list[str] = field(default_factory=list)
    requested_by: str | None = None

    def summary(self) -> str:
        if self.status == Status.SKIPPED:
            return "nothing was changed"
        return f"back at run {self.restored_run_id}: {self.rows_restored:,} rows; runs undone: {len(self.runs_undone)}"


@dataclass(kw_only=True)
class ErasureResult(StepResult):
    """The status is SKIPPED for a plan, and PENDING while the platform retains old files that hold the erased rows."""

    step: str = "erase"
    action: str
    erasure_id: str | None = None
    people: dict[str, int] = field(default_factory=dict)
    """For each kind of person, how many were named."""
    plan_digest: str
    starts_over: bool = False
    requested_by: str | None = None
    approved_by: str | None = None
    rejected_by: str | None = None
    reason: str | None = None
    tables: list[TableReport] = field(default_factory=list)
    unreached: list[Unreached] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {name: to_jsonable_python(self[name]) for name in ("tables", "unreached")}

    def summary(self) -> str:
        if self.rejected_by:
            return f"rejected by {self.rejected_by}"
        if self.action == "lift":
            return "nothing was changed" if self.status == Status.SKIPPED else "lifted: loads take their rows again"
        rows, rejected = (sum(getattr(each, name) for each in self.tables) for name in ("rows", "rejected_rows"))
        counts = f"{counted(rows, 'row')} and {counted(rejected, 'rejected row')}"
        if self.status == Status.SKIPPED:
            return f"nothing was changed; {counts} would go"
        if self.status == Status.PENDING:
            return f"{counts} removed, but earlier files remain; run `contractforge erase --verify` later"
        return f"{counts} removed, and the search afterwards found nothing"
