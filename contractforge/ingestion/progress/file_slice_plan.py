"""Plans how new and corrected files replace their slices, while other files keep their rows in those slices.

A slice is rebuilt if all of its other files can be read again as they were. Otherwise its stored rows are kept, except
those of the corrected files. Slices are known here only by their fingerprints.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from contractforge.errors import DataError
from contractforge.ingestion.progress.file_records import LoadedFile, first_few

Slices = frozenset[str] | None
"""Fingerprints of slices. None means unknown, and so possibly any slice."""
NO_SLICES: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Neighbour:
    """A loaded file that this load doesn't correct."""

    file: LoadedFile
    slices: Slices
    reads_the_same: bool
    """The contract and the file's name are unchanged, so reading it again would give the same rows."""
    had_other_parameters: bool = False

    @property
    def obstacle(self) -> str | None:
        return self.file.obstacle or ("was loaded with other parameters" if self.had_other_parameters else None)


@dataclass(frozen=True)
class SlicePlan:
    rebuilt: frozenset[str] = NO_SLICES
    """The slices whose rows in `read_again` are loaded."""
    read_again: Sequence[Neighbour] = ()
    kept: Slices = NO_SLICES
    """The slices that keep stored rows. None stands for all but the rebuilt ones."""
    kept_for: Sequence[LoadedFile] = ()


def union(sets: Iterable[Slices]) -> Slices:
    every = list(sets)
    return None if None in every else NO_SLICES.union(*filter(None, every))


def _overlap(first: Slices, second: Slices) -> bool:
    return NO_SLICES not in (first, second) and (first is None or second is None or not first.isdisjoint(second))


def plan_slices(
    arriving: Slices, corrected: Mapping[str, Slices], neighbours: Sequence[Neighbour], *, knows_rows_by_name: bool
) -> SlicePlan:
    """`corrected` maps each corrected file's path to the slices that it had."""
    old = union(corrected.values())
    if old is None and not knows_rows_by_name:
        unknown = first_few(path for path, slices in corrected.items() if slices is None)
        raise DataError(
            f"{unknown} has changed, and it isn't known which rows it gave: it has too many slices, or was loaded in "
            "another mode or by other columns. Nothing was loaded. Run a full refresh with all the files in place; "
            "with read.file_column, that won't be needed again"
        )
    touched = union([arriving, old])
    sharing = [each for each in neighbours if _overlap(each.slices, touched)]
    not_rebuildable = [
        each for each in sharing if None in (touched, each.slices) or each.obstacle or not each.reads_the_same
    ]
    held = union(each.slices for each in not_rebuildable)
    kept: Slices = NO_SLICES if not not_rebuildable else None if touched is None or held is None else held & touched
    rebuilt = NO_SLICES if touched is None or kept is None else touched - kept
    if old and not knows_rows_by_name:  # only a rebuilt slice loses the corrected files' rows
        rebuilt, kept = rebuilt | old, None if kept is None else kept - old
    again = [each for each in sharing if _overlap(each.slices, rebuilt)]
    if reasons := first_few(f"{each.file.row.path} {each.obstacle}" for each in again if each.obstacle):
        raise DataError(
            f"{first_few(corrected)} has changed, and its slices may also hold rows of files that can't be read again "
            f"({reasons}), so nothing was loaded. Put those back as they were, or run a full refresh. If that has a "
            "read.file_column, such files' rows stay without being read"
        )
    known = [each.file for each in not_rebuildable if kept and _overlap(each.slices, kept)]
    needed = union(each.slices for each in again)
    return SlicePlan(rebuilt if needed is None or kept is None else rebuilt & needed, again, kept, known)
