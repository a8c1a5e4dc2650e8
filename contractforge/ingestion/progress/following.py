"""`refresh`: an aggregate that computes only the slices in which a row of its input has changed.

The table must always equal a computation of all slices. So whenever that is in doubt, all are computed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.mentions import columns_in
from contractforge.contracts.names import TableName
from contractforge.contracts.refresh_checks import Slicing, followed_table, slicing_of
from contractforge.engines.base import Engine, Relation, select_all, total_rows
from contractforge.errors import ContractForgeError, DataError
from contractforge.ingestion import whole_table_rules
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.changed_rows import around_commits, changed_rows, is_mostly_rewritten
from contractforge.ingestion.progress.following_state import Basis, Input, basis_of
from contractforge.ingestion.progress.foreign_changes import foreign_change
from contractforge.ingestion.progress.repeatability import unrepeatable
from contractforge.ingestion.progress.slice_rows import closeness, near_changes, rows_in, rows_outside
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Staged
from contractforge.plurals import counted
from contractforge.sources.request import Wanted
from contractforge.sql import build
from contractforge.sql.slice_lineage import comes_through_a_join
from contractforge.sql.types import Schema
from contractforge.storage.base import Store, Table
from contractforge.storage.versions import Break, changing_commits


class _AllSlicesNeededError(Exception):
    """All slices must be computed. The message says why."""


@dataclass(frozen=True)
class _Part:
    slices: Relation
    """The slices to compute, each once, in the table's types. `_slice_name` names its columns."""
    rows: Relation
    """The followed table's rows in those slices."""


def _slice_name(column: str) -> str:
    return f"{INTERNAL_PREFIX}slice_{column.lower()}"


