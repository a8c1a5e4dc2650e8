"""`--shadow`: loading into a separate schema, with its own control tables and without access changes."""

from __future__ import annotations

from dataclasses import replace

from contractforge.contracts.bundle import Shadow
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName, checked_part
from contractforge.errors import Problem, UsageError
from contractforge.ingestion.table_properties import SHADOW_PROPERTY
from contractforge.workspace import Workspace


def rehearse_in(written: str, loader: Loader, workspace: Workspace) -> None:
    """Replace the loader's chosen bundles with their shadows in the schema `written`."""
    try:
        schema = checked_part(written)
    except ValueError as error:
        raise UsageError(f"--shadow: {error}") from None
    for entry in map(loader.entry, loader.project.bundle_files):
        used = [entry.target, *entry.bundle.reads, *entry.bundle.consults] if entry.bundle else [entry.target]
        homes = entry.bundle.evidence_home[1:] if entry.bundle else ()
        if schema in (*homes, *(name.schema for name in used if name)):
            raise UsageError(f"--shadow: {entry.stem} uses the schema {schema}; name one that is for rehearsals alone")

    chosen = [(entry, entry.require()) for entry in loader.chosen()]
    tables = frozenset(bundle.target for _, bundle in chosen)
    originals: dict[TableName, TableName] = {}
    for table in sorted(tables):
        copy = replace(table, schema=schema)
        if originals.setdefault(copy, table) != table:
            raise UsageError(f"--shadow: {originals[copy]} and {table} would both be {copy}; rehearse them apart")
        if (existing := workspace.store.open(copy)) and SHADOW_PROPERTY not in existing.info.properties:
            raise UsageError(f"--shadow: {copy} exists and is no shadow table; name another schema")

    for entry, bundle in chosen:
        warnings = bundle.warnings
        if bundle.access and (bundle.access.row_filters or bundle.access.column_masks):
            warnings += (Problem(f"the shadow of {bundle.target} has no filter or mask; limit who can read {schema}"),)
        shadow = Shadow(schema, tables, bundle.digest)
        bundle = replace(bundle, access=None, operations=None, consumers=None, warnings=warnings, shadow=shadow)
        loader.substitute(replace(entry, bundle=bundle, target=bundle.target))
