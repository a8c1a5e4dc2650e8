"""The renames and drops that a table's loads have made, for following a column's name from one run to another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from contractforge.ledger.history import History
from contractforge.ledger.predicates import among
from contractforge.ledger.rows import RunRow, SchemaChangeRow
from contractforge.ledger.runs import standing_runs
from contractforge.ledger.tables import ControlTables

RENAME, DROP = "rename_column", "drop_column"
NameChanges = Mapping[str, str | None]
"""One load's renames and drops, made together: lower-case old name to new name, or to None for a drop."""


@dataclass(frozen=True)
class Step:
    run: RunRow
    new_names: NameChanges


def trail(name: str, steps: Iterable[NameChanges]) -> list[str | None]:
    """The names that a column has on its way through the steps. The last is None if it is dropped."""
    names: list[str | None] = [name]
    for new_names in steps:
        if (last := names[-1]) and last.lower() in new_names:
            names.append(new_names[last.lower()])
    return names


def _undone(new_names: NameChanges) -> NameChanges:
    """The reverse of a step. A column that has since taken a vacated name didn't exist before the step."""
    return {**dict.fromkeys(new_names), **{new.lower(): old for old, new in new_names.items() if new}}


def names_today(tables: ControlTables, target: str) -> Callable[[str, datetime], str | None]:
    """A function from a column's name at some moment to its name today. It includes the renames of restores."""
    rows = tables.read(SchemaChangeRow, among("change_type", [RENAME, DROP]), target_table=target, applied=True)
    by_run: dict[str, tuple[datetime, dict[str, str | None]]] = {}
    for row in sorted(rows, key=lambda row: row.change_ts_utc):
        by_run.setdefault(row.run_id, (row.change_ts_utc, {}))[1].update(_name_change(row))
    return lambda name, moment: trail(name, (new_names for at, new_names in by_run.values() if at > moment))[-1]


def _name_change(row: SchemaChangeRow) -> NameChanges:
    return {(row.previous_name or row.column_name).lower(): row.previous_name and row.column_name}


class ColumnLineage:
    def __init__(self, history: History) -> None:
        self._history = history
        self._steps: dict[str | None, list[Step]] = {}

    @cached_property
    def _by_run(self) -> dict[str, dict[str, str | None]]:
        history, found = self._history, defaultdict[str, dict[str, str | None]](dict)
        kinds = among("change_type", [RENAME, DROP])
        for row in history.tables.read(SchemaChangeRow, kinds, target_table=history.target, applied=True):
            found[row.run_id].update(_name_change(row))
        return found

    @cached_property
    def runs(self) -> list[RunRow]:
        """The table's successful runs, oldest first. Empty if no column was ever renamed or dropped."""
        return self._history.successes() if self._by_run else []

    def steps(self, up_to: str | None = None) -> list[Step]:
        """The steps that gave the table its names, today or just after the run `up_to`. A restore only undoes steps."""
        if up_to not in self._steps:
            loads = (run for run in standing_runs(self.runs, up_to) if not run.restored_run_id)
            self._steps[up_to] = [Step(run, self._by_run[run.run_id]) for run in loads if run.run_id in self._by_run]
        return self._steps[up_to]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {run.run_id: at for at, run in enumerate(standing_runs(self.runs))}

    def since(self, run_id: str) -> Sequence[NameChanges]:
        """The steps from the names just after a run to today's, even if a restore has undone that run."""
        now, places = self.steps(), self._places
        if run_id in places:
            return [step.new_names for step in now if places[step.run.run_id] > places[run_id]]
        then = self.steps(run_id)
        return [
            *(_undone(step.new_names) for step in reversed(then) if step not in now),
            *(step.new_names for step in now if step not in then),
        ]

    def aliases(self, names: Iterable[str]) -> set[str]:
        """In lower case, these names and every other that their columns have had, in any version of the table."""
        found = set(map(str.lower, names))
        pairs = [{old, new.lower()} for new_names in self._by_run.values() for old, new in new_names.items() if new]
        while wider := [pair for pair in pairs if pair & found and pair - found]:
            found = found.union(*wider)
        return found
