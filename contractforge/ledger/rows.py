"""The control tables: one class for each, whose fields are its columns."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import ClassVar, TypedDict

from contractforge.sql import types
from contractforge.sql.types import Column, Schema

CTRL_SCHEMA_VERSION = 1
DRY_RUN = "a dry run"
ERASURE_MODES = ("erase", "lift")
"""As the `mode` of a run: an erasure's commit to a table, or a lift's."""
LATER_COLUMNS = {
    "runs": {
        *("sequence", "inputs_digest", "input_warnings_json", "repeated_run_id"),
        *("slice_columns_json", "slices_replaced", "slices_json", "refresh_note"),
        *("window_start", "window_end", "window_label", "windows_left"),
        *("files_reloaded", "reloaded_files_json"),
        *("accepted_rules_json", "accepted_by", "rows_erased", "renewed_all_rows"),
        *("changes_note", "held_log_bytes"),
    },
    "state": {"windows_json", "refresh_json", "position_json"},
    "fingerprints": {"kind"},
    "files": {"path_digest", "moved_from", "slices_json"},
    "schema_changes": {"previous_name"},
}
"""By table, the columns that release 0.1.0 did not write. They are added on the next write, and null in older rows."""
_TYPES = {"str": types.STRING, "int": types.BIGINT, "float": types.DOUBLE, "bool": types.BOOLEAN}
_TYPES |= {"datetime": types.TIMESTAMP, "date": types.DATE}


def now() -> datetime:
    return datetime.now(UTC)


class Identity(TypedDict):
    target_table: str
    run_id: str
    bundle: str | None


@dataclass(kw_only=True)
class Row:
    table: ClassVar[str]

    target_table: str
    run_id: str
    bundle: str | None = None
    ctrl_schema_version: int = CTRL_SCHEMA_VERSION

    @property
    def identity(self) -> Identity:
        """The columns that every other row of the same run repeats."""
        return {"target_table": self.target_table, "run_id": self.run_id, "bundle": self.bundle}


def schema_of(row: type[Row]) -> Schema:
    if row not in _SCHEMAS:
        _SCHEMAS[row] = _schema(row)
    return _SCHEMAS[row]


def _schema(row: type[Row]) -> Schema:
    return Schema.of(Column(f.name, _TYPES[str(f.type).removesuffix(" | None")]) for f in fields(row))


@dataclass(kw_only=True)
class TaskRow(Row):
    contract_digest: str | None = None
    engine: str | None = None
    dag_id: str | None = None
    dag_run_id: str | None = None
    task_id: str | None = None
    try_number: int | None = None


@dataclass(kw_only=True)
class Counts:
    """What became of the rows read. Those from `rows_filtered` to `rows_unchanged` add up to `rows_read`."""

    rows_read: int = 0
    rows_filtered: int = 0
    rows_already_loaded: int = 0
    rows_deduplicated: int = 0
    rows_erased: int = 0
    rows_quarantined: int = 0
    rows_late_ignored: int = 0
    rows_inserted: int = 0
    rows_updated: int = 0
    rows_deleted: int = 0
    rows_unchanged: int = 0
    rows_written: int = 0
    rows_expired: int = 0
    rows_deactivated: int = 0
    rows_overwritten: int = 0


@dataclass(kw_only=True)
class RunRow(Counts, TaskRow):
    table = "runs"

    status: str
    run_ts_utc: datetime = field(default_factory=now)
    run_date: date = field(default_factory=lambda: now().date())
    run_key: str | None = None
    project: str | None = None
    layer: str | None = None
    mode: str | None = None
    source_type: str | None = None
    source_connector: str | None = None
    source_system: str | None = None
    source_name: str | None = None
    source_table: str | None = None
    source_path: str | None = None
    source_options_json: str | None = None
    source_read_json: str | None = None
    watermark_column: str | None = None
    watermark_previous: str | None = None
    watermark_current: str | None = None
    started_at_utc: datetime = field(default_factory=now)
    finished_at_utc: datetime | None = None
    duration_seconds: float | None = None
    stage_durations_json: str | None = None
    quality_status: str | None = None
    table_incarnation: str | None = None
    table_version_before: int | None = None
    table_version_after: int | None = None
    write_committed: bool = False
    intent_id: str | None = None
    dry_run: bool = False
    full_refresh: bool = False
    is_replay: bool = False
    restored_run_id: str | None = None
    idempotency_key: str | None = None
    skip_reason: str | None = None
    error_message: str | None = None
    framework_version: str | None = None
    schema_digest: str | None = None
    parent_run_id: str | None = None
    run_group_id: str | None = None
    master_job_id: str | None = None
    master_run_id: str | None = None
    sequence: int | None = None
    """The number of this run's commit or, if it made none, of the table's last load."""
    inputs_digest: str | None = None
    """A digest of all that decided this load's result, set if a later load of the same inputs may repeat it."""
    input_warnings_json: str | None = None
    """The warnings that such a load repeats."""
    repeated_run_id: str | None = None
    """For a load that found its inputs unchanged and read no rows: the run that did read them."""
    slice_columns_json: str | None = None
    slices_replaced: int | None = None
    slices_json: str | None = None
    """The slices that lost the most rows, each with its values and its rows before and after."""
    window_start: datetime | None = None
    window_end: datetime | None = None
    window_label: str | None = None
    refresh_note: str | None = None
    """With `refresh`: how many slices were computed, and why."""
    windows_left: int | None = None
    """How many of its run's other windows were still to load, or had failed. A run has finished at 0."""
    files_reloaded: int | None = None
    reloaded_files_json: str | None = None
    """The paths of the first 20 changed files that the run read again."""
    accepted_rules_json: str | None = None
    """The names of the rules that the run failed, and that `accepted_by` let it pass."""
    accepted_by: str | None = None
    renewed_all_rows: bool | None = None
    """Set by the load that computed each stored row again, after people were erased upstream."""
    changes_note: str | None = None
    """For a source of changes: what was read. Such a load says nothing of the keys that did not change."""
    held_log_bytes: int | None = None
    """How much log the source's server was keeping for the bundle when the run began."""

    def __post_init__(self) -> None:
        self.rows_erased = self.rows_erased or 0  # null in the rows of earlier releases

    @property
    def source_tables(self) -> list[str]:
        return self.source_table.split(", ") if self.source_table else []

    @property
    def read_rows_of_its_own(self) -> bool:
        """True for a load or a replay. False for a restore or an erasure, which only rewrite the table's rows."""
        return not self.restored_run_id and self.mode not in ERASURE_MODES


