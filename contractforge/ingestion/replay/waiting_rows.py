"""Which of a bundle's quarantined rows a replay is to try.

A load that is rerun under its run key doesn't quarantine a row twice. It records the fingerprints of the rows that it
rejected, and those rows then count as the rerun's. A row waits until a replay settles it, or a later load makes it
obsolete by replacing the whole table, replacing the row's slice, or deleting its key.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from contractforge.contracts.modes import traits_of
from contractforge.engines.base import QueryEngine, Relation, count_rows, select_all
from contractforge.ingestion.bad_values import is_of_a_bad_row
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ingestion.replay.reslicing import unplaceable_runs
from contractforge.ledger.column_lineage import ColumnLineage
from contractforge.ledger.erasures import Action
from contractforge.ledger.history import History
from contractforge.ledger.predicates import among
from contractforge.ledger.rows import FingerprintKind, RunRow
from contractforge.ledger.runs import replaces_all_rows, standing_runs
from contractforge.sql import build
from contractforge.sql.types import BIGINT
from contractforge.storage.base import Table
from contractforge.storage.versions import changes_rows

PAYLOAD, RUN, FINGERPRINT, ORDER, VERSION, LOSES_TIES = (
    f"{INTERNAL_PREFIX}{name}" for name in ("payload", "run", "print", "order", "version", "loses_ties")
)
"""The row as JSON, its run's id, its fingerprint, its run's index among the rejecting runs, and `_Rejection`."""
NAMES = f"{INTERNAL_PREFIX}names"
"""In a replay, the columns that a row has."""
BAD_ROW = f"{INTERNAL_PREFIX}whole_payload"
"""For a row with a bad value, the payload with its values as they were read. Null for any other row."""


@dataclass(frozen=True)
class _Rejection:
    """How to tell whether a key has had a newer version since a run rejected its row."""

    version: int | None
    """The table version to compare with. None if a comparison can't show that, so that only new keys load."""
    loses_ties: bool
    """Whether a stored row with the same watermark may be the later one."""


def _looked_up(key: exp.Expr, pairs: Iterable[tuple[build.Scalar, build.Scalar]]) -> exp.Expr:
    return build.case(*((build.equals(key, known), value) for known, value in pairs))


def _read_a_whole_snapshot(run: RunRow) -> bool:
    return traits_of(run.mode).deactivates_absent_keys and not run.changes_note


