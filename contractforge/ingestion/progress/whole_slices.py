"""Replace with a watermark: a slice with one new row is loaded with all of its rows, or it would lose the others."""

from __future__ import annotations

from dataclasses import replace

from contractforge.contracts.ingestion import Ingestion
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.staging import Outcome, has_outcome, load_again
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.sources.request import Wanted
from contractforge.sql import build


class WholeSlices(Progress):
    def __init__(self, ingestion: Ingestion) -> None:
        self._names = ingestion.slice_columns
        self._can_skip_rows = ingestion.watermark_columns[0].lower() in map(str.lower, self._names)

    def narrow(self, wanted: Wanted) -> Wanted:
        return wanted if self._can_skip_rows else replace(wanted, least=lambda schema: None)

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        values = (build.comparable(build.column(name), pipeline.data[name].type) for name in self._names)
        new_rows = build.over(build.count_where(has_outcome(Outcome.CHECKED)), values)
        load_again(pipeline, "replace_by", build.negate(build.equals(new_rows, 0)))
