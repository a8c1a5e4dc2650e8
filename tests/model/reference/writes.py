"""What accepted rows do to the table, in a load or in a replay."""

from collections import Counter

from tests.model.reference.contract import DELETES, SNAPSHOT
from tests.model.reference.warehouse import NoRightAnswer


def require_its_kind(table, contract):
    kind = table.kind
    if (kind == "history" and contract.mode != "historical") or (kind, contract.mode) == ("snapshot", "historical"):
        raise NoRightAnswer(f"{contract.mode} on a {kind}")


def require_one_row_a_key(table):
    if table.has_repeated_keys:
        raise NoRightAnswer("the table has several rows for a key")


def write(table, contract, rows, *, is_replay=False):
    counts = Counter()
    if contract.is_keyed and (rows or contract.mode in ("historical", SNAPSHOT)):
        require_one_row_a_key(table)
    table.kind = {"historical": "history", SNAPSHOT: "snapshot"}.get(contract.mode, table.kind)
    if contract.has_sequence:
        latest = _latest_changes(rows)
        timely = [row for row in latest if not _is_late(table, row, is_replay)]
        counts.update(deduplicated=len(rows) - len(latest), late_ignored=len(latest) - len(timely))
        table.tombstones |= {row["id"]: row["n"] for row in timely if DELETES in row}
        rows = timely
    counts.update(_delete(table, contract, row) if DELETES in row else _put(table, contract, row) for row in rows)
    for each in table.waiting:
        if each.sliced_by and (counts["inserted"] or counts["updated"]):
            each.sliced_by.add(contract.slicing)
    return counts


def retire(table, stored):
    if table.kind == "history":
        stored["live"] = False
    else:
        table.rows.remove(stored)


def _put(table, contract, row):
    stored = table.live_row(row["id"]) if contract.is_keyed else None
    written = (stored or {}) | row | {"live": True}
    if stored and _values(written) == _values(stored):
        return "unchanged"
    if stored:
        retire(table, stored)
    table.rows.append(written)
    return "updated" if stored else "inserted"


def _values(row):
    return {name: value for name, value in row.items() if name != "origin"}


def _delete(table, contract, row):
    if contract.has_slices:
        return "deleted"
    if stored := table.live_row(row["id"]):
        retire(table, stored)
    return "deleted" if stored else "unchanged"


def _rank(row):
    """A deletion wins over a change with the same sequence."""
    return row["n"], DELETES in row


def _latest_changes(rows):
    latest = {row["id"]: row for row in sorted(rows, key=_rank)}
    for row in rows:
        if DELETES not in row and _rank(row) == _rank(latest[row["id"]]) and _values(row) != _values(latest[row["id"]]):
            raise NoRightAnswer("different rows tie for a key's greatest sequence")
    return list(latest.values())


def _is_late(table, row, is_replay):
    """A later load wins a tie with a stored row, and a replay loses it."""
    if stored := table.live_row(row["id"]):
        return _rank(row) < (stored["n"], is_replay)
    return row["id"] in table.tombstones and _rank(row) < (table.tombstones[row["id"]], True)
