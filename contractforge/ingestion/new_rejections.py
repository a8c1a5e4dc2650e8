"""Which rejected rows to add to the quarantine. A row that is read again is already there."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.engines.base import Relation, total_rows
from contractforge.ingestion import quarantine
from contractforge.ingestion.progress.bad_rows import BadRows
from contractforge.ingestion.progress.base import Progress
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.writer import Planned, Writer
from contractforge.ledger.rows import Counts
from contractforge.sql import build


def new_rejections(
    writer: Writer, staged: Staged, planned: Planned, progress: Sequence[Progress], *, is_repeat: bool
) -> tuple[Relation | None, Relation | None]:
    """The rejected rows to add and, for a rerun under the same run key, the fingerprints of all rejected rows."""
    if not planned.tally.rejected:
        return None, None
    ingestion, engine, record, everything = writer.bundle.ingestion, writer.engine, writer.record, build.literal(True)
    run, history = record.run, record.history

    def rows(where: exp.Expr) -> exp.Select:
        return quarantine.rejected_rows(staged, ingestion, planned.schema.table, where)

    overlaps = [] if run.full_refresh else list(filter(None, (each.read_again(staged) for each in progress)))
    # A slice's earlier rejected rows are obsolete. A row with a null in the window's column is in no slice.
    reads_nulls_again = ingestion.window_columns and not ingestion.watermark_columns
    if overlaps and ingestion.slice_columns and not reads_nulls_again:
        overlaps = list(filter(None, (each.read_again(staged) for each in progress if isinstance(each, BadRows))))
    if overlaps:
        reread, earlier, rejected_again = build.any_of(overlaps), history.quarantined(engine), None
    elif is_repeat and not any(name in staged.data for name in planned.schema.retyped):
        reread, earlier = everything, history.quarantined(engine, run_key=run.run_key)
        rejected_again = engine.define(quarantine.counted_fingerprints(rows(everything), run.run_id))
    else:
        return engine.define(rows(everything)), None
    unseen = quarantine.not_yet_quarantined(rows(reread), earlier)
    new = engine.materialize(build.union_all(unseen, rows(build.negate(reread))))
    count = total_rows(engine, new)
    if overlaps:
        known = planned.tally.rejected - count
        record.count(Counts(rows_quarantined=-known, rows_already_loaded=known))
    return new if count else None, rejected_again
