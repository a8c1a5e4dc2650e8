"""Reloading a corrected file in a keyed mode, without undoing what later files did to its keys.

The files of later loads are read again, only to learn their keys. Each key goes to the last load that has it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine
from contractforge.errors import DataError
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.progress.file_records import first_few, folders_among, in_same_folders, obstacles
from contractforge.ingestion.progress.files import LoadedFiles
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome, set_outcome
from contractforge.ingestion.transforming.pipeline import Computed, Pipeline
from contractforge.sources.listed_files import FILE_NUMBER, ListedFile
from contractforge.sources.request import Wanted
from contractforge.sql import build

_LOAD, _LAST, _LAST_ARRIVED = (f"{INTERNAL_PREFIX}{name}" for name in ("load", "last_load", "last_arrived"))
_PATH = ["source", "read", "on_changed_file"]


class LaterFiles(Progress):
    def __init__(self, ingestion: Ingestion, engine: Engine, record: RunRecord, files: LoadedFiles) -> None:
        self._ingestion, self._engine, self._record, self._files = ingestion, engine, record, files

    def narrow(self, wanted: Wanted) -> Wanted:
        return replace(wanted, unloaded=self._with_later_files, numbers_files=True)

    def _with_later_files(self, listed: list[ListedFile]) -> list[ListedFile]:
        files = self._files
        files.compare(listed)
        corrections = [(each.row, each.corrects.load) for each in files.read_arrivals if each.corrects]
        if corrections:
            # Where a deduplication chose among the files of one load, it has to choose again.
            start = min(load for _, load in corrections) + (self._ingestion.transform.deduplicate is None)
            columns = folders_among(self._ingestion, self._ingestion.keys)
            later = (file for file in files.others if file.load >= start)
            files.read_again_too = in_same_folders(later, (row for row, _ in corrections), columns)
            if reasons := obstacles(files.read_again_too):
                order = "scd2_sequence_by" if self._ingestion.mode.traits.keeps_history else "sequence_by"
                raise DataError(
                    f"reloading {first_few(row.path for row, _ in corrections)} might undo the changes of later files, "
                    f"which can't be read again ({reasons}), so nothing was loaded. Put those back, or declare "
                    f"{order}; or give the corrected file a new name, so that its rows win"
                )
        return files.to_read

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        arrivals, again = self._files.read_arrivals, self._files.read_again_too
        if FILE_NUMBER not in pipeline.rows.schema or not any(each.corrects for each in arrivals):
            return
        this_load = 1 + max(file.load for file in self._files.loaded)
        loads = [each.corrects.load if each.corrects else this_load for each in arrivals] + [f.load for f in again]
        pipeline.compute({_LOAD: Computed(_PATH, _by_file(loads))})
        load, has_arrived, keys = build.column(_LOAD), self._files.has_arrived, self._ingestion.keys
        key = [build.column(OUTCOME), *(build.comparable(build.column(k), pipeline.data[k].type) for k in keys)]
        last = {_LAST: load, _LAST_ARRIVED: build.case((has_arrived, load))}
        pipeline.compute({name: Computed(_PATH, build.over(build.call("max", of), key)) for name, of in last.items()})
        wins = [build.is_true(build.equals(load, build.column(name))) for name in last]
        wins += [] if self._ingestion.transform.deduplicate else [has_arrived]
        lacks_key = build.any_of(build.is_null(build.column(name)) for name in keys)
        goes_on = build.case((lacks_key, has_arrived), otherwise=build.all_of(wins))
        set_outcome(pipeline, "source", build.negate(goes_on), Outcome.ALREADY_LOADED)

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        if _LOAD in staged.rows.schema:
            passed_over = build.all_of([self._files.has_arrived, has_outcome(Outcome.ALREADY_LOADED)])
            if count := staged.count(self._engine, passed_over):
                rows = "a row" if count == 1 else f"{count:,} rows"
                self._record.warnings.append(f"later files have the keys of {rows} of a corrected file, and still win")
        return checkpoint


def _by_file(values: Sequence[int]) -> exp.Expr:
    return build.call("get", build.call("array", *values), build.column(FILE_NUMBER))
