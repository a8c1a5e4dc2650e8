"""A plan or an outcome in words, for a terminal and for whoever approves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from contractforge.erasure.request import TableReport, Unreached
from contractforge.ledger.erasures import Action
from contractforge.plurals import counted

AFTER_A_LIFT = (
    "No row comes back by itself. The next load that reads their rows loads them: with a watermark, windows or "
    "incremental files, that takes a backfill or a full refresh."
)


def headline(action: str, people: Mapping[str, int]) -> str:
    whom = " and ".join(f"{count:,} {'person' if count == 1 else 'people'} ({kind})" for kind, count in people.items())
    if action == Action.VERIFY:
        return "Search for everyone who was erased, and remove what is found"
    return f"Lift the erasure of {whom}" if action == Action.LIFT else f"Erase {whom or 'nobody'}"


def table_line(report: TableReport) -> str:
    if report.error or not report.columns:
        return report.error or report.waits_for or ""
    counts = counted(report.rows, "row") if report.incarnation else "no table"
    counts += f", {report.rejected_rows:,} in the quarantine" * bool(report.rejected_rows)
    return f"{counts}, by {' and '.join(report.columns)}" + (
        f"; pending: {report.waits_for}" if report.waits_for else ""
    )


def table_lines(tables: Sequence[TableReport]) -> Iterator[str]:
    shown = [(each.table, line) for each in tables if (line := table_line(each))]
    width = max((len(name) for name, _ in shown), default=0)
    return (f"  {name:<{width}}  {line}" for name, line in shown)


def lost_history(tables: Sequence[TableReport]) -> list[str]:
    """The warning about lost history, if any table loses it. The tables are named only if some keep theirs."""
    if not (losing := [each.table for each in tables if each.loses_history]):
        return []
    which = "these tables" if len(losing) == len(tables) else ", ".join(losing)
    return [
        f"Time travel, the change feed and restoring to before the erasure are lost for {which}. "
        "Their rules' earlier messages lose their example rows."
    ]


def plan_text(
    action: str, people: Mapping[str, int], tables: Sequence[TableReport], unreached: Sequence[Unreached]
) -> str:
    if action == Action.LIFT:
        return "\n".join([f"{headline(action, people)}, for:", *(f"  {each.table}" for each in tables), AFTER_A_LIFT])
    lines = [f"{headline(action, people)}:", *table_lines(tables), *lost_history(tables)]
    return "\n".join([*lines, "Not reached, and so not erased:", *(f"  {e.what}: {e.why}" for e in unreached)])