class WaitingRows:
    def __init__(self, engine: QueryEngine, history: History, table: Table | None, *, has_watermark: bool) -> None:
        self._has_watermark = has_watermark
        self._engine = engine
        self._history, self._table = history, table
        self._successes = history.successes()
        self._unknown_since_an_erasure: set[str] = set()
        standing = standing_runs(self._successes)
        self._replays = [run for run in standing if run.is_replay and run.bundle == history.bundle]
        self._runs = [run for run in standing if run.read_rows_of_its_own]
        self._rejecting = [
            run for run in self._runs if run.bundle == history.bundle and run.rows_quarantined and not run.is_replay
        ]
        self.warnings: list[str] = []

    def read(self) -> Relation | None:
        """The waiting rows. None if no run's rejected rows count any more."""
        if not (rejections := self._rejections()):
            return None
        order = build.column(ORDER)
        live = {at: run.run_id for at, run in enumerate(self._rejecting) if run.run_id in rejections}
        owned = build.columns([PAYLOAD, BAD_ROW, FINGERPRINT, ORDER]) | {
            RUN: _looked_up(order, live.items()),
            VERSION: build.cast(_looked_up(order, ((at, rejections[run].version) for at, run in live.items())), BIGINT),
            LOSES_TIES: _looked_up(order, ((at, rejections[run].loses_ties) for at, run in live.items())),
        }
        settled = build.select(
            {RUN: build.column("origin_run_id"), FINGERPRINT: build.column("row_fingerprint")},
            self._history.rejection_fingerprints(self._engine, self._replays),
        )
        same = build.all_of(
            build.equals(build.column(name, "q"), build.column(name, "d")) for name in (RUN, FINGERPRINT)
        )
        waits = build.all_of([build.is_not_null(build.column(RUN, "q")), build.is_null(build.column(RUN, "d"))])
        rows = build.select(build.columns(owned, "q"), build.select(owned, self._by_last_run()), alias="q", where=waits)
        return self._engine.materialize(self._without_obsolete(build.join(rows, settled, "d", same, side="LEFT")))

    @property
    def lost_its_version(self) -> exp.Expr | None:
        """Matches the rows for which an erasure removed the table versions that show whether their key has changed."""
        return among(RUN, sorted(self._unknown_since_an_erasure)) if self._unknown_since_an_erasure else None

    def placeable_in_slices(self, rows: Relation, slice_columns: Sequence[str]) -> Relation:
        """For replace mode: `rows` without those that were rejected under another mode or other slice columns."""
        runs = unplaceable_runs(self._runs, slice_columns, ColumnLineage(self._history))
        if not (places := [at for at, run in enumerate(self._rejecting) if run.run_id in runs]):
            return rows
        is_left_out = build.any_of(build.equals(build.column(ORDER), at) for at in places)
        if count := count_rows(self._engine, rows, is_left_out)[0]:
            self.warnings.append(
                f"{count:,} of the quarantined rows were not replayed: the mode or replace_by has changed since they "
                "were rejected, so it isn't known which stored rows they replace. Load their slices again"
            )
        others = select_all(rows, build.negate(is_left_out))
        return self._engine.define(others)

    @property
    def load_number(self) -> exp.Expr:
        """The `sequence` of the run that rejected a waiting row."""
        return _looked_up(build.column(ORDER), ((at, run.sequence or 0) for at, run in enumerate(self._rejecting)))

    def _without_obsolete(self, rows: exp.Select) -> exp.Select:
        """`rows` without those whose slice a later load has delivered again, or whose key it has deleted.

        A load of a log also makes some of its own rejected rows obsolete. That counts as done by the next load.
        """
        key, sequence = build.column("row_fingerprint"), build.column("sequence")
        of_logs = ((run.run_id, run.sequence) for run in self._rejecting if run.changes_note)
        is_own = build.any_of(
            build.all_of([build.equals(build.column("origin_run_id"), run_id), build.equals(sequence, number)])
            for run_id, number in of_logs
        )
        counted_from = build.case((is_own, build.operator(exp.Add, sequence, 1)), otherwise=sequence)
        last = {"row_fingerprint": key, "sequence": build.call("max", counted_from)}
        obsolete = build.select(
            last, self._history.fingerprints(self._engine, FingerprintKind.OBSOLETE), group_by=[key]
        )
        counts = build.negate(build.is_true(build.operator(exp.GT, sequence, self.load_number)))
        waiting = build.select(build.columns(rows.named_selects), rows, where=counts)
        return build.join(waiting, obsolete, "m", build.equals(key, build.column(FINGERPRINT)), side="LEFT")

    def _by_last_run(self) -> exp.Select:
        """The quarantined rows, each with the index (`ORDER`) of the last run that rejected it."""
        runs = list(enumerate(self._rejecting))
        first_under_key = {run.run_key or run.run_id: at for at, run in reversed(runs)}

        def placed(column: str) -> dict[str, exp.Expr]:
            named = [(name, at, run) for at, run in runs if (name := getattr(run, column))]
            works = ((name, first_under_key[run.run_key or run.run_id]) for name, _, run in named)
            return {
                FINGERPRINT: build.column("row_fingerprint"),
                ORDER: build.cast(_looked_up(build.column(column), ((name, at) for name, at, _ in named)), BIGINT),
                "work": build.cast(_looked_up(build.column(column), works), BIGINT),
            }

        payload = build.column("record_payload")
        values = placed("run_id") | {PAYLOAD: payload, BAD_ROW: build.column(BAD_ROW)}
        rows, table = self._history.quarantined_by(self._engine, self._rejecting), self._table
        whole = build.case((is_of_a_bad_row(payload), payload))
        rows = build.select(build.columns(rows.named_selects) | {BAD_ROW: whole}, rows)
        rows = FormerNames(self._engine, self._history, table).quarantined(rows, table.schema) if table else rows
        held = build.select(values, rows)
        if len(first_under_key) == len(runs):
            return held
        newest_first = [build.ordered(build.column(ORDER), descending=True), build.ordered(build.column(PAYLOAD))]
        copy = build.over(build.call("row_number"), build.columns(["work", FINGERPRINT]).values(), newest_first)
        numbered = build.select(build.columns(values) | {"copy": copy}, held)
        rejected_again = build.select(
            placed("intent_id") | {"copies": build.column("row_count")},
            self._history.rejection_fingerprints(self._engine, self._rejecting),
        )
        on = [build.equals(build.column(name, "q"), build.column(name, "a")) for name in ("work", FINGERPRINT)]
        on.append(build.operator(exp.LTE, build.column("copy", "q"), build.column("copies", "a")))
        last = build.call("greatest", build.column(ORDER, "q"), build.call("max", build.column(ORDER, "a")))
        each_row = build.columns(numbered.named_selects, "q").values()
        rows = build.select(
            build.columns([PAYLOAD, BAD_ROW, FINGERPRINT], "q") | {ORDER: last}, numbered, alias="q", group_by=each_row
        )
        return build.join(rows, rejected_again, "a", build.all_of(on), side="LEFT")

    def _rejections(self) -> dict[str, _Rejection]:
        """By run id, the runs whose rejected rows still count."""
        place = {run.run_id: at for at, run in enumerate(self._runs)}
        loads = [run for run in self._runs if not run.is_replay]
        whole = (run for run in loads if replaces_all_rows(run) or _read_a_whole_snapshot(run))
        since = max((place[run.run_id] for run in whole), default=0)
        place |= self._unlisted_reruns(place, since)
        return {
            run.run_id: self._rejection(run, self._runs[place[run.run_id] + 1 :])
            for run in self._rejecting
            if place[run.run_id] >= since
        }

    def _rejection(self, run: RunRow, later: Sequence[RunRow]) -> _Rejection:
        """Comparing table versions misses a load that found a key unchanged, and two that changed it and back."""
        unseen = [each for each in later if each.rows_unchanged and not each.is_replay]
        updating = [each for each in later if each.rows_updated]
        unseen += updating if len(updating) > 1 else []
        watermarks_tell = self._has_watermark and all(
            each.watermark_column or each.is_replay for each in (run, *unseen)
        )
        found = _Rejection(run.table_version_after if watermarks_tell or not unseen else None, bool(unseen))
        if found.version is None or found.version > self._last_erased_version:
            return found
        changes = [version for version in self._changing_versions if version > found.version]
        assert self._table
        stand_in = next((each - 1 for each in changes if each > self._last_erased_version), self._table.version)
        if not changes or changes[0] > self._last_erased_version:
            return replace(found, version=stand_in)
        if self._has_watermark and all(each.watermark_column or each.is_replay for each in (run, *later)):
            return _Rejection(stand_in, loses_ties=True)
        self._unknown_since_an_erasure.add(run.run_id)
        return replace(found, version=None)

    @cached_property
    def _last_erased_version(self) -> int:
        """In a folder, an erasure removes this version and all before it. -1 if there was none."""
        erasures = (run for run in self._successes if run.mode == Action.ERASE)
        last = max((run.table_version_after or 0 for run in erasures), default=-1)
        return last if self._table and self._table.location else -1

    @cached_property
    def _changing_versions(self) -> list[int]:
        """The table versions that may have changed a row other than by erasure, including any that the log has lost."""
        assert self._table
        harmless = {commit["version"] for commit in self._table.history() if not changes_rows(commit)}
        for run in (run for run in self._successes if run.write_committed and not run.restored_run_id):
            if not (run.rows_written or run.rows_overwritten or run.rows_deactivated):
                harmless.add(run.table_version_after)
        return [version for version in range((self._table.version or 0) + 1) if version not in harmless]

    def _unlisted_reruns(self, place: Mapping[str, int], since: int) -> dict[str, int]:
        """Run id to a later index, for reruns by release 0.1.0, which did not record what a rerun rejected.

        If the counts show that they were the same rows, the first try's rows count as the last rerun's.
        """
        tries: dict[str, list[RunRow]] = {}
        for run in self._rejecting:
            if run.run_key and run.sequence is None:
                tries.setdefault(run.run_key, []).append(run)
        reruns = [runs for runs in tries.values() if len(runs) > 1 and place[runs[-1].run_id] >= since]
        held = self._quarantined_counts([run for runs in reruns for run in runs]) if reruns else {}
        moved = {}
        for first, *later in reruns:
            if all(run.run_id not in held and run.rows_quarantined == first.rows_quarantined for run in later):
                moved[first.run_id] = place[later[-1].run_id]
            elif place[first.run_id] < since and held.get(later[-1].run_id, 0) < later[-1].rows_quarantined:
                self.warnings.append(
                    f"some rows that run {later[-1].run_id} rejected can't be told from obsolete ones of an "
                    "earlier try, and were not replayed; run the load again"
                )
        return moved

    def _quarantined_counts(self, runs: Sequence[RunRow]) -> dict[str, int]:
        run_id = build.column("run_id")
        counts = {"run_id": run_id, "n": build.count_rows()}
        query = build.select(counts, self._history.quarantined_by(self._engine, runs), group_by=[run_id])
        return {row["run_id"]: row["n"] for row in self._engine.fetch(query)}
