"""Access in the control tables: what was last applied, and a row for each item checked or changed."""

from __future__ import annotations

import json

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.governance.access_items import (
    COLUMN_MASK,
    Item,
    Setting,
    Settings,
    settings_from_json,
    settings_to_json,
)
from contractforge.governance.access_plan import AccessPlan, Action, Entry
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import AccessRow, AppliedAccessRow
from contractforge.ledger.runs import identity


def last_applied(bundle: Bundle, ledger: Ledger) -> dict[Item, Setting]:
    row = ledger.applied_access(bundle)
    return settings_from_json(json.loads(row.items_json)) if row else {}


def ever_masked(bundle: Bundle, ledger: Ledger) -> set[str]:
    """The names of the table's columns on which a mask has been set or removed."""
    return {row.column_name or "" for row in ledger.access_changes(bundle) if row.access_type == COLUMN_MASK}


def record_applied(bundle: Bundle, context: RunContext, ledger: Ledger, items: Settings, plan_digest: str) -> None:
    content = json.dumps(settings_to_json(items), ensure_ascii=False)
    ledger.add([AppliedAccessRow(**identity(bundle, context), items_json=content, plan_digest=plan_digest)])


def access_row(bundle: Bundle, context: RunContext, plan: AccessPlan, entry: Entry, status: str) -> AccessRow:
    assert bundle.access
    item, setting = entry.item, entry.desired or entry.actual
    return AccessRow(
        **identity(bundle, context),
        access_type="revoke" if entry.action is Action.REVOKE else item.kind,
        action=entry.action.value,
        principal=item.principal or None,
        privilege=item.privilege or None,
        column_name=item.column or (",".join(setting.columns) if setting else None) or None,
        function_name=str(setting.function) if setting and setting.function else None,
        previous_value=str(entry.actual) if entry.actual else None,
        new_value=str(entry.desired) if entry.desired else None,
        mode=bundle.access.mode,
        status=status,
        drift_status=entry.standing.value,
        is_drift=entry.is_drift,
        applied_sql=entry.sql(plan.table),
        plan_digest=plan.digest,
    )
