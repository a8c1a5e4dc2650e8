"""SHOW TABLES: the warehouse's tables, each with the bundles that load it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from contractforge.contracts.loading import Loader
from contractforge.contracts.names import INTERNAL_CATALOG, TableName, split_name
from contractforge.contracts.project import Project
from contractforge.errors import UsageError
from contractforge.sql import statements
from contractforge.sql.dialect import parse_query
from contractforge.storage.base import ListingStore
from contractforge.storage.locations import Remote
from contractforge.workspace import Workspace

_PENDING = "ctrl_ingestion_pending_"


def list_tables(
    project: Project, workspace: Workspace, place: str | None, like: str | None
) -> dict[TableName, list[str]]:
    """`place` is a catalog or `catalog.schema`. `like` is Spark's pattern for a table's own name, with `*` and `|`."""
    environment, loader = project.effective_environment, Loader(project.root, project.chosen_env)
    entries = [loader.entry(files) for files in project.bundle_files]
    try:
        catalog, schema = (*split_name(place), None)[:2] if place else (None, None)
    except ValueError as error:
        raise UsageError(str(error)) from None
    used = {environment.evidence_home[0], *(entry.target.catalog for entry in entries if entry.target)}
    catalogs = [environment.real_catalog(catalog)] if catalog else _catalogs(workspace) or used
    patterns = (like or "*").lower().replace("%", "*").split("|")
    found = [
        name
        for each in catalogs
        for name in _tables_in(each, schema, workspace)
        if not name.table.startswith(_PENDING) and any(fnmatchcase(name.table, pattern) for pattern in patterns)
    ]
    if place and not (found or like):
        raise UsageError(f"there is no table in {place}; SHOW TABLES IN takes a catalog, or catalog.schema")
    return {name: [entry.stem for entry in entries if entry.target == name] for name in sorted(found)}


def _catalogs(workspace: Workspace) -> list[str]:
    """Of a warehouse folder. In a catalog, only those that the project uses are listed."""
    if (folder := workspace.folder) is None or not workspace.may_have_tables:
        return []
    names = folder.folders() if isinstance(folder, Remote) else [each.name for each in folder.iterdir()]
    return [name for name in names if name != INTERNAL_CATALOG]


def _tables_in(catalog: str, schema: str | None, workspace: Workspace) -> Iterator[TableName]:
    for own_schema, table in _names_in(catalog, workspace):
        if schema in (None, own_schema):
            with suppress(ValueError):  # a folder that no table could have as its name
                name = TableName.parse(f"{catalog}.{own_schema}.{table}")
                if workspace.folder is None or workspace.store.open(name):
                    yield name


def _names_in(catalog: str, workspace: Workspace) -> list[tuple[str, str]]:
    if workspace.capabilities.has_information_schema:
        query = f"SELECT table_schema, table_name FROM {statements.name(catalog)}.information_schema.tables"
        rows = workspace.engine.fetch(parse_query(query))
        return [(row["table_schema"], row["table_name"]) for row in rows if row["table_schema"] != "information_schema"]
    store = workspace.store
    assert isinstance(store, ListingStore)
    return [(schema, table) for schema in store.schemas(catalog, ()) for table in store.tables(catalog, schema)]
