"""Each kind of write as one commit: DuckDB writes the files, unless a feature of the table needs delta-rs to."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import duckdb

from contractforge.delta.files import DataFile, TableFiles, commit_files
from contractforge.delta.rows import RowWriter
from contractforge.engines.base import (
    REMOVES,
    Append,
    Merge,
    Overwrite,
    Replace,
    Write,
    is_blind,
    is_flagged,
    stored_columns,
)
from contractforge.engines.embedded.log_entries import delta_statistics, partition_text
from contractforge.engines.embedded.parquet import FILE_NUMBER
from contractforge.engines.embedded.session import Session
from contractforge.errors import StorageError
from contractforge.redaction import without_partition_values
from contractforge.spark_sql import quote_name, quote_text
from contractforge.storage.base import Transaction
from contractforge.storage.locations import Remote

# A change rewrites each file that holds one of its rows, so small files keep a small change cheap.
_FILE_SIZE = "32MB"


def commit(session: Session, files: TableFiles, write: Write, transaction: Transaction | None) -> None:
    is_renamed = isinstance(write, Overwrite) and write.origins
    is_native = files.are_writable and stored_columns(write) == files.info.schema and not is_renamed
    (_commit_files if is_native else _commit_through_delta_rs)(session, files, write, transaction)


def _commit_through_delta_rs(
    session: Session, files: TableFiles, write: Write, transaction: Transaction | None
) -> None:
    files.require_removable(() if isinstance(write, Append) else files.all)
    rows = session.define("VIEW", write.as_merge_source()) if isinstance(write, Replace) else write.rows
    writer = RowWriter(files, session.stream_for_delta(rows), transaction, is_blind=is_blind(write))
    if isinstance(write, Append):
        writer.write("append")
    elif isinstance(write, Overwrite):
        writer.retype(rows.schema, write.origins) if write.retype else writer.write("overwrite")
    elif isinstance(write, Merge):
        writer.merge(write.keys, write.updated, stored_columns(write).names, REMOVES if write.is_flagged else None)
    else:
        writer.replace(write.keys, REMOVES, stored_columns(write).names)


def _commit_files(session: Session, files: TableFiles, write: Write, transaction: Transaction | None) -> None:
    if isinstance(write, Merge | Replace) and (removed := _files_with_the_keys(session, files, write)):
        files.require_removable(removed)
        added = _write_merged(session, files, _merged(write, quote_name(session.read(files, removed).name)))
    else:
        files.require_removable(removed := files.all if isinstance(write, Overwrite) else [])
        added = _write_files(session, files, _new_rows(write))
    count = sum(file.rows for file in added)
    metrics = {"num_added_files": len(added), "num_removed_files": len(removed), "num_added_rows": count}
    info = _commit_info(write, files.table.version, metrics)
    commit_files(files, added, removed, transaction, info, is_overwrite=isinstance(write, Overwrite))


def _write_merged(session: Session, table: TableFiles, query: str) -> list[DataFile]:
    try:
        return _write_files(session, table, query)
    except duckdb.OutOfMemoryException:  # a join that just fits leaves no room for each thread's row group
        with session.one_thread():
            return _write_files(session, table, query)


def _write_files(session: Session, table: TableFiles, query: str) -> list[DataFile]:
    """Write the query's rows to new files in the table's folder."""
    info, location = table.info, table.location
    folder = session.copies.folder_for(location) if isinstance(location, Remote) else location
    layout = "WRITE_EMPTY_FILE false"
    if partitions := [info.schema[name] for name in info.partition_columns]:
        texts = ", ".join(f"{partition_text(column)} AS {quote_name(column.name)}" for column in partitions)
        query = f"SELECT * REPLACE ({texts}) FROM ({query})"
        layout = f"PARTITION_BY ({', '.join(map(quote_name, info.partition_columns))})"
    options = f"FILENAME_PATTERN 'part-{{uuid}}', FILE_SIZE_BYTES '{_FILE_SIZE}', WRITE_BLOOM_FILTER false, {layout}"
    try:
        written = session.execute(
            f"COPY ({query}) TO {quote_text(str(folder))} (FORMAT parquet, APPEND, RETURN_STATS, {options})"
        )
    except duckdb.IOException as error:
        raise StorageError(f"{info.name}: {without_partition_values(str(error))}") from None
    added = []
    for path, count, size, _, columns, values, *_ in written:
        within_table = "/".join(Path(path).parts[-1 - len(partitions) :])
        added.append(DataFile(within_table, size, count, values or {}, delta_statistics(info, count, columns)))
    if isinstance(location, Remote):
        session.copies.upload(location, added)
    return added


def _commit_info(write: Write, read_version: int, metrics: Mapping[str, int]) -> dict[str, Any]:
    """The commit's `commitInfo`. delta-rs records every commit with explicit removals as a WRITE in mode Append."""
    kind = type(write).__name__
    info = {"contractforgeWrite": kind, "isBlindAppend": is_blind(write), "readVersion": read_version}
    if isinstance(write, Merge | Replace):
        info["operationParameters"] = {"operation": "MERGE", "mergePredicate": _same_key(write)}
    return info | {"operationMetrics": metrics}


def _same_key(write: Merge | Replace) -> str:
    return " AND ".join(f"t.{key} = s.{key}" for key in map(quote_name, write.keys))


def _new_rows(write: Write) -> str:
    rows = quote_name(write.rows.name)
    return f"SELECT * EXCLUDE ({REMOVES}) FROM {rows} WHERE NOT {REMOVES}" if is_flagged(write) else f"FROM {rows}"


def _matching_rows(write: Merge | Replace) -> str:
    """The rows whose keys are looked for in the table, for use after FROM."""
    rows = quote_name(write.rows.name)
    return f"(FROM {rows} WHERE {REMOVES})" if isinstance(write, Replace) and write.is_flagged else rows


def _files_with_the_keys(session: Session, table: TableFiles, write: Merge | Replace) -> list[DataFile]:
    files, new = table.all, _matching_rows(write)
    for key in write.keys:
        least, greatest = (f"(SELECT {end}({quote_name(key)}) FROM {new})" for end in ("min", "max"))
        files = session.files_in_range(table, files, table.info.schema[key], least, greatest)
    old = quote_name(session.read(table, files, numbered=True).name)
    found = session.execute(f"SELECT DISTINCT t.{FILE_NUMBER} FROM {old} t SEMI JOIN {new} s ON {_same_key(write)}")
    return [files[n] for (n,) in sorted(found)]


def _merged(write: Merge | Replace, old: str) -> str:
    """The content of the new files: the rows of `old` after the write, and the inserted rows."""
    matching, new, on = _matching_rows(write), f"({_new_rows(write)})", _same_key(write)
    if isinstance(write, Replace):
        return f"SELECT t.* FROM {old} t ANTI JOIN {matching} s ON {on} UNION ALL FROM {new}"
    is_matched, updated = f"s.{quote_name(write.keys[0])} IS NOT NULL", set(map(quote_name, write.updated))
    values = [
        f"if({is_matched}, s.{name}, t.{name}) AS {name}" if name in updated else f"t.{name}"
        for name in map(quote_name, stored_columns(write).names)
    ]
    inserted = f"SELECT s.* FROM {new} s ANTI JOIN {old} t ON {on}"
    stays = f"s.{REMOVES} IS NOT TRUE" if write.is_flagged else "true"
    return f"SELECT {', '.join(values)} FROM {old} t LEFT JOIN {matching} s ON {on} WHERE {stays} UNION ALL {inserted}"
