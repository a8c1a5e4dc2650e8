"""Commands for the Open Data Contract Standard: export and import."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from contractforge.cli import options, output
from contractforge.cli.opening import open_project
from contractforge.errors import ContractError, UsageError

_SUFFIXES = (".yaml", ".yml", ".json")
_HEADINGS = {
    "not_carried": "Not carried over",
    "changed": "Named or typed differently",
    "not_enforced": "Not enforced",
    "to_say": "Still to say",
}


@click.command()
@options.path
@click.option(
    "--format",
    "_format",
    type=click.Choice(["odcs"]),
    default="odcs",
    show_default=True,
    expose_value=False,
    help="The standard to write.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A .yaml or .json file for one contract, or a folder for one contract for each bundle.",
)
@click.option("--contract-version", default="1.0.0", show_default=True, help="The contract's own version.")
@click.option("--force", is_flag=True, help="Also replace a file that is not an earlier export.")
@options.parameters
@options.on_tables
def export(
    path: Path,
    out: Path | None,
    contract_version: str,
    force: bool,
    parameters: dict[str, str],
    as_json: bool,
    **place: Any,
) -> None:
    """Write bundles in the Open Data Contract Standard."""
    import json

    from contractforge.context import RunContext
    from contractforge.contracts.graph import build_graph
    from contractforge.odcs.bundle_files import write_exports
    from contractforge.odcs.exporting import Exported, export_contract
    from contractforge.odcs.published_columns import published_columns
    from contractforge.odcs.yaml_text import dumped

    loader, workspace = open_project(path, **place)
    entries, project = build_graph(loader).entries.values(), loader.project
    if problems := [problem for entry in entries for problem in entry.problems]:
        raise ContractError(problems)
    with workspace:
        exported = [
            Exported(
                entry.require(),
                project.shown(entry.files.path),
                published_columns(entry.require(), workspace, RunContext(parameters=parameters), loader.writers_of),
            )
            for entry in entries
        ]
    output.warn(warnings := [warning for each in exported for warning in each.warnings])
    if out is None:
        contract = export_contract(exported, project, contract_version)
        return output.print_json(contract) if as_json else click.echo(dumped(contract).encode(), nl=False)
    is_file = out.suffix.lower() in _SUFFIXES and not out.is_dir()
    groups = {out: exported} if is_file else {out / f"{each.bundle.stem}.odcs.yaml": [each] for each in exported}
    texts = {}
    for file, group in groups.items():
        contract = export_contract(group, project, contract_version)
        texts[file.name] = json.dumps(contract, indent=2) + "\n" if file.suffix.lower() == ".json" else dumped(contract)
    files = write_exports(out.parent if is_file else out, texts, force=force)
    if as_json:
        return output.print_json({"status": "SUCCESS", "files": files, "warnings": warnings})
    return click.echo("\n".join(map(str, files)))


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--folder", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to write bundles."
)
@click.option("--servers-as", type=click.Choice(["source", "target"]), help="What the contract's servers are.")
@click.option("--server", metavar="NAME", help="Which server, if it has several.")
@click.option("--target", metavar="CATALOG.SCHEMA", help="Where the tables go.  [default: main.bronze]")
@click.option(
    "--data-root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where relative data paths start.  [default: the root of the project in --folder]",
)
@click.option("--force", is_flag=True, help="Replace files that differ.")
@options.as_json
def import_(files: tuple[Path, ...], target: str | None, as_json: bool, **chosen: Any) -> None:
    """Write a bundle for each table of contracts in the Open Data Contract Standard."""
    from contractforge.odcs.importing import Choices, import_contracts

    if chosen["server"] and not chosen["servers_as"]:
        raise UsageError("--server needs --servers-as source or --servers-as target")
    if target and chosen["servers_as"] == "target":
        raise UsageError("give --target or --servers-as target, not both")
    found = dict.fromkeys(file for each in files for file in _contracts_at(each))
    imported = import_contracts(list(found), Choices(target=_catalog_and_schema(target) if target else None, **chosen))
    lists = imported.notes.lists()
    if as_json:
        return output.print_json({"status": "SUCCESS", "bundles": imported.bundles, "files": imported.files, **lists})
    for key, lines in {"Wrote": list(map(str, imported.files)), **lists}.items():
        if lines:
            click.echo(f"{_HEADINGS.get(key, key)}:" + "".join(f"\n  {_printable(line)}" for line in lines))
    return None


def _contracts_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if found := sorted(file for suffix in _SUFFIXES for file in path.glob(f"*.odcs{suffix}")):
        return found
    raise UsageError(f"{path} holds no <name>.odcs.yaml file")


def _catalog_and_schema(text: str) -> tuple[str, str]:
    from contractforge.contracts.names import split_name

    try:
        parts = split_name(text)
    except ValueError as error:
        raise UsageError(f"--target: {error}") from None
    if len(parts) != 2:
        raise UsageError(f"--target: expected CATALOG.SCHEMA, such as main.sales, not '{text}'")
    return parts[0], parts[1]


def _printable(text: str) -> str:
    """With control characters escaped, so that a terminal doesn't act on a contract's."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