class Following(Progress):
    def __init__(
        self, bundle: Bundle, engine: Engine, store: Store, record: RunRecord, context: RunContext, table: Table | None
    ) -> None:
        self._bundle, self._engine, self._record = bundle, engine, record
        self._context, self._table = context, table
        self._names = sorted({*bundle.reads, *bundle.referenced} - {bundle.target})
        opened = {name: store.open(name) for name in self._names}
        self._inputs = {name: Input(self._engine, store, each) for name, each in opened.items() if each}
        self._basis = basis_of(self._bundle, context, self._record.run, self._inputs)
        self._slicing = self._checked_slicing()
        self._part: _Part | None = None
        stored = record.starting_state().refresh_json
        try:
            note = self._plan(Basis.parse(stored) if stored else None)
        except _AllSlicesNeededError as reason:
            note = f"all slices, because {reason}"
        self._record.run.refresh_note = note

    def _checked_slicing(self) -> Slicing:
        """The slicing, checked again with the input's real columns, one of which may hide an alias in the query."""
        followed = self._inputs.get(followed_table(self._bundle))
        return slicing_of(self._bundle, self._context.placeholder, followed.table.schema.names if followed else None)

    def _plan(self, last: Basis | None) -> str:
        """Choose the slices, and say what was chosen. Raises `_AllSlicesNeededError`."""
        last = self._comparable(last)
        commits = {name: self._commits(name, last) for name in self._names}
        if self._basis.inputs == last.inputs:
            self.is_up_to_date = True
            return "no slice, because no input has changed"
        for name in sorted(self._bundle.referenced):
            if name not in commits or commits[name]:  # any slice may have a row that passes or fails by that
                raise _AllSlicesNeededError(f"{name}, which its rows reference, has changed")
        followed = self._slicing.table
        for name in (name for name in commits if name != followed and commits[name]):
            if total_rows(self._engine, self._changed_rows(name, commits[name])):
                raise _AllSlicesNeededError(f"{name} has changed")
        try:
            self._part, count = self._changed_part(commits[followed])
        except DataError:  # on a row that the query may never get to, since its WHERE leaves it out
            raise _AllSlicesNeededError(f"refresh.by can't be computed for some row of {followed}") from None
        if not count:
            return "no slice, because no value that the query uses has changed"
        return f"{counted(count, 'slice')}, in which rows of {followed} have changed"

    def _comparable(self, last: Basis | None) -> Basis:
        """The last run's basis. Raises unless the inputs' rows are all that can have changed since."""
        if self._record.run.full_refresh:
            raise _AllSlicesNeededError("this is a full refresh")
        if self._table is None or last is None:
            raise _AllSlicesNeededError("no earlier run has recorded what it read")
        columns = (name for each in self._inputs.values() for name in each.table.schema.names)
        if reason := (
            self._basis.difference(last)
            or unrepeatable(self._bundle, self._context, self._slicing.query, columns)
            or foreign_change(self._table, self._record.history.finished_run(run_id=last.run_id))
        ):
            raise _AllSlicesNeededError(reason)
        return last

    def _commits(self, name: TableName, last: Basis) -> Sequence[int]:
        """The input's commits since the last run that may have changed a row."""
        now, then = self._basis.inputs.get(str(name)), last.inputs.get(str(name))
        if name not in self._inputs:
            raise _AllSlicesNeededError(f"{name} does not exist")
        if now is None:
            raise _AllSlicesNeededError(
                f"{name} has no versions to compare, as a view or a filtered or masked table has not"
            )
        if then is None:
            raise _AllSlicesNeededError(f"{name} had no versions at the last run")
        if isinstance(found := changing_commits(self._inputs[name].table, now, then), Break):
            raise _AllSlicesNeededError(f"{name} {found}")
        return found

    def _changed_rows(self, name: TableName, commits: Sequence[int]) -> Relation:
        table = self._inputs[name].table
        try:
            versions = around_commits(self._engine, table, commits)
            if is_mostly_rewritten(versions):
                raise _AllSlicesNeededError(f"most files of {name} were rewritten")
            return changed_rows(self._engine, versions, _used_columns(self._slicing.query, table.schema))
        except ContractForgeError:
            raise _AllSlicesNeededError(
                f"{name} can no longer be compared with the version that was last read"
            ) from None

    def _changed_part(self, commits: Sequence[int]) -> tuple[_Part, int]:
        """The slices to compute, and how many they are."""
        engine, followed = self._engine, self._inputs[self._slicing.table]
        scan = followed.rows
        no_rows = engine.define(select_all(scan, build.literal(False)))
        changed = self._changed_rows(self._slicing.table, commits) if commits else no_rows
        assert self._table
        exact = self._typed(scan, self._table.schema)
        by = {name: _with_try_casts(value) for name, value in exact.items()}
        slices = engine.materialize(build.select(by, changed.name, group_by=_not_constant(by)))
        count = total_rows(engine, slices)
        if not count:
            return _Part(slices, no_rows), 0
        near = near_changes(engine, scan, changed, list(exact.values()), followed.table.info.partition_columns)
        rows = engine.define(rows_in(near, scan.schema.names, by, slices))
        if not all(closeness(value, scan.schema) for value in _not_constant(exact)):
            total_rows(engine, rows)  # if `by` fails on some row, it fails here and not in the query
        return _Part(slices, rows), count

    def _typed(self, scan: Relation, result: Schema) -> dict[str, exp.Expr]:
        """Each slice's expression over the followed table, in the type that its column has in `result`."""
        by = self._slicing.by
        found = self._engine.define(build.select(by, scan.name)).schema
        return {
            _slice_name(name): value if found[name].type == result[name].type else build.cast(value, result[name].type)
            for name, value in by.items()
        }

    def narrow(self, wanted: Wanted) -> Wanted:
        def rows_of(name: TableName) -> Relation | None:
            if self._part and name == self._slicing.table:
                return self._part.rows
            return self._inputs[name].rows if name in self._inputs else None

        return replace(wanted, table_rows=rows_of)

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        return replace(checkpoint, state=replace(checkpoint.state, refresh_json=self._basis.as_json()))

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        by = self._slicing.by
        if self._part is None:
            if any(map(comes_through_a_join, by.values())):
                scan = self._inputs[self._slicing.table].rows
                values = {name: _with_try_casts(value) for name, value in self._typed(scan, staged.data).items()}
                self._require_inside(
                    staged, self._engine.define(build.select(values, scan.name, group_by=_not_constant(values)))
                )
            return replace(scope, is_everything=True)
        self._require_inside(staged, self._part.slices)
        self._require_some_row(staged, self._part.slices)
        named = {name: build.column(_slice_name(name)) for name in by}
        return replace(scope, slices=self._engine.define(build.select(named, self._part.slices.name)))

    def _outside(self, rows: Relation, slices: Relation) -> Relation:
        own = {_slice_name(name): build.column(name) for name in self._slicing.by}
        return self._engine.define(rows_outside(rows, own, slices))

    def _require_inside(self, staged: Staged, slices: Relation) -> None:
        count = total_rows(self._engine, self._outside(staged.rows, slices))
        if count:
            message = (
                f"the query gave {count:,} rows in other slices than this gives for the rows of {self._slicing.table} "
                "that they come from, so nothing was written. Compute the slice from that table's own columns"
            )
            raise DataError(str(self._bundle.locator.problem(["refresh", "by"], message)))

    def _require_some_row(self, staged: Staged, slices: Relation) -> None:
        """Emptying every slice is refused as it is when all are computed."""
        assert self._table
        if self._bundle.ingestion.allow_empty or staged.count(self._engine, staged.is_accepted):
            return
        stored = self._engine.scan(self._table)
        if total_rows(self._engine, self._outside(stored, slices)):
            return
        if lost := total_rows(self._engine, stored):
            raise DataError(
                f"there are no rows, and the table would lose the {lost:,} that it has in their place; "
                "if that is right, set allow_empty: true"
            )

    def rows_that_stay(self) -> Relation | None:
        """Rules about a whole load would see every slice under `overwrite`, so they do here too."""
        if not (self._part and self._table and whole_table_rules.are_set(self._bundle.ingestion)):
            return None
        return self._outside(self._engine.scan(self._table), self._part.slices)


def _used_columns(query: exp.Query, schema: Schema) -> list[str]:
    """The table's columns that the query may read. A change in another one changes no result."""
    stars = (star for star in query.find_all(exp.Star) if not _is_count_of_rows(star))
    is_implicit = any(join.method for join in query.find_all(exp.Join)) or any(
        table.alias_column_names or table.args.get("pivots") for table in query.find_all(exp.Table)
    )
    if is_implicit or any(stars):
        return schema.names
    named = {identifier.name.lower() for identifier in query.find_all(exp.Identifier)}
    return [name for name in schema.names if name.lower() in named] or schema.names[:1]


def _is_count_of_rows(star: exp.Star) -> bool:
    return isinstance(star.parent, exp.Anonymous) and star.parent.name.lower() == "count"


def _not_constant(values: Mapping[str, exp.Expr]) -> list[exp.Expr]:
    """A number after GROUP BY would be a position."""
    return [value for value in values.values() if columns_in(value)]


def _with_try_casts(value: exp.Expr) -> exp.Expr:
    """A value that can't be cast may be in a row that the query leaves out before it casts."""
    holder = exp.Paren(this=value.copy())
    for cast in reversed(list(holder.find_all(exp.Cast, bfs=False))):
        cast.replace(exp.TryCast(this=cast.this, to=cast.to, safe=True))
    return holder
