"""`read.changes` in a keyed mode: the load reads all of the source's rows of each key that has changed.

So it gives those keys the rows that a full refresh would. Whenever that is in doubt, it reads every key's.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.column_origins import altered_columns
from contractforge.engines.base import Relation, total_rows
from contractforge.errors import ContractForgeError
from contractforge.ingestion.columns import INTERNAL_PREFIX, rename_columns
from contractforge.ingestion.progress.changed_rows import around_commits, changed_rows, is_mostly_rewritten
from contractforge.ingestion.progress.following_state import Basis, Input
from contractforge.ingestion.progress.foreign_changes import foreign_change
from contractforge.ingestion.progress.repeatability import unrepeatable_choice, window_across
from contractforge.ingestion.progress.slice_rows import near_changes, rows_in
from contractforge.ingestion.progress.table_changes import GONE, FullReadNeededError, TableChanges
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Outcome, Staged, has_outcome
from contractforge.ingestion.transforming.key_recipe import KeyRecipe
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.plurals import counted
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import Column
from contractforge.storage.base import Table
from contractforge.storage.versions import Break


def _alias(key: str) -> str:
    return f"{INTERNAL_PREFIX}changed_{key.lower()}"


class ChangedKeys(TableChanges):
    _keys: Relation | None = None
    """Each changed key once, with null as a value like any other. `_alias` names its columns."""
    _has_other_keys = False
    """Whether `_rows` has rows of other keys too, since only the transforms tell a row's key."""

    def _find_changes(self, table: Table) -> str | None:
        source, last = self._followed()
        if (
            reason := self._basis.difference(last)
            or unrepeatable_choice(self._ingestion, self._context, source.table.schema.names)
            or self._foreign(table, last)
        ):
            raise FullReadNeededError(reason)
        if isinstance(commits := self._commits(source, last), Break):
            raise FullReadNeededError(f"the source {commits}")
        if not commits:
            return None
        if reason := self._why_keys_depend_on_others():
            raise FullReadNeededError(reason)
        changed = self._changed_rows(source, commits)
        keys = self._keys_of(changed, table)
        if not (count := total_rows(self._engine, keys)):
            return None
        self._keys, self._rows = keys, self._rows_with_like_keys(source, changed, keys)
        return f"the rows of {counted(count, 'changed key')}"

    def _why_keys_depend_on_others(self) -> str | None:
        """Why a key's result may change with another key's rows."""
        ingestion, rule = self._ingestion, self._ingestion.transform.deduplicate
        if rule and not set(map(str.lower, ingestion.keys)) <= set(map(str.lower, rule.keys)):
            return "transform.deduplicate compares rows of different keys"
        where = window_across(ingestion.keys, ingestion, self._context)
        return where and f"{where} has a window function over rows of different keys"

    def _foreign(self, table: Table, last: Basis) -> str | None:
        history = self._record.history
        return foreign_change(table, history.finished_run(run_id=last.run_id), replays_in=history)

    def _changed_rows(self, source: Input, commits: Sequence[int]) -> Relation:
        """The changed rows, in both their old and their new form."""
        names = self._used_columns(source)
        try:
            versions = around_commits(self._engine, source.table, commits)
            if is_mostly_rewritten(versions):
                raise FullReadNeededError("most files of the source were rewritten")
            changed = changed_rows(self._engine, versions, names)
        except ContractForgeError:
            raise FullReadNeededError(GONE) from None
        return self._engine.define(build.select(build.columns(names), changed.name))

    def _keys_of(self, changed: Relation, table: Table) -> Relation:
        values = {_alias(key): build.column(key) for key in self._ingestion.keys}
        try:
            keyed = KeyRecipe(self._bundle).applied(self._engine, changed, table.schema, self._context.placeholder)
            return self._engine.materialize(build.distinct(values, keyed.rows.name))
        except ContractForgeError:  # it may be a row that has since been corrected
            raise FullReadNeededError("the key of a changed row can't be computed") from None

    def _rows_with_like_keys(self, source: Input, changed: Relation, keys: Relation) -> Relation:
        """The source's rows that match a changed key in each key column that comes unaltered from the source."""
        engine, ingestion, scan = self._engine, self._ingestion, source.rows
        plain = set(map(str.lower, ingestion.keys)) - altered_columns(ingestion)
        by: dict[str, exp.Expr] = {
            _alias(new): build.column(old)
            for new, old in rename_columns(ingestion, changed.schema.names).renamed.items()
            if new.lower() in plain and scan.schema[old].type == keys.schema[_alias(new)].type
        }
        self._has_other_keys = len(by) < len(keys.schema.names)
        if not by:
            return scan
        parts = build.columns(by)
        wanted = engine.define(build.distinct(parts, keys.name))
        near = near_changes(engine, scan, changed, list(by.values()), source.table.info.partition_columns)
        return engine.define(rows_in(near, changed.schema.names, by, wanted))

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        """The other keys' rows are left out, and not counted as read."""
        if self._keys and self._has_other_keys:
            rows, by = pipeline.rows, {_alias(key): build.column(key) for key in self._ingestion.keys}
            pipeline.rows = self._engine.define(rows_in(rows.name, rows.schema.names, by, self._keys))

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        """A key whose row is quarantined counts as present. The snapshot mode finds its absent keys by itself."""
        key = [self._as_stored(staged.data[name]) for name in self._ingestion.keys]

        def distinct(values: dict[str, exp.Expr], rows: Relation, where: exp.Expr | None = None) -> Relation:
            typed = build.select({c.name: build.try_cast(values[c.name], c.type) for c in key}, rows.name, where=where)
            names = build.columns(values)
            has_key = build.all_of(map(build.is_not_null, names.values()))
            return self._engine.define(build.distinct(names, typed, where=has_key))

        changed = self._keys and distinct({c.name: build.column(_alias(c.name)) for c in key}, self._keys)
        present = None
        if not self._ingestion.mode.traits.deactivates_absent_keys:
            present = distinct(build.columns(c.name for c in key), staged.rows, has_outcome(Outcome.CHECKED))
        return replace(scope, mirrors=True, changed_keys=changed, source_keys=present)

    def _as_stored(self, column: Column) -> Column:
        """The column in the table's type, unless this load widens that type."""
        stored = self._table.schema.find(column.name) if self._table else None
        return stored if stored and fits(column.type, stored.type) else column

    def read_again(self, staged: Staged) -> exp.Expr | None:
        """Matches rows with a null key.

        Other rejected rows are quarantined again, as their earlier ones become obsolete.
        """
        return build.any_of(build.is_null(build.column(key)) for key in self._ingestion.keys)
