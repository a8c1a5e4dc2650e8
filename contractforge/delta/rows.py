"""Rows that pass through delta-rs itself: for a table whose features need it, a change of types, and compaction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import pyarrow as pa
from deltalake import write_deltalake
from deltalake.table import TableMerger

from contractforge.delta.files import TableFiles
from contractforge.delta.table import FolderTable, commit_properties, delta_schema
from contractforge.sql.types import FLOAT_KINDS, Schema
from contractforge.storage import statistics
from contractforge.storage.altered import Origins, carried, followed
from contractforge.storage.base import Transaction


class RowStream:
    """A table's rows as Arrow. A delta-rs stream can be read only once, so each reader gets a new stream."""

    def __init__(self, files: TableFiles, predicate: str | None) -> None:
        self._delta = files.table.delta
        self._predicate = predicate

    def __arrow_c_schema__(self) -> object:
        return self._delta.scan(predicate=self._predicate).schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._delta.scan(predicate=self._predicate).__arrow_c_stream__()


class RowWriter:
    """Each method writes the rows in one commit."""

    def __init__(
        self, files: TableFiles, rows: pa.RecordBatchReader, transaction: Transaction | None, *, is_blind: bool
    ) -> None:
        self._table = files.table
        self._rows = rows
        self._properties = commit_properties(transaction, is_blind=is_blind)

    def write(self, mode: Literal["append", "overwrite"]) -> None:
        write_deltalake(self._table.delta, self._rows, mode=mode, commit_properties=self._properties)

    def retype(self, schema: Schema, origins: Origins) -> None:
        # Overwriting the schema takes the columns' comments from the rows.
        before = carried({f.name: f.metadata or {} for f in pa.schema(self._table.delta.schema().to_arrow())}, origins)
        wanted = pa.schema(delta_schema(schema.columns).to_arrow())
        write_deltalake(
            self._table.delta,
            self._rows.cast(pa.schema([field.with_metadata(before.get(field.name) or {}) for field in wanted])),
            mode="overwrite",
            schema_mode="overwrite",
            partition_by=list(followed(self._table.info.partition_columns, origins)) or None,
            commit_properties=self._properties,
        )

    def merge(self, keys: Sequence[str], updated: Sequence[str], inserted: Sequence[str], flag: str | None) -> None:
        """A row whose `flag` column is true deletes its key."""
        merger = self._merger(keys).when_matched_delete(f"s.{flag}") if flag else self._merger(keys)
        merger = merger.when_matched_update(_from_source(updated)) if updated else merger
        merger.when_not_matched_insert(_from_source(inserted), flag and f"NOT s.{flag}").execute()

    def replace(self, keys: Sequence[str], flag: str, inserted: Sequence[str]) -> None:
        """A row whose `flag` column is true deletes the table's rows under its keys. The other rows are inserted."""
        merger = self._merger(keys, f"s.{flag}").when_matched_delete()
        merger.when_not_matched_insert(_from_source(inserted), f"NOT s.{flag}").execute()

    def _merger(self, keys: Sequence[str], *conditions: str) -> TableMerger:
        on = " AND ".join([*_same_key(self._table, keys), *conditions])
        # Without streaming, delta-rs skips files by the keys' minimum and maximum, which a NaN makes meaningless.
        streamed = any(self._table.schema[key].type.kind in FLOAT_KINDS for key in keys)
        return self._table.delta.merge(
            self._rows, on, "s", "t", streamed_exec=streamed, commit_properties=self._properties
        )


def optimize(files: TableFiles, zorder: Sequence[str]) -> None:
    files.require_removable(files.all)
    with files.table.beside_purges(copies_rows=True):
        files.table.delta.optimize.z_order(zorder) if zorder else files.table.delta.optimize.compact()


def _same_key(table: FolderTable, keys: Sequence[str]) -> list[str]:
    """For a key that is compared with `=`, delta-rs writes its least and greatest values into the log.

    A key without statistics, such as PII, is compared with IS NOT DISTINCT FROM, which is the same for non-null keys.
    """
    info = table.info
    with_statistics = {path[0].lower() for path in statistics.indexed(info.schema, info.properties)}
    is_restricted = statistics.COLUMNS_PROPERTY in info.properties or statistics.COUNT_PROPERTY in info.properties
    with_statistics |= set(map(str.lower, info.partition_columns if is_restricted else keys))
    signs = {key: "=" if key.lower() in with_statistics else "IS NOT DISTINCT FROM" for key in keys}
    return [f"(t.{_backquoted(key)} {sign} s.{_backquoted(key)})" for key, sign in signs.items()]


def _backquoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _from_source(names: Sequence[str]) -> dict[str, str]:
    return {_backquoted(name): f"s.{_backquoted(name)}" for name in names}
