"""The base class of the quality rules, and the arguments that a load passes to their methods."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar, cast

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import Mention, in_keys, in_list
from contractforge.contracts.quality import OnQualityFail, Severity
from contractforge.engines.base import Engine, Relation
from contractforge.quality.checks import Check
from contractforge.sql.types import Schema

Setting = TypeVar("Setting")


@dataclass(frozen=True)
class Condition:
    """A condition that each good row meets."""

    name: str
    path: KeyPath
    passes: exp.Expr
    severity: Severity
    reason: str
    binding: bool = False
    """A row that fails the condition is never written, whatever `on_quality_fail` says."""

    def effect(self, on_fail: OnQualityFail) -> OnQualityFail:
        if self.severity is not Severity.QUARANTINE:
            return OnQualityFail.FAIL if self.severity is Severity.ABORT else OnQualityFail.WARN
        return OnQualityFail.QUARANTINE if self.binding and on_fail is OnQualityFail.WARN else on_fail


@dataclass(frozen=True)
class RowsRead:
    """Every row that a load has read, with SQL conditions for what has become of a row."""

    engine: Engine
    relation: Relation
    is_checked: exp.Expr
    """True unless the row was filtered out, already loaded or deduplicated."""
    is_rejected: exp.Expr
    is_deletion: exp.Expr
    duplicates: dict[frozenset[str], tuple[int, int]] = field(default_factory=dict)
    """The duplicates counted so far, by their columns, so that two rules on one key share a query."""


@dataclass(frozen=True)
class PlannedTable:
    engine: Engine
    schema: Schema
    after: Callable[[Sequence[str]], exp.Query]
    """Selects these columns of the rows that would be current after the load."""


class Rule(Generic[Setting]):
    """A rule overrides the methods that it needs. A load calls them in this order, all before its commit."""

    key: ClassVar[str | None] = None
    """The rule's key under `quality_rules`. None for a rule that other keys of the contract imply."""
    severity: ClassVar[Severity]

    def __init__(self, ingestion: Ingestion) -> None:
        self.ingestion = ingestion
        self.path: KeyPath = ["quality_rules", self.key] if self.key else []
        self.setting = cast(Setting, getattr(ingestion.quality_rules, self.key) if self.key else None)

    def for_replay(self) -> Setting:
        """The setting that applies when quarantined rows are replayed."""
        return self.setting

    def columns(self) -> list[Mention]:
        """The columns that the rule needs. By default, the setting's items if it is a list, or else its keys."""
        if isinstance(self.setting, Mapping):
            return in_keys(self.path, self.setting)
        return in_list(self.path, self.setting) if isinstance(self.setting, tuple) else []

    def check_columns(self, names: Sequence[str]) -> Iterable[Check]:
        """Check the names of the columns. Validation does this too, without reading a row."""
        return ()

    def conditions(self, schema: Schema) -> Iterable[Condition]:
        """The SQL conditions that each row must meet."""
        return ()

    def check_count(self, count: int) -> Iterable[Check]:
        """Check the number of rows. Also called, with 0, for an empty source that has no columns."""
        return ()

    def aggregates(self, rows: RowsRead) -> Sequence[exp.Expr]:
        """The values that `check_rows` needs. One query computes them for all rules."""
        return ()

    def check_rows(self, rows: RowsRead, values: Sequence[Any]) -> Iterable[Check]:
        return ()

    def check_table(self, table: PlannedTable) -> Iterable[Check]:
        return ()

    def result(self, name: str, failed_count: int, message: str, observed: float | None = None) -> Check:
        effect = OnQualityFail.WARN if self.severity is Severity.WARN else OnQualityFail.FAIL
        return Check(name, self.severity, effect, failed_count, message, observed)


def applies_to_deletions(ingestion: Ingestion, columns: Sequence[str]) -> bool:
    """Rules on the columns that a deletion doesn't need skip deletions."""
    return set(map(str.lower, columns)) <= set(map(str.lower, ingestion.identifying_columns))
