"""The renames and drops that a restore undoes, and its refusal to bring masked values back without their mask."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from contractforge.governance.access_items import COLUMN_MASK, Item, Settings, hides_whole_rows
from contractforge.ledger.column_lineage import ColumnLineage, trail
from contractforge.sql.types import Schema

_HOW_TO_KEEP_VALUES_HIDDEN = (
    "To keep the values hidden throughout, follow 'Rename or drop a protected column' in the docs, with this restore "
    "in place of the load"
)


@dataclass(frozen=True)
class Protections:
    depended_on: Mapping[str, str]
    """Column name to the filter or mask that depends on it, in the contract or in the catalog."""
    in_effect: Settings
    ever_masked: Set[str]


class RestoredColumns:
    def __init__(self, lineage: ColumnLineage, run_id: str, then: Schema, now: Schema) -> None:
        self._lineage, steps = lineage, lineage.since(run_id)
        new_names = {name: trail(name, steps)[-1] for name in then.names}
        self._returning = [name for name, new_name in new_names.items() if new_name is None]
        present = {name: now[new_name].name for name, new_name in new_names.items() if new_name and new_name in now}
        renamed = {new_name for name, new_name in present.items() if new_name != name}
        self.origins = {name: new_name for name, new_name in present.items() if new_name in renamed}
        """For each column that gets an earlier name back, its name today. Two that were merged have one origin."""

    def refusals(self, protections: Protections) -> list[str]:
        found = [*self._renames(protections.depended_on), *self._unmasked(protections)]
        return [*found, _HOW_TO_KEEP_VALUES_HIDDEN] if found else []

    def _renames(self, depended_on: Mapping[str, str]) -> Iterator[str]:
        for then, now in self.origins.items():
            if then.lower() != now.lower() and (guard := depended_on.get(now.lower())):
                yield f"{now} can't be renamed back to {then} while the {guard} depends on it"
            elif then.lower() != now.lower() and (guard := depended_on.get(then.lower())):
                yield f"{now} can't be renamed back to {then} while the {guard} depends on today's {then}"

    def _unmasked(self, protections: Protections) -> Iterator[str]:
        for name in () if hides_whole_rows(protections.in_effect) else self._returning:
            has_mask = Item(COLUMN_MASK, column=name.lower()) in protections.in_effect
            if not has_mask and self._lineage.aliases([name]) & protections.ever_masked:
                yield f"{name} had a mask before it was dropped, and its values would return without one"
