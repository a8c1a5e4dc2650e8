"""Filters and masks that Unity Catalog would refuse, or would accept and then fail loads or reads on."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.functions import Functions
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName, split_name
from contractforge.governance.access_items import FUNCTION, Item, Setting, desired_access
from contractforge.governance.access_plan import AccessPlan, Action
from contractforge.governance.function_limits import merge_obstacle
from contractforge.sql.tables import table_references
from contractforge.workspace import Workspace


def broken_limits(bundle: Bundle, plan: AccessPlan, functions: Functions, workspace: Workspace) -> Iterator[str]:
    """The limits that the plan would break.

    Only new filters and masks count, so an existing one never blocks a revoke.
    """
    if not workspace.capabilities.enforces_access:
        return
    set_here = [entry for entry in plan.changes if entry.action is Action.SET and entry.desired]
    replaced = {entry.desired.function for entry in set_here if entry.desired and entry.item.kind == FUNCTION}
    table = workspace.store.open(bundle.target) if any(entry.item.kind != FUNCTION for entry in set_here) else None
    if checks := [key for key in (table.info.properties if table else ()) if key.startswith("delta.constraints.")]:
        names = ", ".join(key.removeprefix("delta.constraints.") for key in checks)
        yield f"a table with a CHECK constraint can't be given a filter or mask, and {bundle.target} has {names}"
    for item, setting in desired_access(bundle).items():
        name = setting.function
        if name is None or not (name in replaced or any(entry.item == item for entry in set_here)):
            continue
        defined = functions.find(name, bundle.target)
        if body := defined.body if defined else workspace.catalog.function_body(name):
            obstacle = merge_obstacle(body)
            if obstacle and (keyed := _merging_through(bundle, item, is_replaced=name in replaced)):
                yield (
                    f"{name}, the function of the {item}, holds {obstacle}. Databricks refuses a MERGE through such a "
                    f"function, and {keyed.stem} needs one for the mode {keyed.ingestion.mode}. Let the function "
                    "decide by its arguments and the reader's groups alone"
                )
            yield from _protected_lookups(bundle, name, body, functions, workspace)


def _merging_through(bundle: Bundle, item: Item, *, is_replaced: bool) -> Bundle | None:
    """A bundle whose MERGE would run through the item's function. Bundles may share a table, and tables a function."""
    if bundle.ingestion.mode.traits.matches_stored_rows:
        return bundle
    # Names are compared within this one loading of the project, so its environment doesn't matter.
    project = {e.stem: e.bundle for e in Loader(bundle.root).chosen() if e.bundle} if bundle.project else {}
    own = project.get(bundle.stem, bundle)
    function, tables = desired_access(own).get(item, Setting()).function, {own.target}
    for each in project.values() if is_replaced and function else ():
        if function in {setting.function for setting in desired_access(each).values()}:
            tables.add(each.target)
    return next(
        (each for each in project.values() if each.target in tables and each.ingestion.mode.traits.matches_stored_rows),
        None,
    )


def _protected_lookups(
    bundle: Bundle, name: TableName, body: exp.Expr, functions: Functions, workspace: Workspace
) -> Iterator[str]:
    read = {functions.real_name(split_name(".".join(parts)), bundle.target) for _, parts in table_references(body)}
    for table in sorted(read):
        if table == bundle.target or workspace.catalog.protections(table):
            yield f"{name} reads {table}, and a filter or mask can't read a table that has one itself"
