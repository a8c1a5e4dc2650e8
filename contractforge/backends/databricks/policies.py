"""Unity Catalog's ABAC policies on a table, its schema and its catalog. A table's description doesn't show them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from contractforge.backends.databricks.api import UNITY_CATALOG, Api
from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
from contractforge.contracts.access import normal_principal
from contractforge.contracts.names import TableName
from contractforge.errors import PrivilegeError, UsageError
from contractforge.governance.annotation_plan import Label
from contractforge.governance.tag_policies import Match, Policy, match
from contractforge.sql import statements

_OPTIONS = {"POLICY_TYPE_ROW_FILTER": "row_filter", "POLICY_TYPE_COLUMN_MASK": "column_mask"}


def _policy(listed: Mapping[str, Any]) -> Policy:
    options = listed.get(_OPTIONS[listed["policy_type"]]) or {}
    columns = [(each.get("alias"), each.get("condition") or "true") for each in listed.get("match_columns", ())]
    is_mask = listed["policy_type"] == "POLICY_TYPE_COLUMN_MASK"
    return Policy(
        name=listed.get("name", ""),
        defined_on=f"{listed.get('on_securable_type', '').lower()} {listed.get('on_securable_fullname', '')}",
        function=options.get("function_name", "").lower(),
        principals=frozenset(map(normal_principal, listed.get("to_principals", ()))),
        excepted=frozenset(map(normal_principal, listed.get("except_principals", ()))),
        when=listed.get("when_condition"),
        column_conditions=tuple(condition for _, condition in columns),
        mask_condition=dict(columns).get(options.get("on_column"), "true") if is_mask else None,
    )


def list_policies(api: Api, table: TableName, *, exists: bool) -> list[Policy]:
    """The filter and mask policies whose scope includes the table. Raises if the caller may not list them."""
    kind, name = ("TABLE", str(table)) if exists else ("SCHEMA", f"{table.catalog}.{table.schema}")
    try:
        listed = list(api.pages(f"{UNITY_CATALOG}/policies/{kind}/{name}", "policies", include_inherited=True))
    except PrivilegeError:
        securable = table.quoted if exists else table.quoted_schema
        grant = f"GRANT READ METADATA ON {kind} {securable} TO {statements.name(api.principal)}"
        raise PrivilegeError(f"this principal may not list them. To mend that: {grant}") from None
    return [_policy(each) for each in listed if each.get("policy_type") in _OPTIONS]


def _inherited_tags(api: Api, table: TableName) -> dict[str, str]:
    """A schema's tag overrides its catalog's."""
    return {
        each["tag_key"]: each.get("tag_value") or ""
        for parent in (f"catalogs/{table.catalog}", f"schemas/{table.catalog}.{table.schema}")
        for each in api.pages(
            f"{UNITY_CATALOG}/entity-tag-assignments/{parent}/tags", "tag_assignments", max_results=None
        )
    }


def matching(
    api: Api,
    table: TableName,
    policies: Sequence[Policy],
    columns: Sequence[str],
    states: Sequence[Mapping[Label, str]],
) -> list[Match]:
    """The policies that match any of the `states` of the table's tags, each with its match in the last such state."""
    try:
        inherited = _inherited_tags(api, table) if any(policy.when for policy in policies) else {}
    except (PrivilegeError, UsageError):  # without the inherited tags, any table condition may be true
        inherited, policies = {}, [replace(policy, when=None) for policy in policies]
    matches: dict[Policy, Match] = {}
    for labels in states:
        own, by_column = dict(inherited), {column: dict[str, str]() for column in columns}
        for (column, key), value in labels.items():
            if key is not None:
                (own if column is None else by_column.setdefault(column, {}))[key] = value
        matches |= {policy: found for policy in policies if (found := match(policy, own, by_column))}
    return list(matches.values())


def binding_the_caller(warehouse: SqlWarehouse, matches: Sequence[Match]) -> list[Match]:
    """The matches that apply to the caller. REST lists only direct groups, so SQL is asked about other groups."""
    known = set(warehouse.api.identities)
    policies = [each.policy for each in matches]
    named = {
        name for each in policies for name in each.excepted | (set() if each.principals & known else each.principals)
    }
    if groups := sorted(named - known):
        tests = (f"is_account_group_member({statements.text(name)}) AS g{at}" for at, name in enumerate(groups))
        [answers] = warehouse.run(f"SELECT {', '.join(tests)}").rows
        known |= {name for name, is_member in zip(groups, answers.values(), strict=True) if is_member}
    return [each for each in matches if each.policy.binds(known)]
