"""From an iceberg_table source to the rows of one snapshot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyiceberg.expressions import AlwaysTrue, BooleanExpression
from pyiceberg.table import FileScanTask
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.types import NestedField

from contractforge.contracts.bundle import digest_of
from contractforge.engines.embedded.arrow_types import schema_of
from contractforge.errors import ContractForgeError, DataError
from contractforge.plurals import counted
from contractforge.sources.arrow import read_batches
from contractforge.sources.iceberg.catalogs import open_table, reading_metadata
from contractforge.sources.iceberg.config import IcebergConfig
from contractforge.sources.iceberg.data_files import batches_of, require_readable
from contractforge.sources.iceberg.files import TableFiles
from contractforge.sources.iceberg.projection import arrow_type
from contractforge.sources.iceberg.pushdown import Planner, row_filter
from contractforge.sources.request import Reading, SourceRows, SourceVersion
from contractforge.sql.types import Schema
from contractforge.storage.locations import open_bytes


def _arrow_schema(columns: Sequence[NestedField]) -> pa.Schema:
    return pa.schema([(column.name, arrow_type(column.field_type)) for column in columns])


def _selected(metadata: TableMetadata, names: Sequence[str]) -> Sequence[NestedField]:
    """The wanted columns. All columns if a wanted one is missing, so that the load's error can suggest a name."""
    columns, wanted = metadata.schema().fields, set(map(str.lower, names))
    is_known = wanted and wanted <= {column.name.lower() for column in columns}
    return [column for column in columns if column.name.lower() in wanted] if is_known else columns


def _planned(metadata: TableMetadata, files: TableFiles, kept: BooleanExpression) -> list[FileScanTask]:
    if metadata.current_snapshot_id is None:
        return []
    if (snapshot := metadata.current_snapshot()) is None:
        raise DataError("the Iceberg table's metadata lacks its current snapshot")
    with reading_metadata():
        tasks = list(Planner(metadata, files, kept).plan_files(snapshot.manifests(files)))
    for task in tasks:
        require_readable(task)
    return tasks


def read_table(source: IcebergConfig, reading: Reading) -> SourceRows:
    metadata, files = open_table(source, reading.bundle.root)
    columns = _selected(metadata, reading.wanted.columns)
    schema = _arrow_schema(columns)
    tasks = _planned(metadata, files, row_filter(metadata.schema(), schema_of(schema), reading.wanted))

    def batches() -> Iterator[pa.RecordBatch]:
        yield pa.RecordBatch.from_pylist([], schema)  # an empty table has columns too
        for task in tasks:
            yield from batches_of(task, columns, schema, metadata, files)

    found = read_batches(batches(), reading)
    return replace(found, rows=found.rows and reading.wanted.narrow(reading.engine, found.rows))


def columns_of(source: IcebergConfig, root: Path) -> Schema:
    return schema_of(_arrow_schema(open_table(source, root)[0].schema().fields))


def version_of(source: IcebergConfig, root: Path) -> SourceVersion | None:
    """None if the version is unknown. The read then reports why."""

    def digest() -> str | None:
        try:
            metadata = open_table(source, root)[0]
        except (ContractForgeError, OSError):
            return None
        snapshot, mapping = metadata.current_snapshot(), metadata.properties.get("schema.name-mapping.default")
        state = [snapshot.snapshot_id, snapshot.manifest_list] if snapshot else None
        truncates = str(source.option("truncatenanoseconds"))
        return digest_of([str(metadata.table_uuid), state, metadata.schema().model_dump_json(), mapping, truncates])

    return SourceVersion(first, lambda: digest() == first) if (first := digest()) else None


def probe_table(source: IcebergConfig, root: Path) -> str:
    """One byte of data is read too, since the right to ask a catalog is not the right to read the store."""
    metadata, files = open_table(source, root)
    tasks = _planned(metadata, files, AlwaysTrue())
    for task in tasks[:1]:
        with open_bytes(files.locate(task.file.file_path)) as content:
            content.read(1)
    return f"is an Iceberg table of {counted(len(tasks), 'data file')}"
