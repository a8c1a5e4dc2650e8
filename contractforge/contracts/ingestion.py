"""The ingestion contract: what is read, how it is reshaped and checked, and how it is written."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from contractforge.contracts.documents import value_at
from contractforge.contracts.execution import Execution
from contractforge.contracts.fields import (
    ByColumn,
    Count,
    FreeMap,
    Listed,
    Model,
    Name,
    Names,
    RowExpression,
    Seconds,
    Text,
    TolerantModel,
    TypeName,
    Word,
    as_word,
    parsed_by,
)
from contractforge.contracts.lookback import parse_lookback
from contractforge.contracts.modes import MODE_ALIASES, traits_of
from contractforge.contracts.modes import Mode as Mode
from contractforge.contracts.names import NamePart
from contractforge.contracts.quality import OnBadValue, OnQualityFail, QualityRules
from contractforge.contracts.refresh import Refresh
from contractforge.contracts.shape import JsonType, Shape
from contractforge.contracts.sources import AnySource, Log
from contractforge.contracts.transforms import Transform
from contractforge.sql.types import Column, Schema, parse_type

RESERVED_COLUMNS = ("ingestion_ts_utc", "__run_id")
RUN_LABELS = ("parent_run_id", "run_group_id", "master_job_id", "master_run_id")
"""The keys whose only effect is to be copied to the run's row in the control tables."""


def _mode_named(name: Any) -> Any:
    if isinstance(name, str) and name.startswith("custom:"):
        raise ValueError("custom: modes are not supported yet")
    return MODE_ALIASES.get(name, name) if isinstance(name, str) else name


class SchemaPolicy(StrEnum):
    PERMISSIVE = "permissive"
    ADDITIVE_ONLY = "additive_only"
    STRICT = "strict"


class IdempotencyPolicy(StrEnum):
    ALWAYS_RUN = "always_run"
    SKIP_IF_SUCCESS = "skip_if_success"
    RERUN_IF_FAILED = "rerun_if_failed"
    FAIL_IF_SUCCESS = "fail_if_success"


class Target(Model):
    catalog: NamePart = "main"
    schema_name: NamePart | None = Field(None, alias="schema")
    table: NamePart
    catalog_type: Text | None = None


class DeclaredColumn(Model):
    type: TypeName
    nullable: bool = True
    unit: Name | None = None
    renamed_from: Names = ()


class DatabricksExtension(Model):
    model_config = ConfigDict(extra="allow")
    synonyms = {"partition_column": "partition_columns"}

    delta_properties: dict[str, Text] = {}
    partition_columns: Names = ()
    cluster_columns: Names = ()
    zorder_columns: Names = ()
    allow_type_widening: bool = False
    optimize_after_write: bool = False
    merge_strategy: Word[Literal["delta", "delta_by_partition", "replace_partitions"]] | None = None
    merge_partition_column: Name | None = None
    replace_partitions_source_complete: bool = False


class Extensions(TolerantModel):
    databricks: DatabricksExtension = DatabricksExtension()


