"""Contracts of the standard as a folder of bundles."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from contractforge.contracts.graph import build_graph
from contractforge.contracts.loading import Loader
from contractforge.contracts.project import find_root, project_file_in
from contractforge.errors import ContractError, UsageError
from contractforge.odcs import custom
from contractforge.odcs.bundle_files import bundle_texts, holds, parts_in_the_way, write_files
from contractforge.odcs.edits import restored
from contractforge.odcs.notes import Notes, UnenforceableError
from contractforge.odcs.project_files import PROJECT_FILE, is_inside, texts_of
from contractforge.odcs.reading import PRIMARY_KEY, describes_project, purpose_of, read_tables
from contractforge.odcs.remainder import Values
from contractforge.odcs.servers import chosen_server, home_on, read_schema, source_columns, source_on
from contractforge.odcs.standard import Contract, read_contract
from contractforge.odcs.tables import Table, tables_of
from contractforge.odcs.trial import drop_refused_rules
from contractforge.odcs.yaml_text import filled
from contractforge.sql.types import Kind

_DEFAULT_HOME = ("main", "bronze")


@dataclass(frozen=True)
class Choices:
    folder: Path
    servers_as: str | None = None
    """`source` or `target`."""
    server: str | None = None
    target: tuple[str, str] | None = None
    data_root: Path | None = None
    """Where the contracts' relative data paths start, if not in the new project."""
    force: bool = False


@dataclass(frozen=True)
class Imported:
    bundles: list[Path]
    files: list[Path]
    notes: Notes


def import_contracts(files: Sequence[Path], choices: Choices) -> Imported:
    notes, taken = Notes(), set[str]()
    contracts = [read_contract(file, notes) for file in files]
    tables = [table for each in contracts for table in tables_of(each, _home(each, choices), taken, notes)]
    bundles = {table: _bundle(table, reading, choices, notes) for table, reading in read_tables(tables, notes).items()}
    drop_refused_rules({table: values for table, values in bundles.items() if not table.remainder}, notes)
    texts, paths = _project_texts(contracts, choices, notes), _paths(tables)
    for table, values in bundles.items():
        _place_data(values, paths[table], texts, choices, notes)
        texts |= bundle_texts(paths[table], values, None if "source" in values else _example_source(table))
    others = parts_in_the_way(choices.folder, list(paths.values()), texts)
    written = write_files(choices.folder, texts, force=choices.force, others=others)
    notes.to_say += [f"{path} was there before, and is now a part of an imported bundle" for path in others]
    _note_choices_left(bundles, choices, notes)
    _note_problems(choices.folder, {paths[table]: "source" in values for table, values in bundles.items()}, notes)
    return Imported([choices.folder / path for path in paths.values()], written, notes)


def _home(contract: Contract, choices: Choices) -> tuple[str, str]:
    if choices.servers_as == "target":
        return home_on(chosen_server(contract, choices.server))
    return choices.target or _DEFAULT_HOME


def _bundle(table: Table, reading: Values, choices: Choices, notes: Notes) -> Values:
    if table.remainder is None:
        values = _new_bundle(table, reading)
    else:
        if choices.target or choices.servers_as:
            raise UsageError(
                f"{table.name} was exported with its source and target; leave out --target and --servers-as"
            )
        try:
            values = restored(table, table.remainder, reading, notes)
        except (AttributeError, KeyError, TypeError):
            raise UsageError(f"{table.name}: the custom property {custom.BUNDLE} is damaged; export it again") from None
        if table.target.schema not in [server.schema_ for server in table.contract.servers or ()]:
            notes.to_say.append(f"{table.name}: no server has its schema; its target stays {table.target}")
    if choices.servers_as == "source":
        server = chosen_server(table.contract, choices.server)
        try:
            values["source"] = source_on(server, table)
        except UnenforceableError as error:
            notes.to_say.append(f"{table.name}: the server {server.server} is not its source: {error}")
        if login := values.get("source", {}).get("auth"):
            notes.to_say.append(f"the sign-in of {server.server}: set {login['username']} and {login['password']}")
    return values


def _new_bundle(table: Table, reading: Values) -> Values:
    values = dict(reading)
    key = values.pop(PRIMARY_KEY, None)
    values["target"] = dict(zip(("catalog", "schema", "table"), table.target.parts, strict=True))
    values |= {"mode": "upsert", "merge_keys": key} if key else {"mode": "overwrite"}
    for name in key or ():
        values["columns"][name]["nullable"] = False
    casts = {each.name: str(each.type) for each in table.fields if not each.type.is_nested}
    renamed = {old: each.name for old, each in source_columns(table).items() if old != each.name}
    transform = filled({"cast": {name: text for name, text in casts.items() if text != Kind.STRING}})
    transform |= {"exact_cast": True} if transform else {}
    values |= filled({"column_mapping": renamed, "transform": transform})
    if "access" in values:
        values["access"] = {"mode": "validate_only", **values["access"]}
    return values


