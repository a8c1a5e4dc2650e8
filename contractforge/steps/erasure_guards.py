"""Refusing an erasure if a Unity Catalog filter or mask would hide rows from its search."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName
from contractforge.erasure.request import Unreached
from contractforge.errors import GovernanceError
from contractforge.governance.access_items import ROW_FILTER, Item, Setting
from contractforge.sql import build
from contractforge.sql.dialect import parse_query, spark_sql
from contractforge.sql.types import Kind, Schema
from contractforge.steps.load_guards import is_vouched_for
from contractforge.subjects.matching import form_of
from contractforge.workspace import Workspace

_RISK = "An erasure would miss the rows that are hidden from it"
_SAMPLES = {Kind.STRING: "Sample-117@example.org", Kind.DATE: "2001-02-03"}


def require_all_rows_visible(
    name: TableName, bundles: Sequence[Bundle], kinds: Sequence[str], workspace: Workspace
) -> Unreached | None:
    """`name` is a bundle's table, a shadow or a control table. Returns what could not be checked."""
    if (table := workspace.store.open(name)) is None:
        return None
    loading = [each for each in bundles if each.target == name]
    loading = loading or [each for each in bundles if each.target.table == name.table]
    searched = {c.lower() for each in loading for kind in kinds for c in each.ingestion.subject_columns.get(kind, ())}
    for item, setting in workspace.catalog.protections(name).items():
        if loading and not any(each.access and each.access.writer_exempt for each in loading):
            raise GovernanceError(
                f"{name} has a {item}. {_RISK}. Exempt the loading principal in {setting.function}, set "
                "writer_exempt: true in the access contract, and erase as that principal"
            )
        is_in_the_way = item.kind == ROW_FILTER or item.column in searched or not loading
        if is_in_the_way and not _seems_exempt(item, setting, table.schema, workspace):
            raise GovernanceError(
                f"the {item} of {name} applies to this principal. {_RISK}. Erase as one that {setting.function} exempts"
            )
    policies = workspace.catalog.tag_policies(name)
    binding = [each for each in policies.matches if not any(is_vouched_for(each.policy.function, b) for b in loading)]
    if binding:
        raise GovernanceError(
            f"{' and '.join(map(str, binding))}, by the tags that {name} has. {_RISK}. Add this principal to the "
            "policy's EXCEPT"
        )
    if policies.unchecked and loading:
        return Unreached(f"Rows of {name} that a tag-driven policy may hide", policies.unchecked)
    return None


def _seems_exempt(item: Item, setting: Setting, schema: Schema, workspace: Workspace) -> bool:
    """Probe whether this principal is exempt, since `writer_exempt` covers only the loading principal.

    For an exempt caller, a filter passes a row of nulls and a mask returns a sample value unchanged.
    """
    masked = schema.find(item.column)
    columns = [schema.find(name) for name in setting.columns]
    if not (setting.function and all(columns)) or (masked and form_of(masked.type) is None):
        return True  # it can't be probed, or it masks a type that can't identify a person
    arguments = [spark_sql(build.cast(exp.Null(), column.type)) for column in columns if column]
    expected = "TRUE"
    if masked:
        expected = spark_sql(build.cast(build.literal(_SAMPLES.get(masked.type.kind, "117")), masked.type))
        arguments.insert(0, expected)
    query = parse_query(f"SELECT {setting.function.quoted}({', '.join(arguments)}) <=> {expected} AS is_exempt")
    return bool(workspace.engine.fetch(query)[0]["is_exempt"])
