"""A chain of queries over a load's rows, which remembers its steps so that an error can name the contract's key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.engines.base import Engine, Planner, Relation
from contractforge.errors import ContractError, DataError, SqlError
from contractforge.ingestion.bad_values import ELEMENT
from contractforge.ingestion.columns import COPY_PREFIX, INTERNAL_PREFIX
from contractforge.ingestion.transforming.conversion_flags import ConversionFlags
from contractforge.sources import as_read
from contractforge.sources.listed_files import FILE_NUMBER
from contractforge.sql import build
from contractforge.sql.types import BOOLEAN, STRING, VOID, Schema

KEPT = f"{INTERNAL_PREFIX}kept"
CARRIED = f"{as_read.PREFIX}carried"
"""In a replay, a struct that carries a bad row's bookkeeping columns through the transforms."""
SET_ASIDE = "To set such rows aside, derive a new column with try_cast or the like, and give it a rule."


@dataclass(frozen=True)
class Trial:
    """A conversion that raises no error: its result or null, the condition that it failed, and the reason."""

    value: exp.Expr
    fails: exp.Expr
    reason: str


@dataclass(frozen=True)
class Computed:
    """A column's new value, and the key of the contract that asks for it."""

    path: KeyPath
    value: exp.Expr
    failure: str | None = None
    """The error message if a row's value can't be computed."""
    trial: Trial | None = None
    """What to compute instead, if bad rows are to be quarantined."""


class Pipeline:
    """Rows that gain columns step by step. It remembers the steps, so that a failure can name its cause."""

    def __init__(self, bundle: Bundle, planner: Planner, rows: Relation, flags: ConversionFlags | None = None) -> None:
        self.bundle = bundle
        self.flags = flags
        self.rows = rows
        self._planner = planner
        self._steps: list[tuple[Relation, Computed]] = []

    @property
    def data(self) -> Schema:
        """The columns that are to be stored."""
        return Schema.of(column for column in self.rows.schema if not column.name.startswith(INTERNAL_PREFIX))

    @property
    def copies(self) -> list[str]:
        prefixes = (COPY_PREFIX, as_read.PREFIX) if self.flags else COPY_PREFIX
        return [name for name in self.rows.schema.names if name.startswith(prefixes) or name == FILE_NUMBER]

    def refusal(self, path: KeyPath, message: str) -> ContractError:
        return ContractError(self.bundle.problems([(path, message)]))

    def compute(self, columns: Mapping[str, Computed]) -> None:
        if not columns:
            return
        before, outputs = self.rows, build.columns(self.rows.schema.names)
        values = {name: computed.value for name, computed in columns.items()}
        if self.flags:
            trials = {name: computed.trial for name, computed in columns.items() if computed.trial}
            values |= {name: trial.value for name, trial in trials.items()}
            values = self.flags.computed(values, {name: (trial.fails, trial.reason) for name, trial in trials.items()})
        for name, value in values.items():
            outputs[before.schema[name].name if name in before.schema else name] = value
        try:
            self.rows = self._planner.define(build.select(outputs, before.name))
        except SqlError:
            findings = []
            for computed in columns.values():
                alone = {"value": computed.value, "row": build.column(before.schema.names[0])}
                try:
                    self._planner.define(build.select(alone, before.name))
                except SqlError as error:
                    findings.append((computed.path, str(error)))
            if findings:
                raise ContractError(self.bundle.problems(findings)) from None
            raise
        for name, computed in columns.items():
            if not (found := self.rows.schema[name].type).is_supported:
                raise self.refusal(computed.path, f"this gives {found}, a type that can't be loaded; cast it")
        for name, computed in columns.items():
            failure = None if self.flags and computed.trial else computed.failure
            self._steps.append((before, Computed(computed.path, values[name], failure)))

    def project(self, outputs: Mapping[str, exp.Expr]) -> None:
        """Replace all columns with `outputs`."""
        self.rows = self._planner.define(build.select({**build.columns(self.copies), **outputs}, self.rows.name))
        if self.flags:
            self.flags.projected(outputs)

    def explode(self, name: str, generator: str) -> None:
        """Each row records its element's position, so that replaying a bad element doesn't load the others again."""
        outputs, value = build.columns(self.rows.schema.names), build.column(name)
        if not self.flags:
            self.project(outputs | {name: build.call(generator, value)})
            return
        self.project(outputs | {name: build.call(generator, self.flags.numbered(self.rows.schema[name]))})
        position = build.call("concat_ws", "", build.column(ELEMENT), build.field(value, "at"))
        self.project(outputs | {name: build.field(value, "item"), ELEMENT: position})

    def flag_bad_rows(self) -> None:
        """Call once the transforms are done. The filter keeps a row if it depends on a bad value of that row."""
        if not (flags := self.flags):
            return
        names = [n for n in self.rows.schema.names if n in (CARRIED, ELEMENT) or not as_read.is_added(n)]
        is_unfiltered = flags.is_unknown(build.column(KEPT))
        kept = {KEPT: build.any_of([is_unfiltered, build.is_true(build.column(KEPT))])}
        outputs = build.columns(names) | kept | flags.verdict(self.rows.schema, names, is_unfiltered)
        self.rows, self.flags = self._planner.define(build.select(outputs, self.rows.name)), None

    def join(self, other: exp.Query, on: exp.Expr) -> None:
        """Add the columns of the matching row of `other`, which must have at most one match for each row."""
        query = build.select(build.columns([*self.rows.schema.names, *other.named_selects]), self.rows.name)
        self.rows = self._planner.define(build.join(query, other, "other", on, side="LEFT"))

    def is_empty(self, engine: Engine, name: str) -> bool:
        """Whether a text column is null in every row. In an empty file, every column is inferred as text."""
        if self.data[name].type != STRING:
            return False
        return not engine.fetch(build.select({"n": build.call("count", build.column(name))}, self.rows.name))[0]["n"]

    def compute_conditions(self, conditions: Mapping[str, Computed]) -> None:
        self.compute(conditions)
        for name, computed in conditions.items():
            if (found := self.rows.schema[name].type) not in (BOOLEAN, VOID):
                raise self.refusal(computed.path, f"expected a condition, but this gives {found}")

    def find_fault(self, engine: Engine) -> None:
        """After the whole query has failed, run the steps one by one, and raise an error for the first that fails."""
        for rows, computed in self._steps:
            values = build.select({"value": computed.value}, rows.name)
            try:
                engine.fetch(build.select({"n": build.call("count", build.column("value"))}, values))
            except DataError as error:
                cause = f"{str(error).rstrip('.')}. {SET_ASIDE}"
                raise DataError(str(self.bundle.locator.problem(computed.path, computed.failure or cause))) from None
