"""The base class of the quality rules, and the arguments that a load passes to their methods."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Generic, Protocol, TypeVar, cast

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import Mention, in_keys, in_list
from contractforge.contracts.placeholders import Resolve
from contractforge.contracts.quality import OnQualityFail, Reference, Severity
from contractforge.engines.base import Engine, Relation
from contractforge.errors import ContractError
from contractforge.ledger.rows import Counts
from contractforge.quality.checks import Check
from contractforge.quality.examples import Examples
from contractforge.sql.types import Schema

Setting = TypeVar("Setting")


class UnfitRuleError(Exception):
    """A rule's setting doesn't fit the columns. `blaming_the_contract` gives it its file and line."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.finding = (path, message)


class MissingTableError(Exception):
    """A table that a rule reads does not exist."""


@contextmanager
def blaming_the_contract(bundle: Bundle) -> Iterator[None]:
    try:
        yield
    except UnfitRuleError as error:
        raise ContractError(bundle.problems([error.finding])) from None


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
    shown: tuple[str, ...] = ()
    """The columns whose values the message gives for a few failing rows."""
    unless_in: Reference | None = None
    """A row that fails `passes` still passes if this referenced table has its key."""
    is_accepted: bool = False

    def effect(self, on_fail: OnQualityFail) -> OnQualityFail:
        if self.is_accepted and not self.binding:
            return OnQualityFail.WARN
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
    is_bad: exp.Expr = field(default_factory=exp.false)
    """True if a value didn't convert. The row has a null in its place."""
    place_in_log: tuple[str, ...] = ()
    """For a log that a keyed mode applies, the columns that tell a key's changes apart."""


@dataclass(frozen=True)
class PlannedTable:
    engine: Engine
    schema: Schema
    after: Callable[[Sequence[str]], exp.Query]
    """Selects these columns of the rows that would be current after the load."""


class PlannedLoad(Protocol):
    """A load whose write is worked out, and not yet made."""

    engine: Engine
    examples: Examples
    resolve: Resolve
    as_of: datetime
    """The time of the run or, if that is earlier, the end of its window."""
    is_as_of_a_window: bool

    @property
    def counts(self) -> Counts: ...

    def after(self) -> Relation | None:
        """All the rows and columns that the table would have. None if there would be no table."""

    def table(self, parts: Sequence[str]) -> Relation:
        """A table of the warehouse as it is now. Raises `MissingTableError`."""

    def removal(self) -> tuple[int, int]:
        """How many current rows the load removes, and out of how many."""

    def earlier_reads(self, most: int) -> list[int]:
        """The rows read by each of the last loads that this one can be compared with."""


class Rule(Generic[Setting]):
    """A rule overrides the methods that it needs. A load calls them in this order, all before its commit."""

    key: ClassVar[str | None] = None
    """The rule's key under `quality_rules`. None for a rule that other keys of the contract imply."""
    severity: ClassVar[Severity]
    """The default, unless `severities` gives another."""
    is_repeatable: ClassVar[bool] = True
    """False if the same rows may get another result on another day. An unchanged source is then still loaded."""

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

    def check_load(self, load: PlannedLoad) -> Iterable[Check]:
        return ()

    def when_repeated(self, check: Check) -> Check:
        """The rule's result for a load that skips an unchanged source, given the last load's result."""
        return check

    def severity_of(self, name: str, own: Severity | None = None) -> Severity:
        """The severity from `severities` by the result's name, then by the rule's key, then `own`, then the default."""
        given = {key.lower(): value for key, value in self.ingestion.quality_rules.severities.items()}
        return (self.key and (given.get(name.lower()) or given.get(self.key))) or own or self.severity

    def condition(
        self, name: str, path: KeyPath, passes: exp.Expr, reason: str, shown: tuple[str, ...] = ()
    ) -> Condition:
        return Condition(name, path, passes, self.severity_of(name), reason, shown=shown)

    def result(self, name: str, failed_count: int, message: str, observed: float | None = None) -> Check:
        severity = self.severity_of(name)
        effect = OnQualityFail.WARN if severity is Severity.WARN else OnQualityFail.FAIL
        return Check(name, severity, effect, failed_count, message, observed, binding=self.key is None)


def applies_to_deletions(ingestion: Ingestion, columns: Sequence[str]) -> bool:
    """Rules on the columns that a deletion doesn't need skip deletions."""
    return set(map(str.lower, columns)) <= set(map(str.lower, ingestion.identifying_columns))