@dataclass(kw_only=True)
class StepRow(TaskRow):
    table = "steps"

    step: str
    status: str
    summary: str
    result_json: str
    error_message: str | None = None
    started_at_utc: datetime
    finished_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class ErrorRow(Row):
    table = "errors"

    step: str
    status: str = "FAILED"
    error_type: str
    error_message: str
    stack_trace: str
    error_ts_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class QualityRow(Row):
    table = "quality"

    rule_name: str
    status: str
    severity: str
    failed_count: int
    observed_value: float | None = None
    message: str | None = None
    checked_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class QuarantineRow(Row):
    table = "quarantine"

    rule_name: str
    error_reason: str
    record_payload: str
    quarantined_at_utc: datetime
    run_key: str | None
    table_incarnation: str
    row_fingerprint: str


@dataclass(kw_only=True)
class SchemaChangeRow(Row):
    table = "schema_changes"

    change_type: str
    column_name: str
    source_type: str | None = None
    target_type: str | None = None
    applied: bool
    change_ts_utc: datetime = field(default_factory=now)
    previous_name: str | None = None
    """For `rename_column`. `column_name` is the new name."""


@dataclass(kw_only=True)
class StateRow(Row):
    table = "state"

    table_incarnation: str | None = None
    sequence: int = 0
    watermark_column: str | None = None
    watermark_value: str | None = None
    watermark_rows_id: str | None = None
    watermark_rows_columns: str | None = None
    files_id: str | None = None
    windows_json: str | None = None
    """The windows that have been loaded."""
    refresh_json: str | None = None
    """For an aggregate that follows its input, the versions of the tables that it was last computed from."""
    position_json: str | None = None
    """Where a source that keeps its own position left off."""
    last_run_id: str
    last_status: str
    last_success_at_utc: datetime | None = None
    updated_at_utc: datetime = field(default_factory=now)

    def without_progress(self) -> StateRow:
        prefixes = ("watermark_", "files_", "windows_", "refresh_", "position_")
        progress = [name for name in vars(self) if name.startswith(prefixes)]
        return replace(self, **dict.fromkeys(progress))  # type: ignore[arg-type]

    @property
    def has_progress(self) -> bool:
        return any((self.watermark_value, self.files_id, self.windows_json, self.refresh_json, self.position_json))


@dataclass(kw_only=True)
class IntentRow(Row):
    table = "intents"

    intent_id: str
    table_incarnation: str
    sequence: int
    intent_json: str
    recorded_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class CommitRow(Row):
    """On Databricks, records which intent took a load number. A second row with `is_void` gives the number up."""

    table = "commits"

    table_incarnation: str
    sequence: int
    intent_id: str
    write_json: str
    is_void: bool = False


class FingerprintKind(StrEnum):
    """What a fingerprint with a `kind` records.

    It counts once its run has committed, until a restore undoes that run.
    """

    DELETED = "deleted"
    """A key that an upsert deleted, with the deletion's `sequence_by` values."""
    ABSENT = "absent"
    """A key that `detect_deletes` removed, with a `row_count` of 1, or that has since returned, with -1."""
    OBSOLETE = "obsolete"
    """A quarantined row whose slice was delivered again, or whose key was deleted."""
    KEPT_SLICE = "kept_slice"
    """A slice whose new rows `origin_run_id` all rejected (`row_count` 1), or that a replay has since replaced (-1)."""


