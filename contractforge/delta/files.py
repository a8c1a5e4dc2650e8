"""A table as a list of Parquet files, for an engine that reads and writes them itself and leaves delta-rs the log."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from contractforge.delta.errors import delta_errors
from contractforge.delta.table import FolderTable, commit_properties
from contractforge.errors import SchemaError, UsageError
from contractforge.sql.types import Kind
from contractforge.storage.base import Table, Transaction
from contractforge.storage.features import beyond_the_embedded_engine
from contractforge.storage.locations import Remote
from contractforge.storage.mirror import is_reachable_without_the_sdk

_TIMESTAMP_FEATURES = {"timestampntz", "timestampwithouttimezone"}
# appendOnly and invariants act only through a property or a field's metadata, which are checked separately.
_HARMLESS_WRITER_FEATURES = {*_TIMESTAMP_FEATURES, "appendonly", "invariants"}
_WRITER_SETTINGS = ("delta.appendOnly", "delta.dataSkippingStringPrefixLength", "delta.targetFileSize", "delta.parquet")
_UNESCAPED_BY_DELTA_RS = "/!$&'()+,:;=@"


@dataclass(frozen=True)
class DataFile:
    path: str
    """Relative to the table's folder, and not URL-escaped."""
    size: int
    rows: int
    """Zero if the log has no count."""
    partition: Mapping[str, str | None]
    statistics: str = ""
    """Delta's statistics as JSON. Set only for a file that is being added."""


class TableFiles:
    """The data files of one version of a table. An engine passes this to the functions of this package."""

    def __init__(self, table: Table) -> None:
        if not isinstance(table, FolderTable):
            raise UsageError(f"{table.info.name} is in a catalog, which needs the spark engine")
        if refusal := beyond_the_embedded_engine(table.info.name, table.info.reader_features, "read"):
            raise SchemaError(refusal)
        self.table = table
        self.info, self.location = table.info, table.location
        with delta_errors(self.info.name):  # `pa.table` would import pandas
            self._adds = pa.RecordBatchReader.from_stream(table.snapshot.get_add_actions()).read_all()
        adds = self._adds.select(["path", "size_bytes", "num_records"]).to_pylist() if len(self._adds) else []
        self._logged: list[str] = [add["path"] for add in adds]
        values = {name: self._texts("partition", name) for name in self.info.partition_columns}
        self.all: list[DataFile] = []
        for n, add in enumerate(adds):
            partition = {name: texts[n] for name, texts in values.items()}
            self.all.append(DataFile(unquote(add["path"]), add["size_bytes"], add["num_records"] or 0, partition))
        is_reachable = not isinstance(self.location, Remote) or is_reachable_without_the_sdk(self.location)
        is_in_the_folder = not any(map(_is_outside_the_folder, self._logged))
        self.are_readable = is_reachable and is_in_the_folder and _is_plain_parquet(table)
        """Whether an engine can get the table's rows from these files. Otherwise only delta-rs can."""
        self.are_writable = self.are_readable and not _has_rules_for_writers(table)

    def _texts(self, group: str, name: str) -> list[str | None]:
        found = self._adds.select([group] if group in self._adds.column_names else []).flatten()
        if f"{group}.{name}" not in found.column_names:
            return [None] * len(self._logged)
        values = found[f"{group}.{name}"]
        if pa.types.is_integer(values.type):  # a cast would import pyarrow.compute
            return [None if value is None else str(value) for value in values.to_pylist()]
        texts: list[str | None] = values.cast(pa.string()).to_pylist()
        return [text and text.replace(" ", "T") for text in texts] if pa.types.is_timestamp(values.type) else texts

    def bounds(self, column: str) -> tuple[list[str | None], list[str | None], list[bool]]:
        """For each file: the column's minimum, its maximum, and whether it may be null. None means unknown."""
        if column in self.info.partition_columns:
            values = [file.partition[column] for file in self.all]
            return values, values, [value is None for value in values]
        has_nulls = [count != "0" for count in self._texts("null_count", column)]
        return self._texts("min", column), self._texts("max", column), has_nulls

    def require_removable(self, files: Iterable[DataFile]) -> None:
        """delta-rs re-escapes the path of a file that it removes.

        If the log's spelling differs, the rows would stay.
        """
        logged = set(self._logged)
        if any(quote(file.path, _UNESCAPED_BY_DELTA_RS) not in logged for file in files):
            raise SchemaError(
                f"{self.info.name} has a file that delta-rs can't remove, because another tool logged its path "
                "unescaped, as Spark does for a partition value outside ASCII; use the spark engine"
            )


def _is_outside_the_folder(logged_path: str) -> bool:
    return bool(re.match(r"/|[A-Za-z][A-Za-z0-9+.-]*:|(.*/)?\.\./", unquote(logged_path)))


def _is_plain_parquet(table: FolderTable) -> bool:
    """False with deletion vectors, column mapping and any other feature that a reader must know."""
    protocol, info = table.snapshot.protocol(), table.info
    features = {name.lower() for name in protocol.reader_features or ()}
    return (
        protocol.min_reader_version in (1, 3)
        and features <= _TIMESTAMP_FEATURES
        and not any(column.type.contains(Kind.VOID) for column in info.schema)
        and not any(info.schema[name].type.kind is Kind.BINARY for name in info.partition_columns)
    )


def _has_rules_for_writers(table: FolderTable) -> bool:
    """Whether a writer must enforce or produce something: constraints, generated columns, a change feed."""
    return (
        not table.features <= _HARMLESS_WRITER_FEATURES
        or any(key.startswith(_WRITER_SETTINGS) for key in table.info.properties)
        or _is_constrained(json.loads(table.snapshot.schema().to_json()))
    )


def _is_constrained(node: Any) -> bool:
    """Whether a part of Delta's JSON schema forbids null, or has metadata other than a comment, at any depth."""
    if not isinstance(node, dict):
        return False
    inner = [*node.get("fields", ()), *map(node.get, ("type", "elementType", "keyType", "valueType"))]
    return (
        False in map(node.get, ("nullable", "containsNull", "valueContainsNull"))
        or bool(set(node.get("metadata", ())) - {"comment"})
        or any(map(_is_constrained, inner))
    )


def commit_files(
    files: TableFiles,
    added: Sequence[DataFile],
    removed: Sequence[DataFile],
    transaction: Transaction | None,
    commit_info: Mapping[str, Any],
    *,
    is_overwrite: bool,
) -> None:
    table, now = files.table, int(time.time() * 1000)
    actions: list[AddAction | RemoveAction] = [
        RemoveAction(file.path, True, now, file.size, dict(file.partition))
        for file in (() if is_overwrite else removed)  # an overwrite removes every file by itself
    ]
    actions += [AddAction(file.path, file.size, file.partition, now, True, file.statistics) for file in added]
    mode, partitions = "overwrite" if is_overwrite else "append", list(table.info.partition_columns)

    def write(delta: DeltaTable, once: Transaction | None) -> None:
        properties = commit_properties(once, is_blind=commit_info["isBlindAppend"])
        properties.custom_metadata = {**(properties.custom_metadata or {}), **commit_info}
        delta.create_write_transaction(actions, mode, delta.schema(), partitions, commit_properties=properties)

    table.commit_once(write, transaction)
