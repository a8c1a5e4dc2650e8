"""One load of `incremental_files`. The inbox maps a path to its rows. A row remembers its file as `origin`."""

from collections import Counter

from tests.model.reference.loads import age_waiting_rows, alter_columns, early_deletions, start_afresh
from tests.model.reference.warehouse import NoRightAnswer
from tests.model.reference.writes import require_its_kind, write


def load(warehouse, contract, inbox, run_key, full_refresh):
    table, counts = warehouse.table, Counter()
    was_refresh = table.finished.get(run_key)
    if was_refresh is not None and contract.mode == "append" and (was_refresh or not full_refresh):
        return None
    if full_refresh:
        counts["overwritten"] = start_afresh(table)
        table.kind, table.files, table.arrivals = "plain", {}, {}
    require_its_kind(table, contract)
    changed = [path for path in inbox if table.files.get(path, inbox[path]) != inbox[path]]
    if changed and contract.on_changed_file == "fail":
        raise NoRightAnswer("a file has changed")
    changed = changed if contract.on_changed_file == "reload" else []
    new = [path for path in inbox if path not in table.files]
    arrival = max(table.arrivals.values(), default=0) + 1
    table.arrivals |= dict.fromkeys(new, arrival)

    rows = _rows_of(contract, inbox, new + changed)
    alter_columns(table, contract, has_columns=bool(rows), full_refresh=full_refresh)
    kept_slices = set()
    if contract.has_slices:
        rows, kept_slices = _clear_slices(warehouse, contract, inbox, new, changed, counts)
    elif contract.is_keyed and not contract.has_sequence:
        rows = _not_overtaken(warehouse, contract, inbox, rows, changed)
    rejected = list(filter(contract.rejects, rows))
    rejected += early_deletions(warehouse, contract, rows, rejected, full_refresh)
    accepted = [row for row in rows if row not in rejected]
    counts.update(write(table, contract, accepted))
    if full_refresh and not (table.rows or contract.allows_empty):
        raise NoRightAnswer("a full refresh with no rows")
    age_waiting_rows(table, contract, accepted)
    for row in rejected:
        own = contract.replace_by, row.get(contract.replace_by)
        warehouse.set_aside(contract, row, run_key, only_once=True, kept_slice=own if own in kept_slices else None)
        counts["quarantined"] += 1
    table.files |= {path: inbox[path] for path in new + changed}
    table.contracts |= dict.fromkeys(new + changed, contract.as_written)
    table.finished[run_key] = full_refresh
    return counts


def _rows_of(contract, files, paths):
    return [contract.transformed(row | {"file": path}) | {"origin": path} for path in paths for row in files[path]]


def _clear_slices(warehouse, contract, inbox, new, changed, counts):
    """A slice becomes the rows that its files have for it. Returns the rows to load, and the slices that stay."""
    table, column = warehouse.table, contract.replace_by
    for path in () if contract.allows_empty else changed:
        before, now = (_rows_of(contract, files, [path]) for files in (table.files, inbox))
        if _slices(contract, before) - _slices(contract, now) and all(map(contract.rejects, now)):
            raise NoRightAnswer("a corrected file has left a slice, and has no valid row")
    rows, outdated = _rows_of(contract, inbox, new + changed), _rows_of(contract, table.files, changed)
    slices = _slices(contract, rows + outdated)
    others = [
        row
        for row in _rows_of(contract, table.files, [p for p in table.files if p not in changed])
        if row[column] in slices
    ]
    on_record = others
    siblings = {row["origin"] for row in others}
    can_be_read = all(inbox.get(path) == table.files[path] for path in siblings)
    if changed and not contract.names_files:
        if not can_be_read:
            raise NoRightAnswer("a corrected file's rows can't be told from those of a file that can't be read again")
    elif not (can_be_read and all(table.contracts[path] == contract.as_written for path in siblings)):
        others = []
    unread = _slices(contract, [row for row in on_record if row not in others])
    counts["overwritten"] += _drop_outdated_rows(table, {(column, value) for value in unread})
    rows += others
    delivered = {*new, *changed, *(row["origin"] for row in others)}
    kept = _slices(contract, rows) - _slices(contract, [row for row in rows if not contract.rejects(row)])
    kept -= unread
    counts["overwritten"] += table.remove(lambda row: row[column] in slices - kept and row["origin"] in delivered)
    table.stop_waiting(lambda row: row[column] in slices and row["origin"] in delivered)
    return rows, {(column, row[column]) for row in table.rows if row[column] in kept and row["origin"] in delivered}


def _drop_outdated_rows(table, slices):
    """A kept slice that another file joins loses its earlier delivery, and its rejected rows wait as any others."""
    outdated = slices & {each.kept_slice for each in table.waiting}
    for each in table.waiting:
        each.kept_slice = None if each.kept_slice in outdated else each.kept_slice
    return table.remove(lambda row: any(row[column] == value for column, value in outdated))


def _slices(contract, rows):
    return {row[contract.replace_by] for row in rows}


def _not_overtaken(warehouse, contract, inbox, rows, changed):
    """A corrected file doesn't undo the changes of files that came after it."""
    table = warehouse.table
    files = table.files | {path: inbox[path] for path in {row["origin"] for row in rows} | set(changed)}

    def later_than(path):
        return [other for other in files if table.arrivals[other] > table.arrivals[path]]

    if any(inbox.get(other) != files[other] for path in changed for other in later_than(path)):
        raise NoRightAnswer("a later file is gone")
    overtaken = {(path, row["id"]) for path in changed for row in _rows_of(contract, files, later_than(path))}
    rows = [row for row in rows if (row["origin"], row["id"]) not in overtaken]
    keys = [row["id"] for row in rows]
    if len(keys) != len(set(keys)):
        raise NoRightAnswer("the batch has several rows for a key")
    return rows
