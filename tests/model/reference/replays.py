"""A replay of the main machine's quarantine."""

from collections import Counter

from tests.model.reference.contract import DELETES
from tests.model.reference.warehouse import NoRightAnswer
from tests.model.reference.writes import require_its_kind, write


def replay(warehouse, contract, observed):
    """Where the product may not be able to tell whether a key has moved on, `observed` says what it chose."""
    table, counts = warehouse.table, Counter()
    is_pending = table.renamed != contract.renamed or (contract.drops_w and table.has_w)
    if is_pending and warehouse.waiting:
        raise NoRightAnswer("the next load renames or drops a column")
    left_out = [each for each in warehouse.waiting if contract.has_slices and not _has_a_place(contract, each)]
    if not (waiting := [each for each in warehouse.waiting if each not in left_out]):
        warehouse.may_refuse = is_pending
        return None
    require_its_kind(table, contract)
    tried = [each for each in waiting if contract.takes_deletions or DELETES not in each.row]
    newest = _newest(contract, tried)
    due = [each for each in newest if _is_due(table, contract, each, observed)]
    counts["deduplicated"] = len(tried) - len(newest)
    counts["late_ignored"] = len(waiting) - len(tried) + len(newest) - len(due)

    accepted = [each for each in due if not contract.rejects(each.row)]
    table.waiting = [each for each in waiting if each in due and each not in accepted]
    counts["quarantined"] = len(table.waiting)
    table.waiting += left_out
    outdated = {each.kept_slice for each in accepted if contract.has_slices}
    column = contract.replace_by
    counts["overwritten"] = table.remove(lambda row: (column, row[column]) in outdated)
    counts.update(write(table, contract, [each.row for each in accepted], is_replay=True))
    for each in table.waiting:
        each.is_latest_news = False
        each.kept_slice = None if each.kept_slice in outdated else each.kept_slice
    return counts


def _has_a_place(contract, waiting):
    return not waiting.changes_a_key and waiting.sliced_by <= {contract.slicing}


def _newest(contract, waiting):
    """Of the rows that stand for the same thing, the one that was rejected last."""
    if not (contract.is_keyed or contract.has_identity):
        return waiting

    def identity(row):
        if contract.has_sequence:
            return row["id"], row["n"], DELETES in row
        return row["id"], row["day"] * contract.has_identity

    by_age = sorted(waiting, key=lambda each: each.row["day"] * contract.has_watermark)
    return list({identity(each.row): each for each in by_age}.values())


def _is_due(table, contract, waiting, observed):
    row = waiting.row
    if contract.has_sequence:
        return True
    if waiting.is_deleted:
        return False
    if not contract.is_keyed:
        return not (contract.has_identity and table.holds(row))
    if (stored := table.live_row(row["id"])) is None:
        is_closed = any(each["id"] == row["id"] for each in table.rows)
        return not is_closed or waiting.is_latest_news or observed({}, row)
    if waiting.is_superseded or (contract.has_watermark and stored["day"] > row["day"]):
        return False
    return waiting.is_latest_news or observed(stored, row)
