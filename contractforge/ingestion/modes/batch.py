"""What every write mode is given, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.modes import Mode
from contractforge.engines.base import REMOVES, Engine, Relation, Write, count_rows
from contractforge.engines.key_range import in_key_range
from contractforge.ingestion import log_columns
from contractforge.ingestion.comparison import compared_columns
from contractforge.ingestion.deletion_flag import DELETES, is_deletion
from contractforge.ingestion.mode_change import keeps
from contractforge.ingestion.scope import Scope
from contractforge.ledger.rows import Counts
from contractforge.sql import build
from contractforge.sql.ranges import Range
from contractforge.sql.types import Column, Schema


@dataclass(frozen=True)
class SliceCounts:
    replaced: int
    listed: Sequence[tuple[Mapping[str, str | None], int, int]]
    """For the slices that lose the most rows: their values as text, and their rows before and after."""


@dataclass(frozen=True)
class Change:
    write: Write | None
    counts: Counts
    warnings: list[str] = field(default_factory=list)
    fingerprint_rows: Sequence[Relation] = ()
    """Rows for the fingerprints table, such as the tombstones of this load's deletions."""
    supersedes: Relation | Range | None = None
    """The keys, slices or window whose earlier rows are gone, so that their quarantined rows are obsolete."""
    slices: SliceCounts | None = None


@dataclass(frozen=True)
class Batch:
    engine: Engine
    ingestion: Ingestion
    rows: Relation
    """The accepted rows: the columns that the source supplies, under the table's names and types.

    It has `DELETES` if the contract has deletions. In a history, a log's rows also have their position and time.
    """
    count: int
    table: Schema
    current: Relation | None
    """The table's rows, with null in the columns that this run adds. None for a table that doesn't exist yet."""
    keys_read: Relation | None
    """The keys of the accepted and the quarantined rows: for a snapshot, and for a replace that rejects rows."""
    deletions: Relation | None
    """In a history, tombstones from earlier loads."""
    run_id: str
    run_time: datetime
    is_known_unique: bool = False
    """Whether the table is known to have no duplicate keys."""
    scope: Scope = field(default_factory=Scope)
    is_replay: bool = False
    new_columns: Sequence[str] = ()
    """The columns that this run adds to the table."""
    absent: Relation | None = None
    """The table's current keys that the source no longer has."""

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that name a row or, in replace mode, a slice."""
        return tuple(column.name for column in self.key_columns)

    @property
    def key_columns(self) -> list[Column]:
        return [self.table[key] for key in self.ingestion.keys or self.ingestion.slice_columns]

    @property
    def has_deletions(self) -> bool:
        return DELETES in self.rows.schema

    @property
    def is_deletion(self) -> exp.Expr:
        return is_deletion(self.rows.schema)

    @property
    def is_in_log_order(self) -> bool:
        return log_columns.POSITION in self.rows.schema

    @property
    def compared(self) -> list[str]:
        return compared_columns(self.ingestion, [name for name in self.table.names if name in self.rows.schema])

    def keeps(self, mode: Mode) -> bool:
        """Whether the table has that mode's technical columns, which every mode then keeps up to date."""
        return keeps(mode, self.table, self.rows.schema)

    def same_key(self, left: str, right: str) -> exp.Expr:
        return build.all_of(build.equals(build.column(key, left), build.column(key, right)) for key in self.keys)

    def differs(self, left: str, right: str) -> exp.Expr:
        """Whether two rows differ.

        A `sequence_by` value always counts, or an older change would not be seen as late.
        """
        return build.any_of(
            build.differs(build.column(name, left), build.column(name, right), self.table[name].type)
            for name in dict.fromkeys([*self.compared, *self.ingestion.change_order])
        )

    def row_hash(self) -> exp.Expr:
        texts = [
            build.call("coalesce", build.as_text(build.column(n), self.table[n].type), "\0") for n in self.compared
        ]
        return build.call("sha2", build.call("concat_ws", "\x1f", *(texts or [build.literal("")])), 256)

    def fresh_values(self) -> dict[str, exp.Expr]:
        """The values of a new or changed row: the supplied columns, and the technical columns that the table has."""
        technical = {"ingestion_ts_utc": build.literal(self.run_time), "__run_id": build.literal(self.run_id)}
        technical |= {"row_hash": self.row_hash()} if self.keeps(Mode.HASH_DIFF_UPSERT) else {}
        if self.keeps(Mode.SNAPSHOT):
            technical |= {"is_active": build.literal(True), "deleted_at": build.literal(None)}
        present = {self.table[name].name: value for name, value in technical.items() if name in self.table}
        return build.columns(name for name in self.rows.schema.names if name in self.table) | present

    def as_table(self, values: Mapping[str, exp.Expr], origin: str, where: exp.Expr | None = None) -> exp.Select:
        """A query with exactly the table's columns, null where `values` has none."""
        outputs = {c.name: build.cast(values.get(c.name, exp.Null()), c.type) for c in self.table}
        return build.select(outputs, origin, where=where)

    def as_new_rows(self) -> Relation:
        """All of the batch's rows, with the table's columns."""
        return self.engine.define(self.as_table(self.fresh_values(), self.rows.name))

    def with_removals(self, rows: exp.Query, removed: Relation) -> Relation:
        """`rows` and the `removed` keys in one relation, told apart by `REMOVES`. `removed` has each key once."""
        kept = build.select(build.columns(self.table.names) | {REMOVES: build.literal(False)}, rows)
        keys = self.as_table(build.columns(self.keys), removed.name)
        flagged = build.select(build.columns(self.table.names) | {REMOVES: build.literal(True)}, keys)
        return self.engine.define(build.union_all(kept, flagged))

    def near(self, stored: Relation, rows: Relation) -> Relation:
        """The `stored` rows in the key range of `rows`. It prunes files, and may keep rows of other keys."""
        return in_key_range(self.engine, stored, rows, self.keys)

    def in_scope(self, stored: Relation) -> Relation:
        """For a source of changes, only the `stored` rows of the keys that have changed."""
        changed = self.scope.changed_keys
        return self.engine.define(self.rows_with_match(self.near(stored, changed), changed)) if changed else stored

    def rows_with_match(self, rows: Relation, keys: Relation | exp.Query) -> exp.Select:
        """The `rows` whose key is in `keys`, which has each key once."""
        selected = build.select(build.columns(rows.schema.names, "t"), rows.name, alias="t")
        return build.join(selected, keys.name if isinstance(keys, Relation) else keys, "s", self.same_key("s", "t"))

    def rows_without_match(self, rows: Relation, names: Sequence[str], other: Relation, *where: exp.Expr) -> exp.Select:
        """Selects `names` from the `rows` whose key is not in `other`. In `where`, `rows` has the alias `t`."""
        is_unmatched = build.all_of([build.is_null(build.column(self.keys[0], "s")), *where])
        unmatched = build.select(build.columns(names, "t"), rows.name, alias="t", where=is_unmatched)
        return build.join(unmatched, other.name, "s", self.same_key("s", "t"), side="LEFT")

    def no_rows(self) -> exp.Select:
        return self.as_table({}, self.rows.name, build.literal(False))

    def count_where(self, rows: Relation, conditions: Sequence[exp.Expr]) -> list[int]:
        return count_rows(self.engine, rows, *conditions)