def _example_source(table: Table) -> Values:
    is_nested = any(each.type.is_nested for each in table.fields)
    kind, options = ("jsonl", {}) if is_nested else ("csv", {"header": True})
    read = filled({"schema": read_schema(table)})
    return filled({"type": kind, "path": f"data/{table.target.table}.{kind}", "options": options, "read": read})


def _paths(tables: Sequence[Table]) -> dict[Table, str]:
    """Each bundle's folder and stem."""
    paths: dict[Table, str] = {}
    for table in tables:
        path = table.remainder.bundle if table.remainder else table.target.table
        if not is_inside(path):
            raise UsageError(f"{table.name}: its bundle, '{path}', is not a path inside the folder")
        if first := next((each for each, other in paths.items() if other.lower() == path.lower()), None):
            raise UsageError(
                f"{first.name} and {table.name} would both be the bundle {path}; import them one at a time"
            )
        paths[table] = path
    return paths


def _project_texts(contracts: Sequence[Contract], choices: Choices, notes: Notes) -> dict[str, str]:
    texts: dict[str, str] = {}
    for contract in contracts:
        description = purpose_of(contract) if describes_project(contract) else None
        for name, text in texts_of(custom.value_of(contract, custom.PROJECT) or {}, description).items():
            if texts.setdefault(name, text) != text:
                raise UsageError(f"the contracts differ in {name}; import each project's into a folder of its own")
    existing = project_file_in(choices.folder)
    if PROJECT_FILE in texts and existing and not holds(existing, texts[PROJECT_FILE]):
        del texts[PROJECT_FILE]
        notes.to_say.append(f"{existing} is kept; copy what it needs from the contract's {custom.PROJECT}")
    elif PROJECT_FILE in texts and not existing and (outer := find_root(choices.folder.resolve())):
        notes.to_say.append(f"{choices.folder} has its own project.yaml, so it is no part of the project in {outer}")
    return texts


def _place_data(values: Values, path: str, texts: dict[str, str], choices: Choices, notes: Notes) -> None:
    """Rebase a relative source path on `data_root`. Without one, note if the path doesn't exist."""
    source = values.get("source")
    written = source.get("path") if isinstance(source, dict) else None
    if not isinstance(written, str) or "://" in written or written.startswith("{{") or Path(written).is_absolute():
        return
    folder = choices.folder.resolve()
    root = folder if PROJECT_FILE in texts else find_root(folder) or (folder / path).parent
    if choices.data_root:
        start = Path(os.path.relpath(choices.data_root.resolve(), root))
        values["source"]["path"] = (start / written).as_posix()
    elif not set("*?[{") & set(written) and not (root / written).exists():
        notes.to_say.append(f"{path}: put its data at {root / written}, or import with --data-root")


def _note_choices_left(bundles: dict[Table, Values], choices: Choices, notes: Notes) -> None:
    new = {table: values for table, values in bundles.items() if not table.remainder}

    def ask(tables: list[Table], what: str) -> None:
        if tables:
            notes.to_say.append(what.format(", ".join(table.target.table for table in tables)))

    ask(
        [table for table, values in bundles.items() if "source" not in values],
        "the source of {}: each ingestion file starts with an example",
    )
    if not choices.servers_as and any(table.contract.servers for table in new):
        names = ", ".join(dict.fromkeys(each.server or "" for table in new for each in table.contract.servers or ()))
        notes.to_say.append(f"whether the servers ({names}) are the source or the target: --servers-as source|target")
    if not choices.target and choices.servers_as != "target":
        ask(list(new), f"the catalog and schema of {{}}, if not {'.'.join(_DEFAULT_HOME)}: --target CATALOG.SCHEMA")
    ask([table for table in new if table.primary_key], "the mode of {}, if not upsert on the primary key")
    ask([table for table in new if not table.primary_key], "the mode of {}, if not overwrite (there is no primary key)")
    proposed = [table for table, values in new.items() if "access" in values]
    ask(proposed, "whether the grants on {} are right: they are only proposed until the access file has mode: apply")
    if any(table.remainder for table in bundles):
        notes.to_say.append("whether to trust the sources, which came with the contract: read them before a run")


def _note_problems(folder: Path, has_source: dict[str, bool], notes: Notes) -> None:
    """Load the folder as a project, and note the validation problems of the written bundles."""
    try:
        entries = build_graph(Loader(folder)).entries
    except (ContractError, UsageError) as error:
        notes.to_say.append(f"fix {error}")
        return
    for path, is_whole in has_source.items():
        problems = entry.problems if (entry := entries.get(path.rpartition("/")[2])) else ()
        notes.to_say += [f"fix {each}" for each in problems if is_whole or each.field != "source"]
