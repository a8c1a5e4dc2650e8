"""The runs whose rejected rows a replay in replace mode can't place, because the mode or the slices have changed."""

from __future__ import annotations

import json
from collections.abc import Sequence

from contractforge.contracts.modes import traits_of
from contractforge.ledger.column_lineage import ColumnLineage, trail
from contractforge.ledger.rows import RunRow


def unplaceable_runs(runs: Sequence[RunRow], slice_columns: Sequence[str], lineage: ColumnLineage) -> set[str]:
    """The ids of the runs whose rejected rows can't be replayed. `runs` have not been undone, and are oldest first.

    A row that a keyed mode rejected would be added beside the stored row that it was to change. A row that a replace
    rejected may stand for its whole slice, which is known only while the slice columns stay the same.
    """
    wanted = [name.lower() for name in slice_columns]

    def has_the_same_slices(run: RunRow) -> bool:
        names = json.loads(run.slice_columns_json or "[]")
        return [(trail(name, lineage.since(run.run_id))[-1] or "").lower() for name in names] == wanted

    found, is_resliced = set(), False
    for run in reversed(runs):
        traits, differs = traits_of(run.mode), not has_the_same_slices(run)
        if traits.needs_keys or (traits.replaces_slices and (differs or is_resliced)):
            found.add(run.run_id)
        is_resliced |= differs and bool(run.rows_inserted or run.rows_updated)
    return found
