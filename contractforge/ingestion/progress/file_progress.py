"""What an incremental_files source keeps track of, by the write mode."""

from __future__ import annotations

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import Engine
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.progress.file_slices import FileSlices
from contractforge.ingestion.progress.files import LoadedFiles
from contractforge.ingestion.progress.later_files import LaterFiles
from contractforge.ingestion.run_record import RunRecord
from contractforge.ledger.rows import RunRow, StateRow
from contractforge.storage.base import Table


def file_progress(
    bundle: Bundle,
    engine: Engine,
    record: RunRecord,
    context: RunContext,
    state: StateRow,
    table: Table | None,
    earlier: RunRow | None,
) -> list[Progress]:
    """`earlier` is the last run that wrote this source's rows, if loading a file again would double them."""
    ingestion = bundle.ingestion
    files = LoadedFiles(bundle, record, state, context.secrets, earlier)
    if ingestion.slice_columns:
        return [files, FileSlices(bundle, engine, record, context, files, table)]
    if ingestion.source.read.on_changed_file == "reload" and not (ingestion.change_order or ingestion.version_columns):
        return [files, LaterFiles(ingestion, engine, record, files)]
    return [files]
