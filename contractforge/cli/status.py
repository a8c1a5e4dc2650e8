"""The command that says where each table stands: status."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_project, selected_graph
from contractforge.cli.run_report import table_label
from contractforge.durations import spoken

if TYPE_CHECKING:
    from contractforge.steps.status import TableStatus

_COLUMNS = ("table", "last run", "loaded", "freshness", "progress", "missing windows", "quarantine", "access")


@click.command(cls=options.SelectingCommand)
@options.path
@options.selecting
@options.on_tables
def status(path: Path, select: Sequence[str], exclude: Sequence[str], as_json: bool, **place: Any) -> None:
    """Show each table's last load, freshness, progress, quarantine and access.

    It writes nothing, and exits with 1 if a table is failed or stale.
    """
    from contractforge.steps.status import table_statuses

    loader, workspace = open_project(path, **place)
    graph = selected_graph(loader, select, exclude)
    output.warn(graph.warnings)
    with workspace, output.working("Reading the control tables"):
        tables = list(table_statuses(list(graph.entries.values()), workspace))
    bad = sum(table.is_bad for table in tables)
    if as_json:
        output.print_json({"status": "FAILED" if bad else "SUCCESS", "tables": list(map(_as_json, tables))})
    else:
        _print(tables)
        click.echo(f"\n{bad:,} of {len(tables):,} failed or stale. Tables: {workspace.describe()}")
    raise SystemExit(int(bad > 0))


def _notes(table: TableStatus) -> list[str]:
    troubled = (label for label in (table.load, table.freshness) if label.tone in ("bad", "warn") and label.note)
    return [*(f"{label.text.lower()}: {label.note}" for label in troubled), *table.notes]


def _cells(table: TableStatus) -> list[object]:
    counts = {"pending": table.access_pending, "drifted": table.access_drifted}
    access = ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "in sync"
    return [
        table_label(table.entry),
        table.load.text,
        table.loaded_at and f"{spoken(datetime.now(UTC) - table.loaded_at)} ago",
        table.freshness.text,
        table.progress,
        table.missing_windows,
        table.rows_in_quarantine,
        None if table.access_pending is None else access,
    ]


def _print(tables: list[TableStatus]) -> None:
    """A column that applies to no table is left out."""
    rows = list(map(_cells, tables))
    kept = [at for at in range(len(_COLUMNS)) if any(row[at] is not None for row in rows)]
    output.print_table(
        [_COLUMNS[at] for at in kept], (["-" if row[at] is None else row[at] for at in kept] for row in rows)
    )
    for table in tables:
        if notes := _notes(table):
            click.echo(f"\n{table_label(table.entry)}")
            for line in "\n".join(notes).splitlines():
                click.secho(f"  {line}", fg="red" if table.is_bad else None)


def _as_json(table: TableStatus) -> dict[str, Any]:
    named = {"bundle": table.entry.stem, "target_table": str(table.entry.target or "")}
    labels = {"load": table.load.text, "freshness": table.freshness.text, "notes": _notes(table)}
    return named | {name: value for name, value in vars(table).items() if name != "entry"} | labels