def _type_shorthand(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


def _with_the_sources_watermark(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Default `watermark_columns` to the source's `incremental.watermark_column`."""
    column = value_at(data, ["source", "incremental", "watermark_column"])
    if not isinstance(column, str) or data.get("watermark_columns"):
        return data
    renamed = mapping if isinstance(mapping := data.get("column_mapping"), Mapping) else {}
    names = (new for old, new in renamed.items() if str(old).lower() == column.lower())
    return {**data, "watermark_columns": [next(names, column)]}


def _with_partitions_as_slices(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Rewrite an upsert with `merge_strategy: replace_partitions` as a replace by its `merge_partition_column`."""
    extension = value_at(data, ["extensions", "databricks"])
    strategy, column = value_at(extension, ["merge_strategy"]), value_at(extension, ["merge_partition_column"])
    mode = str(as_word(data.get("mode")))
    traits = traits_of(MODE_ALIASES.get(mode, mode))
    if as_word(strategy) == "replace_partitions" and column and traits.takes_merge_strategy:
        return {**data, "mode": Mode.REPLACE.value, "replace_by": [column]}
    return data


class Ingestion(Model):
    source: AnySource
    target: Target
    layer: NamePart = "bronze"
    mode: Word[Annotated[Mode, BeforeValidator(_mode_named)]] = Mode.APPEND

    merge_keys: Names = ()
    replace_by: Names = ()
    refresh: Refresh | None = None
    delete_when: RowExpression | None = None
    sequence_by: Names = ()
    detect_deletes: bool = False
    hash_keys: Names = ()
    hash_exclude_columns: Names = ()
    hash_strategy: Word[Literal["explicit", "all_columns_except"]] | None = None
    scd2_change_columns: Names = ()
    scd2_effective_from_column: Name | None = None
    scd2_sequence_by: Name | None = None
    scd2_apply_as_deletes: RowExpression | None = None
    scd2_late_arriving_policy: Word[Literal["apply", "ignore", "reject"]] = "apply"
    schema_policy: Word[SchemaPolicy] = SchemaPolicy.PERMISSIVE

    select_columns: Names = ()
    column_mapping: ByColumn[Name] = {}
    filter_expression: RowExpression | None = None
    transform: Transform = Transform()
    shape: Shape | None = None
    schemas: dict[str, JsonType] = {}
    quality_rules: QualityRules = QualityRules()
    on_quality_fail: Word[OnQualityFail] = OnQualityFail.FAIL
    on_bad_value: Word[OnBadValue] = OnBadValue.FAIL
    columns: ByColumn[Annotated[DeclaredColumn, BeforeValidator(_type_shorthand)]] = {}
    drop_columns: Names = ()
    grain: Names = ()
    subjects: ByColumn[Names] | None = None

    watermark_columns: Names = ()
    watermark_lookback: Annotated[Name, parsed_by(parse_lookback)] | None = None
    idempotency_key: Name | None = None
    idempotency_policy: Word[IdempotencyPolicy] = IdempotencyPolicy.ALWAYS_RUN
    retry_attempts: Count | None = None
    retry_backoff_seconds: Seconds | None = None
    dry_run: bool = False
    allow_empty: bool = False
    extensions: Extensions = Extensions()
    execution: Execution = Execution()

    description: Text | None = None
    owner: Text | None = None
    domain: Text | None = None
    sla: Any = None
    tags: Any = None
    runtime_parameters: FreeMap = {}
    naming: FreeMap = {}
    applied_presets: Listed[Text] = ()
    parent_run_id: Text | None = None
    run_group_id: Text | None = None
    master_job_id: Text | None = None
    master_run_id: Text | None = None

    @classmethod
    def canonical(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        return _with_the_sources_watermark(_with_partitions_as_slices(data))

    @property
    def reshaping(self) -> tuple[list[str], Shape] | None:
        """The `shape` block with its key path, which is at the top level or under `transform`."""
        if self.shape:
            return ["shape"], self.shape
        return (["transform", "shape"], self.transform.shape) if self.transform.shape else None

    @property
    def declared_schema(self) -> Schema:
        """The names and types under `columns`."""
        return Schema.of(Column(name, parse_type(column.type)) for name, column in self.columns.items())

    @property
    def never_null_columns(self) -> tuple[str, ...]:
        """The columns that a load checks for nulls even without a `not_null` rule."""
        return *self.identifying_columns, *(name for name, column in self.columns.items() if not column.nullable)

    @property
    def subject_columns(self) -> dict[str, tuple[str, ...]]:
        """Each kind of person under `subjects`, in lower case, to the columns that identify such a person."""
        return {kind.lower(): columns for kind, columns in (self.subjects or {}).items() if columns}

    def disclaims(self, kind: str) -> bool:
        """Whether the contract says that its rows hold nobody of this kind."""
        named = {name.lower(): columns for name, columns in (self.subjects or {}).items()}
        return self.subjects == {} or named.get(kind) == ()

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that identify a row of the target."""
        return next(filter(None, (getattr(self, key) for key in self.mode.traits.keys_from)), ())

    @property
    def sequence_column(self) -> str | None:
        """The column that tells the versions of one key apart within a batch."""
        return self.scd2_sequence_by if self.mode.traits.keeps_history else None

    @property
    def version_columns(self) -> tuple[str, ...]:
        """The columns that order a key's versions in a history. They are not compared for changes."""
        named = (self.scd2_sequence_by, self.scd2_effective_from_column) if self.mode.traits.keeps_history else ()
        return tuple(filter(None, named))

    @property
    def change_order(self) -> tuple[str, ...]:
        """In an upsert, the columns that say which change of a key is the latest."""
        return self.sequence_by if self.mode.traits.orders_changes else ()

    @property
    def own_order(self) -> list[tuple[str, ...]]:
        """The paths of the contract keys that choose among rows with the same merge key, such as `sequence_by`."""
        named = ("sequence_by", "scd2_sequence_by", "scd2_effective_from_column")
        paths: list[tuple[str, ...]] = [(key,) for key in named if getattr(self, key)]
        return paths + [("transform", "deduplicate")] * bool(self.transform.deduplicate)

    @property
    def reads_log(self) -> bool:
        """Whether the source's rows carry change metadata: the kind of change, and its position in the source's log."""
        if self.source.log is Log.MESSAGES:
            return self.mode.is_keyed and not (self.own_order or self.watermark_columns or self.execution.windowing)
        return self.source.log is Log.CHANGES

    @property
    def applies_log(self) -> bool:
        """Whether the log's changes are applied to the table, as in a keyed mode. An append stores them as rows."""
        return self.reads_log and self.mode.is_keyed

    @property
    def reads_changes(self) -> bool:
        return self.reads_log or self.source.read.changes

    @property
    def applies_changes(self) -> bool:
        return self.reads_changes and self.mode.is_keyed

    @property
    def reads_whole_source(self) -> bool:
        return self.mode.traits.reads_whole_source and not self.applies_changes

    @property
    def window_columns(self) -> tuple[str, ...]:
        """The column that assigns a row to a window. Empty without windows."""
        windowing = self.execution.windowing
        return () if windowing is None else (windowing.column,) if windowing.column else self.watermark_columns[:1]

    @property
    def slice_columns(self) -> tuple[str, ...]:
        """In replace mode, the columns that say which slice a row belongs to."""
        return (self.replace_by or self.window_columns) if self.mode.traits.replaces_slices else ()

    @property
    def identifying_columns(self) -> tuple[str, ...]:
        """The key, slice, ordering, watermark and window columns. A row that marks a deletion needs no others."""
        order = *self.version_columns, *self.change_order, *self.watermark_columns, *self.window_columns
        return *self.keys, *self.slice_columns, *order

    @property
    def deletion_key(self) -> str:
        """The contract key that holds `deletion_condition`."""
        return "scd2_apply_as_deletes" if self.mode.traits.keeps_history and not self.delete_when else "delete_when"

    @property
    def deletion_condition(self) -> str | None:
        """The condition of a row that deletes its key or its slice."""
        return getattr(self, self.deletion_key) if self.mode.traits.takes_deletions else None

    @property
    def lookback(self) -> str | None:
        """`watermark_lookback`, or None if the mode would duplicate the rows that are read again."""
        return self.watermark_lookback if self.mode.traits.matches_stored_rows else None

    @property
    def listed_compared(self) -> tuple[str, ...]:
        """The columns to compare for changes, if the contract lists them."""
        if self.mode.traits.keeps_history:
            return self.scd2_change_columns
        is_listed = self.mode.traits.compares_hash_keys and self.hash_strategy != "all_columns_except"
        return self.hash_keys if is_listed and self.merge_keys else ()
