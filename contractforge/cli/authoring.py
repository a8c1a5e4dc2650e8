"""Commands that help to write contracts: init and schema."""

from __future__ import annotations

import json
from pathlib import Path

import click

from contractforge.cli import options, output
from contractforge.errors import UsageError

_PARTS = ("ingestion", "annotations", "operations", "access", "consumers", "environment", "connection", "project")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--target", required=True, metavar="CATALOG.SCHEMA.TABLE", help="The table to load.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write the bundle.  [default: here, or the project in contracts/]",
)
@click.option("--encoding", default="utf-8", show_default=True, help="That of a text file.")
@click.option("--header/--no-header", default=None, help="Whether a CSV file has one, if that can't be told.")
@options.as_json
def init(file: Path, target: str, folder: Path | None, encoding: str, header: bool | None, as_json: bool) -> None:
    """Write a starter bundle for a data file."""
    from contractforge.authoring.starter import write_starter
    from contractforge.contracts.loading import project_folder
    from contractforge.contracts.names import TableName

    try:
        name = TableName.parse(target)
    except ValueError as error:
        raise UsageError(f"--target: {error}") from None
    folder = folder or project_folder(Path.cwd()).relative_to(Path.cwd())
    with output.working(f"Reading {file.name}"):
        written = write_starter(file, name, folder, encoding, header)
    if as_json:
        output.print_json({"status": "SUCCESS", "files": written})
    else:
        click.echo(
            f"Wrote {' and '.join(map(str, written))}.\nCheck them, then: contractforge run {folder / name.table}"
        )


@click.command()
@click.argument("part", type=click.Choice(_PARTS), required=False)
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), help="Write them all, or PART, to this folder."
)
@options.as_json
def schema(part: str | None, out: Path | None, as_json: bool) -> None:
    """Print a JSON Schema for editors, by default that of an ingestion file."""
    from contractforge.authoring.json_schemas import json_schema

    if out is None:
        return click.echo(json.dumps(json_schema(part or "ingestion"), indent=1))
    files = {out / f"{each}.schema.json": each for each in ([part] if part else _PARTS)}
    try:
        out.mkdir(parents=True, exist_ok=True)
        for file, each in files.items():
            file.write_text(json.dumps(json_schema(each), indent=1) + "\n", encoding="utf-8")
    except OSError as error:
        raise UsageError(f"{out} can't be written to: {error.strerror}") from None
    if as_json:
        return output.print_json({"status": "SUCCESS", "files": list(files)})
    return click.echo("\n".join(map(str, files)))
