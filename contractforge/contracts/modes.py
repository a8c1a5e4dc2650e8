"""The write modes that a contract may name, and what the rest of the library needs to know about each.

To add a mode, declare it in `Mode` and write its module in `contractforge.ingestion.modes`. Code outside that package
asks for a mode's traits, and doesn't compare modes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from contractforge.sql.types import BOOLEAN, STRING, TIMESTAMP, Column, Schema, SqlType


@dataclass(frozen=True)
class Traits:
    module: str = ""
    """The module in `contractforge.ingestion.modes` whose `write` function turns a batch into a change."""
    aliases: tuple[str, ...] = ()
    keys_from: tuple[str, ...] = ()
    """The contract keys that may list the columns that identify a row. The first one that is set counts."""
    compares_hash_keys: bool = False
    """Beside `merge_keys`, `hash_keys` lists the columns that are compared."""
    only_adds_rows: bool = False
    """The mode only appends, so loading a row twice duplicates it."""
    replaces_all_rows: bool = False
    replaces_slices: bool = False
    takes_deletions: bool = False
    """`delete_when` applies, and in a keyed mode `detect_deletes`."""
    orders_changes: bool = False
    """`sequence_by` applies."""
    takes_merge_strategy: bool = False
    """`merge_strategy: replace_partitions` turns this mode into a replace."""
    deactivates_absent_keys: bool = False
    keeps_history: bool = False
    """The table has a row for each version of a key, and the `scd2_` keys apply."""
    columns: Mapping[str, SqlType] = field(default_factory=dict)
    """The technical columns that the mode adds to the table."""
    nullable_columns: tuple[str, ...] = ()
    current_flag: str | None = None
    """The technical column that is true in the current rows."""
    ended_at: str | None = None
    """The technical column that says when `current_flag` turned false."""

    @property
    def needs_keys(self) -> bool:
        return bool(self.keys_from)

    @property
    def matches_stored_rows(self) -> bool:
        """A load reads the table to find the rows that it changes, so loading a row twice does no harm."""
        return self.needs_keys or self.replaces_slices

    @property
    def reads_whole_source(self) -> bool:
        return self.replaces_all_rows or self.deactivates_absent_keys


_NO_TRAITS = Traits()


class Mode(StrEnum):
    traits: Traits

    APPEND = "append", Traits("append", aliases=("scd0_append",), only_adds_rows=True)
    OVERWRITE = "overwrite", Traits("overwrite", aliases=("scd0_overwrite",), replaces_all_rows=True)
    REPLACE = "replace", Traits("replace", replaces_slices=True, takes_deletions=True)
    UPSERT = (
        "upsert",
        Traits(
            "upsert",
            aliases=("merge_current", "scd1_upsert"),
            keys_from=("merge_keys",),
            takes_deletions=True,
            orders_changes=True,
            takes_merge_strategy=True,
        ),
    )
    HASH_DIFF_UPSERT = (
        "hash_diff_upsert",
        Traits(
            "upsert",
            aliases=("scd1_hash_diff",),
            keys_from=("merge_keys", "hash_keys"),
            compares_hash_keys=True,
            takes_deletions=True,
            orders_changes=True,
            columns={"row_hash": STRING},
        ),
    )
    HISTORICAL = (
        "historical",
        Traits(
            "historical",
            aliases=("scd2_historical",),
            keys_from=("merge_keys",),
            takes_deletions=True,
            keeps_history=True,
            columns={
                "row_hash": STRING,
                "valid_from": TIMESTAMP,
                "valid_to": TIMESTAMP,
                "is_current": BOOLEAN,
                "changed_columns": STRING,
            },
            nullable_columns=("valid_to", "changed_columns"),
            current_flag="is_current",
            ended_at="valid_to",
        ),
    )
    SNAPSHOT = (
        "snapshot_reconcile_soft_delete",
        Traits(
            "snapshot",
            aliases=("snapshot_soft_delete",),
            keys_from=("merge_keys",),
            compares_hash_keys=True,
            deactivates_absent_keys=True,
            columns={"row_hash": STRING, "is_active": BOOLEAN, "deleted_at": TIMESTAMP},
            nullable_columns=("deleted_at",),
            current_flag="is_active",
            ended_at="deleted_at",
        ),
    )

    def __new__(cls, name: str, traits: Traits = _NO_TRAITS) -> Mode:
        mode = str.__new__(cls, name)
        mode._value_, mode.traits = name, traits
        return mode

    @property
    def is_keyed(self) -> bool:
        return self.traits.needs_keys

    @property
    def technical_schema(self) -> Schema:
        """The `added_columns` with their types."""
        return Schema.of(Column(name, sql_type) for name, sql_type in self.traits.columns.items())

    @property
    def added_columns(self) -> tuple[str, ...]:
        return tuple(self.traits.columns)


MODE_ALIASES = {alias: mode for mode in Mode for alias in mode.traits.aliases}
TECHNICAL_TYPES = {name: sql_type for mode in Mode for name, sql_type in mode.traits.columns.items()}


def traits_of(recorded_mode: str | None) -> Traits:
    """The traits of the mode in a run's row. A restore, or a mode from a later release, has none."""
    return next((mode.traits for mode in Mode if mode == recorded_mode), _NO_TRAITS)
