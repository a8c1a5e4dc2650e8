"""Which windows a run loads, and one window's load. A window is a day's number, from 1."""

from collections import Counter
from typing import NamedTuple

from tests.model.reference.contract import DELETES
from tests.model.reference.loads import load_rows
from tests.model.reference.warehouse import NoRightAnswer


class Command(NamedTuple):
    today: int
    """The windows before it have ended."""
    days: tuple | None = None
    """`--from` and `--to`."""
    is_cleared: bool = False
    full_refresh: bool = False


def planned(warehouse, contract, source, command, run_key):
    """The windows in the order of their loads."""
    table, ended = warehouse.table, set(range(1, command.today))
    was_refresh = table.finished.get(run_key)
    if was_refresh is not None and contract.mode == "append" and (was_refresh or not command.full_refresh):
        return []
    if starts_afresh(warehouse, command, run_key):
        return _of_a_full_refresh(warehouse, contract, source, sorted(ended | table.windows | table.owed))
    done = table.unfinished.get(run_key, set())
    if contract.has_watermark:
        due = {day for day in ended if day >= (table.mark or 1)}
    elif command.days:
        due = set(range(*command.days))
        if contract.mode == "append" and (due - done) & table.windows:
            raise NoRightAnswer("an append would load a window twice")
    else:
        due = ended - table.windows | set(sorted(ended & table.windows)[::-1][: contract.windows_again])
    if command.is_cleared and contract.mode != "append":
        due.add(command.today - 1)
    return sorted((due | table.owed) - done)


def starts_afresh(warehouse, command, run_key):
    """A full refresh that was interrupted goes on under its run key."""
    return command.full_refresh and not (run_key in warehouse.table.unfinished and warehouse.table.owed)


def _of_a_full_refresh(warehouse, contract, source, days):
    """It begins with the first window that has rows, and only if every window would load."""
    with_rows = []
    for day in days:
        try:
            tried, _ = warehouse.after(load, contract, source, day, None, days, True)
            with_rows += [day] * bool(tried.table.rows)
        except NoRightAnswer as reason:
            if "no rows" not in str(reason):
                raise
    if not (with_rows or contract.allows_empty):
        raise NoRightAnswer("no window has rows")
    return sorted(days, key=lambda day: day not in with_rows[:1])


def load(warehouse, contract, source, day, run_key, plan, refreshes=False):
    """`plan` has all the windows of the run. `refreshes` is for the first load of a full refresh."""
    table, counts = warehouse.table, Counter()
    rows = [row for row in source if row["day"] == day]
    if refreshes:
        table.windows, table.owed, table.unfinished = set(), set(plan), {}
    elif contract.replaces_range and not rows:
        counts["overwritten"] = table.remove(lambda row: row["day"] == day)
        if counts["overwritten"] and not contract.allows_empty:
            raise NoRightAnswer("an empty source would empty the window")
        table.stop_waiting(lambda row: row["day"] == day)
    elsewhere = [row for row in table.rows if row["day"] != day]
    if contract.is_keyed and not (contract.has_sequence or contract.has_watermark or refreshes):
        _require_order(table, contract, rows, day, plan)
    reads_again = contract.is_keyed and day in table.windows
    counts.update(load_rows(warehouse, contract, rows, run_key, refreshes, reads_again=reads_again))
    if contract.has_slices and not refreshes and sum(row["day"] != day for row in table.rows) < len(elsewhere):
        raise NoRightAnswer("a slice has stored rows outside the window")
    table.windows.add(day)
    table.owed.discard(day)
    table.unfinished.setdefault(run_key, set()).add(day)
    return counts


def _require_order(table, contract, rows, day, plan):
    """Without a sequence, an earlier window must not undo a later one, unless the run loads that again too."""
    later = {each for each in table.windows if each > day}
    if not later or (contract.mode != "historical" and later <= set(plan)):
        return
    for row in map(contract.transformed, rows):
        stored = table.live_row(row["id"])
        is_overtaken = stored["day"] > day if stored else contract.has_deletions and DELETES not in row
        if is_overtaken and not contract.rejects(row):
            raise NoRightAnswer("a later window has changed or deleted this key")


def finish(warehouse, command, run_key):
    del warehouse.table.unfinished[run_key]
    warehouse.table.finished[run_key] = command.full_refresh
