"""The command that reads tables: query."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import options, output
from contractforge.plurals import counted
from contractforge.settings import Settings

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_ON_A_TERMINAL = 100


@click.command()
@click.argument("sql")
@click.option(
    "--out",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every row to this .csv, .jsonl or .parquet file.",
)
@click.option("--as", "principal", metavar="PRINCIPAL", help="Rehearse its grants, row filters and masks.")
@options.on_tables
def query(
    sql: str,
    out: Path | None,
    principal: str | None,
    env: str | None,
    engine: str | None,
    warehouse: str | None,
    as_json: bool,
) -> None:
    """Run read-only Spark SQL over the warehouse.

    Tables go by their three-part names, with VERSION AS OF for an earlier version. SQL may also be SHOW TABLES,
    DESCRIBE or DESCRIBE HISTORY. A terminal gets the first 100 rows and the count.
    """
    from contractforge.contracts.loading import project_folder
    from contractforge.contracts.project import Project
    from contractforge.querying.files import require_known_format, write_file
    from contractforge.querying.statements import run_statement
    from contractforge.workspace import Workspace

    if out:
        require_known_format(out)
    project = Project(project_folder(Path.cwd()), env)
    limit = ROWS_ON_A_TERMINAL if _is_a_terminal() and not as_json else None
    with Workspace.of(project, Settings(engine, warehouse)) as workspace, output.working("Querying"):
        found = run_statement(sql, project, workspace, principal)
        rows, count = ([], write_file(found, out)) if out else _first_rows(found, limit)
    total = counted(count, "row")
    if as_json:
        output.print_json({"status": "SUCCESS", "file": str(out), "rows": count} if out else rows)
    elif out:
        click.echo(f"Wrote {total} to {out}")
    else:
        output.print_table(found.schema.names, (row.values() for row in rows))
        if limit:
            click.echo(f"The first {limit} of {total}. --out FILE writes them all" if count > limit else total)


def _is_a_terminal() -> bool:
    return sys.stdout.isatty()


def _first_rows(found: pa.RecordBatchReader, limit: int | None) -> tuple[list[dict[str, Any]], int]:
    """And how many there are in all."""
    from contractforge.querying.files import python_values

    rows: list[dict[str, Any]] = []
    count = 0
    for batch in found:
        shown = batch if limit is None else batch.slice(0, limit - len(rows))
        values = zip(*map(python_values, shown.columns), strict=True)
        rows += (dict(zip(found.schema.names, row, strict=True)) for row in values)
        count += batch.num_rows
    return rows, count
