"""Who can read what: each table's access as it was last seen in the catalog, with what is pending beside it."""

from __future__ import annotations

import csv
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from contractforge.contracts.access import ALL_PRIVILEGES
from contractforge.governance.access_items import COLUMN_MASK, FUNCTION, GRANT, ROW_FILTER
from contractforge.state.table import NOT_KNOWN
from contractforge_provider.reports import ACCESS, AccessItem, AccessSeen, key_of
from contractforge_provider.ui.database import Database
from contractforge_provider.ui.overview import ContractStatus

_COLUMNS = (
    "table",
    "state",
    "checked_at_utc",
    "kind",
    "principal",
    "privilege",
    "column",
    "in_effect",
    "pending",
    "pii",
)


@dataclass(frozen=True)
class TableAccess:
    status: ContractStatus
    checked_at: datetime | None
    items: Sequence[AccessItem]

    def is_known(self, *kinds: str) -> bool:
        """Whether the catalog has shown all items of these kinds.

        It is never asked about a table without an access contract.
        """
        return bool(self.checked_at) and not any(item.is_unknown and item.kind in kinds for item in self.items)

    @property
    def is_pending_known(self) -> bool:
        return bool(self.checked_at) and self.status.state.access.text != NOT_KNOWN

    @property
    def is_pii_known(self) -> bool:
        return self.status.contract.card.knows("annotations")

    def in_effect(self, kind: str) -> list[AccessItem]:
        return [item for item in self.items if item.kind == kind and item.in_effect]

    @property
    def grants(self) -> dict[str, list[AccessItem]]:
        """The grants in effect, by principal."""
        found = defaultdict(list)
        for item in self.in_effect(GRANT):
            found[item.principal].append(item)
        return dict(sorted(found.items()))

    @property
    def readers(self) -> list[str]:
        return [
            who for who, held in self.grants.items() if any(i.privilege in ("SELECT", ALL_PRIVILEGES) for i in held)
        ]

    @property
    def protections(self) -> list[AccessItem]:
        return self.in_effect(ROW_FILTER) + self.in_effect(COLUMN_MASK)

    @property
    def pending(self) -> list[AccessItem]:
        """The items that an apply would change, with destructive changes first."""
        return sorted((item for item in self.items if item.change), key=lambda item: not item.is_destructive)

    def mask_on(self, column: str) -> AccessItem | None:
        return next((item for item in self.items if item.kind == COLUMN_MASK and item.column == column.lower()), None)

    @property
    def unmasked_pii(self) -> list[str]:
        """The PII columns on which no mask is known to be in effect."""
        return [name for name in self.status.contract.card.pii if not ((mask := self.mask_on(name)) and mask.in_effect)]

    @property
    def flags(self) -> set[str]:
        applies = {
            "unmasked": self.unmasked_pii,
            "pending": self.pending or "access" in self.status.flags,
            "unknown": not (self.is_known(GRANT, ROW_FILTER, COLUMN_MASK) and self.is_pii_known),
        }
        return {flag for flag in applies if applies[flag]}

    def matches(self, query: str) -> bool:
        return self.status.matches(query, *(item.principal for item in self.items))


def access_of(database: Database, statuses: Sequence[ContractStatus]) -> list[TableAccess]:
    contracts = [status.contract for status in statuses]
    dag_ids = {dag_id for each in contracts for dag_id in (each.dag_id, each.card.access_dag_id) if dag_id}
    found = database.newest(AccessSeen, [key_of(ACCESS, each.card.stem) for each in contracts], dag_ids)
    seen = defaultdict(list)
    for each in found:
        seen[each.slot.dag_id, each.slot.key].append(each.value)
    views = []
    for status in statuses:
        card, key = status.contract.card, key_of(ACCESS, status.contract.card.stem)
        own = (*seen[status.contract.dag_id, key], *seen[card.access_dag_id or "", key])
        last = max((each for each in own if card.is_about(each.table)), key=lambda each: each.at, default=None)
        # No check looks at the catalog under `ignore`, nor without a contract once all that was applied is gone.
        is_ignored = card.contract.get("access", {}).get("mode") == "ignore"
        if is_ignored or (card.access_digest is None and status.state.access.tone == "none"):
            last = None
        views.append(TableAccess(status, last.at, last.items) if last else TableAccess(status, None, ()))
    return views


def _lines(view: TableAccess) -> Iterator[list[str]]:
    card = view.status.contract.card
    head = [
        card.table,
        view.status.state.access.text,
        view.checked_at.isoformat(" ", "seconds") if view.checked_at else "",
    ]
    pii = {name.lower(): each.get("type", "unknown") for name, each in card.pii.items()}
    no_mask = [AccessItem(kind=COLUMN_MASK, column=name) for name in pii if view.mask_on(name) is None]
    for item in [*view.items, *no_mask] or [AccessItem(kind="")]:
        absent = "none" if view.is_known(item.kind) else "not known"
        in_effect = "inherited" if item.is_inherited else item.in_effect or ("" if item.kind == FUNCTION else absent)
        yield [
            *head,
            item.kind,
            item.principal,
            item.privilege,
            item.column,
            in_effect,
            item.change or ("" if view.is_pending_known else "not known"),
            pii.get(item.column, "" if view.is_pii_known else "not known"),
        ]


def as_csv(views: Sequence[TableAccess]) -> bytes:
    """A spreadsheet would run a cell that starts like a formula, so such a cell gets an apostrophe first."""
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    for line in (line for view in views for line in _lines(view)):
        writer.writerow(f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in line)
    return text.getvalue().encode("utf-8-sig")
