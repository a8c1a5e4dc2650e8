"""Keeps a load from removing keys or emptying slices when a bad row's key or slice can't be read."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, count_rows
from contractforge.errors import DataError
from contractforge.ingestion import bad_values
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Outcome, Staged, has_outcome
from contractforge.sql import build
from contractforge.storage.base import Table


class BadRows(Progress):
    """Must come after the other kinds of progress, since it checks the scope that they set."""

    def __init__(self, ingestion: Ingestion, engine: Engine, record: RunRecord, table: Table | None) -> None:
        self._ingestion, self._engine, self._record, self._table = ingestion, engine, record, table

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        ingestion, traits = self._ingestion, self._ingestion.mode.traits
        self._check_bad_row_count(staged)
        if self._record.run.full_refresh or ingestion.refresh:
            return scope
        if scope.lacks_keys:
            self._warn("detect_deletes removed no key")
        if traits.deactivates_absent_keys and not ingestion.applies_changes and self._count(staged, ingestion.keys):
            self._warn("the snapshot deactivated no key")
            return replace(scope, lacks_keys=True)
        if traits.replaces_slices and self._count(staged, ingestion.slice_columns) and self._empties(staged, scope):
            raise DataError(
                f"a bad row has no readable {', '.join(ingestion.slice_columns)}, so it may belong to a slice "
                "that this load would empty, and nothing was loaded; correct it (on_bad_value: fail gives its place)"
            )
        return scope

    def _check_bad_row_count(self, staged: Staged) -> None:
        run, ingestion = self._record.run, self._ingestion
        overwrites = ingestion.mode.traits.replaces_all_rows and self._table is not None
        rule = next((each for each in staged.rules if each.path == bad_values.RULE.path), None)
        if not (rule and (run.dry_run or overwrites)):
            return
        bad, accepted = count_rows(self._engine, staged.rows, staged.breaks(rule), staged.is_accepted)
        if bad and overwrites and not (accepted or ingestion.allow_empty):
            raise DataError(
                f"every row is bad or rejected ({rule.reason}), so the overwrite would empty the table, and nothing "
                "was written; if that is right, set allow_empty: true"
            )
        if bad and run.dry_run:
            self._record.warnings.append(f"{rule.name}: {rule.reason} ({bad:,} of the rows)")

    def read_again(self, staged: Staged) -> exp.Expr | None:
        """Bad rows without a slice.

        They have no watermark either, so every load reads them, and none is made obsolete.
        """
        ingestion = self._ingestion
        is_read_again = ingestion.watermark_columns and not (
            ingestion.source.tracks_files or self._record.resumes_position
        )
        if not (is_read_again and self._count(staged, ingestion.slice_columns)):
            return None
        return bad_values.lacks(staged.rows.schema, ingestion.slice_columns)

    def _count(self, staged: Staged, names: tuple[str, ...]) -> int:
        if not names:
            return 0
        unidentified = bad_values.lacks(staged.rows.schema, names)
        return staged.count(self._engine, build.all_of([has_outcome(Outcome.CHECKED), unidentified]))

    def _warn(self, effect: str) -> None:
        keys = ", ".join(self._ingestion.keys)
        self._record.warnings.append(f"a bad row has no readable {keys} and may be any key's, so {effect}")

    def _empties(self, staged: Staged, scope: Scope) -> bool:
        """Whether the load covers a window or a slice for which it has no row."""
        names = self._ingestion.slice_columns
        is_named = build.all_of([has_outcome(Outcome.CHECKED), *(build.is_not_null(build.column(n)) for n in names)])
        if scope.window and not self._ingestion.replace_by:
            if not (self._table and names[0] in self._table.schema) or staged.count(self._engine, is_named):
                return False
            return count_rows(self._engine, self._engine.scan(self._table), scope.window.holds()) != [0]
        if not scope.slices:
            return False
        named = build.select(build.columns(names), staged.rows.name, where=is_named)
        same = build.all_of(build.equals(build.column(name, "s"), build.column(name, "n")) for name in names)
        covered = build.select({"named": build.column(names[0], "n")}, scope.slices.name, alias="s")
        pairs = build.join(covered, named, "n", same, side="LEFT")
        return count_rows(self._engine, pairs, build.is_null(build.column("named"))) != [0]
