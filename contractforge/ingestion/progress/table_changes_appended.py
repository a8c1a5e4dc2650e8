"""`read.changes` in append mode: the load reads the rows that the source has gained. Equal rows count one for one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from contractforge.contracts.bundle import digest_of
from contractforge.engines.base import Apart, Relation
from contractforge.errors import ContractForgeError, DataError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.progress.appended_rows import last_writing_run
from contractforge.ingestion.progress.base import Checkpoint
from contractforge.ingestion.progress.changed_rows import GAINED, around_commits, changed_rows
from contractforge.ingestion.progress.following_state import Appended, Input, is_covered
from contractforge.ingestion.progress.repeatability import window_across
from contractforge.ingestion.progress.stored_matches import without_stored_rows
from contractforge.ingestion.progress.table_changes import GONE, SOURCE, FullReadNeededError, TableChanges
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.volatility import run_independent_columns
from contractforge.ledger.rows import RunRow
from contractforge.plurals import counted
from contractforge.sql import build
from contractforge.sql.types import INT, Schema
from contractforge.storage.base import Table
from contractforge.storage.versions import Break

_KEYS_THAT_MAKE_VALUES = ("column_mapping", "shape", "schemas", "transform")


def _recipe(contract: Mapping[str, Any]) -> str:
    return digest_of([contract.get(key) for key in _KEYS_THAT_MAKE_VALUES])


class GainedRows(TableChanges):
    _stored: Appended | None = None
    """How the table's rows of this source were made. None if it has none."""
    _earlier: RunRow | None = None
    """The last load that wrote rows of this source."""
    _reason_to_match: str | None = None

    def _find_changes(self, table: Table) -> str | None:
        earlier = self._earlier = last_writing_run(self._bundle, self._record, self._record.other_writers())
        if self._last and not (self._last.appended and is_covered(self._record.history, self._last, earlier)):
            self._last = None
        self._stored = self._last.appended if self._last else self._unrecorded(table, earlier)
        source, last = self._followed()
        commits = self._commits(source, last)
        if is_altered := commits is Break.ALTERED:
            commits = [last.inputs[str(SOURCE)].number + 1, source.table.version or 0]
        if isinstance(commits, Break):
            raise FullReadNeededError(f"the source {commits}")
        if not commits:
            return None
        changed = self._changed_rows(source, commits)
        gained, lost, has_copies = self._totals(changed)
        if lost and is_altered:  # the new columns may make the old rows look new
            raise FullReadNeededError(f"the source {Break.ALTERED}")
        if lost:
            self._record.warnings.append(
                f"the source has lost or changed {counted(lost, 'row')}, and an append keeps the earlier ones; "
                "to follow updates and deletions, use a keyed mode"
            )
        if not gained:
            return None
        self._rows = self._gained_rows(changed, has_copies=has_copies)
        return f"the {counted(gained, 'row')} that the source has gained"

    def _unrecorded(self, table: Table, earlier: RunRow | None) -> Appended | None:
        """How the stored rows were made, for a table that was adopted or loaded without `read.changes`."""
        if earlier is None and self._record.history.has_other_bundles():
            return None
        contract = self._record.ledger.contract(earlier.contract_digest) if earlier else self._bundle.resolved
        return Appended((contract and _recipe(contract)) or None, [name.lower() for name in table.schema.names], [])

    def _changed_rows(self, source: Input, commits: Sequence[int]) -> Relation:
        try:
            versions = around_commits(self._engine, source.table, commits)
            now = source.table.schema
            alike = Apart(self._with_columns(versions.before, now), self._with_columns(versions.after, now))
            return changed_rows(self._engine, alike, self._used_columns(source))
        except ContractForgeError:
            raise FullReadNeededError(GONE) from None

    def _with_columns(self, rows: Relation, wanted: Schema) -> Relation:
        """An earlier version under today's columns. A new name in a lost column's place is taken for a rename."""
        if rows.schema == wanted:
            return rows
        lost = {at: column for at, column in enumerate(rows.schema) if column.name not in wanted}
        values = {}
        for at, column in enumerate(wanted):
            if column.type.is_supported:
                found = rows.schema.find(column.name) or lost.get(at)
                values[column.name] = build.try_cast(build.column(found.name) if found else exp.Null(), column.type)
        return self._engine.define(build.select(values, rows.name))

    def _totals(self, changed: Relation) -> tuple[int, int, bool]:
        """The rows gained, the rows lost, and whether a row was gained more than once."""
        copies = build.column(GAINED)
        totals = {end: build.call("sum", build.call(end, copies, 0)) for end in ("greatest", "least")}
        [found] = self._engine.fetch(build.select(totals | {"most": build.call("max", copies)}, changed.name))
        return int(found["greatest"] or 0), -int(found["least"] or 0), (found["most"] or 0) > 1

    def _gained_rows(self, changed: Relation, *, has_copies: bool) -> Relation:
        values = build.columns(name for name in changed.schema.names if name != GAINED)
        each = build.call("explode", build.call("array_repeat", 1, build.cast(build.column(GAINED), INT)))
        copies = {f"{INTERNAL_PREFIX}copy": each} if has_copies else {}
        gained = build.select(values | copies, changed.name, where=build.operator(exp.GT, build.column(GAINED), 0))
        return self._engine.define(build.select(values, gained))

    def _prepare_for_all_rows(self, reason: str) -> None:
        if self._stored is None:
            return
        self._reason_to_match = reason
        if self._stored.recipe != _recipe(self._bundle.resolved):
            raise self._refusal("the contract's transforms have changed since some of its rows were loaded")
        if (where := window_across((), self._ingestion, self._context)) and not where.startswith("quality_rules"):
            raise self._refusal(f"{where} has a window function, whose values depend on which rows a load reads")
        if any(each != self._earlier for each in self._record.other_writers().active):
            raise self._refusal("other bundles have loaded rows into it too")

    def _refusal(self, obstacle: str) -> DataError:
        return DataError(
            f"{self._reason_to_match}, so the source's new rows can only be found by comparing it with "
            f"{self._bundle.target}. But {obstacle}, so rows could be doubled or missed, and nothing was written. "
            "Run a full refresh, which drops the rows that the source no longer has"
        )

    def _columns(self, staged: Staged) -> list[str]:
        return [name.lower() for name in run_independent_columns(self._ingestion, staged.data).names]

    def settle(self, staged: Staged) -> Staged:
        if not (self._reason_to_match and self._stored and self._table):
            return staged
        columns, before = self._columns(staged), set(self._stored.last_columns)
        if before - set(columns) and set(columns) - before:
            raise self._refusal("the source has both lost and gained columns")
        common = [name for name in columns if name in self._stored.columns and name in self._table.schema]
        stored = self._engine.scan(self._table)
        if (matched := without_stored_rows(self._engine, staged, stored, common, columns)) is None:
            raise self._refusal("some rows differ only in columns that its earlier rows lack")
        return matched

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        recipe, columns = _recipe(self._bundle.resolved), self._columns(staged)
        stored = self._stored or Appended(recipe, columns, columns)
        common = [name for name in columns if name in stored.columns]
        made = Appended(recipe if recipe == stored.recipe else None, common, columns)
        self._basis = replace(self._basis, appended=made)
        return super().advance(staged, checkpoint)

    def read_again(self, staged: Staged) -> exp.Expr | None:
        return build.literal(self._reason_to_match is not None)