@dataclass(kw_only=True)
class FingerprintRow(Row):
    """Hashes, written before the commit and so harmless if it never lands. Without a `kind`, they are:

    - The rows at a watermark, which count once a state names their intent.
    - With `origin_run_id`, the quarantined rows that a replay settled, which count once a run names their intent.
    - With its own run as `origin_run_id`, the rows that a repeated load rejected, which count in the same way.
    - With `sequence_value`, a key and the time at which it was deleted, which count if history shows that deletion.
    """

    table = "fingerprints"

    intent_id: str
    origin_run_id: str | None
    row_fingerprint: str
    row_count: int | None
    sequence_value: str | None
    kind: str | None = None


@dataclass(kw_only=True)
class FileRow(Row):
    """A file that a load read, written before its commit. It counts once it is on the chain from a state's files_id."""

    table = "files"

    files_id: str
    previous_files_id: str | None
    path: str
    size_bytes: int
    modified_at_utc: datetime | None
    content_hash: str | None
    path_digest: str | None = None
    """Identifies the file, since secrets are redacted from `path`."""
    moved_from: str | None = None
    """The `path_digest` that the file had before."""
    slices_json: str | None = None
    """In replace mode, the fingerprints of the slices that the file has rows in."""


@dataclass(kw_only=True)
class ContractRow(Row):
    table = "contracts"

    contract_digest: str
    contract_json: str
    recorded_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class SchemaRow(Row):
    table = "schemas"

    schema_digest: str
    schema_json: str
    recorded_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class AnnotationRow(Row):
    table = "annotations"

    annotation_scope: str
    annotation_type: str
    column_name: str | None
    key: str
    previous_value: str | None
    value: str | None
    action: str
    status: str
    error_message: str | None = None
    applied_sql: str | None = None
    annotation_ts_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class OperationsRow(Row):
    table = "operations"

    business_owner: str | None
    technical_owner: str | None
    steward: str | None
    support_group: str | None
    escalation_group: str | None
    ownership_json: str
    criticality: str | None
    expected_frequency: str | None
    freshness_sla_minutes: int | None
    alert_on_failure: bool
    alert_on_quality_fail: bool
    runbook_url: str | None
    tags_json: str
    status: str = "RECORDED"
    recorded_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class AccessRow(Row):
    table = "access"

    access_type: str
    action: str
    principal: str | None = None
    privilege: str | None = None
    column_name: str | None = None
    function_name: str | None = None
    previous_value: str | None = None
    new_value: str | None = None
    mode: str
    status: str
    drift_status: str | None = None
    is_drift: bool = False
    error_message: str | None = None
    applied_sql: str | None = None
    access_ts_utc: datetime = field(default_factory=now)
    plan_digest: str | None = None
    requested_by: str | None = None
    approved_by: str | None = None
    reason: str | None = None


@dataclass(kw_only=True)
class AppliedAccessRow(Row):
    """All that this product had put in effect on a table, as of one apply."""

    table = "access_applied"

    items_json: str
    plan_digest: str
    applied_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class ImpactRow(Row):
    table = "impact"

    step: str
    consumer: str
    owner: str | None
    transition: str
    issues_json: str
    blocked: bool
    contract_digest_before: str | None
    contract_digest_after: str
    checked_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class ErasureRow(TaskRow):
    """An event of an erasure. With an empty `target_table` it is about the whole, and otherwise about that table."""

    table = "erasures"

    erasure_id: str
    action: str
    status: str
    people_json: str
    """For each kind of person, how many were named."""
    people_digest: str
    """A keyed hash of the whole list of people, by which a second run of the same erasure finds the first."""
    key_check: str
    starts_over: bool = False
    plan_digest: str | None = None
    requested_by: str | None = None
    approved_by: str | None = None
    rejected_by: str | None = None
    reason: str | None = None
    table_incarnation: str | None = None
    rows_removed: int | None = None
    rejected_rows_removed: int | None = None
    files_removed: int | None = None
    found_afterwards: int | None = None
    """The rows and files that the search afterwards found."""
    stamped_at_utc: datetime | None = None
    note: str | None = None
    recorded_at_utc: datetime = field(default_factory=now)


@dataclass(kw_only=True)
class ErasedRow(Row):
    """A person whom an erasure or a lift named, as keyed hashes. It counts once `erasures` records its run."""

    table = "erased"

    erasure_id: str
    action: str
    subject: str
    text_hash: str
    number_hash: str | None
    similar_hash: str | None
    text_key_hash: str | None
    number_key_hash: str | None
    binary_hash: str | None
    recorded_at_utc: datetime


ERASURE_TYPES: tuple[type[Row], ...] = (ErasureRow, ErasedRow)
"""The first erasure creates these."""
# `steps` comes last: once it exists, so do the others.
ROW_TYPES: tuple[type[Row], ...] = (
    RunRow,
    ErrorRow,
    QualityRow,
    QuarantineRow,
    SchemaChangeRow,
    StateRow,
    IntentRow,
    CommitRow,
    FingerprintRow,
    FileRow,
    ContractRow,
    SchemaRow,
    AnnotationRow,
    OperationsRow,
    AccessRow,
    AppliedAccessRow,
    ImpactRow,
    StepRow,
)
_SCHEMAS: dict[type[Row], Schema] = {}
