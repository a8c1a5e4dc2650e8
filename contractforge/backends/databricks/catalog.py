"""Unity Catalog: state is read over REST where that is possible, and changed with SQL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from databricks.sdk.service.catalog import PolicyFunctionArgument
from sqlglot import exp

from contractforge.backends.databricks.api import UNITY_CATALOG
from contractforge.backends.databricks.functions import body_of, function_entry
from contractforge.backends.databricks.policies import binding_the_caller, list_policies, matching
from contractforge.backends.databricks.sql_warehouse import Need, SqlWarehouse
from contractforge.backends.databricks.store import UnityStore, UnityTable
from contractforge.contracts.access import normal_principal, normal_privilege
from contractforge.contracts.annotations import Annotations
from contractforge.contracts.functions import Functions
from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError, GovernanceError, PrivilegeError, UsageError
from contractforge.governance.access_items import (
    COLUMN_MASK,
    FUNCTION,
    GRANT,
    ROW_FILTER,
    AccessState,
    Item,
    Setting,
    Settings,
)
from contractforge.governance.access_plan import Action, Entry
from contractforge.governance.annotation_plan import AnnotationEntry, Label, Labels, plan_annotations
from contractforge.governance.catalog import Failures
from contractforge.governance.rehearsal import usable_function
from contractforge.governance.tag_policies import TagPolicies
from contractforge.retries import on_conflict
from contractforge.sql import statements


def _setting(function: str, names: list[str] | None, arguments: list[PolicyFunctionArgument] | None) -> Setting:
    """A constant is shown in quotes, so that it equals no column."""
    listed = [each.column or f"'{each.constant}'" for each in arguments] if arguments else names or []
    return Setting(TableName(*function.lower().split(".", 2)), tuple(name.lower() for name in listed))


def _protections(table: UnityTable | None) -> dict[Item, Setting]:
    found: dict[Item, Setting] = {}
    if table and (rule := table.described.row_filter):
        found[Item(ROW_FILTER)] = _setting(rule.function_name, rule.input_column_names, rule.input_arguments)
    for column in (table and table.described.columns) or ():
        if (mask := column.mask) and mask.function_name:
            item = Item(COLUMN_MASK, column=(column.name or "").lower())
            found[item] = _setting(mask.function_name, mask.using_column_names, mask.using_arguments)
    return found


def _grant(assignment: dict[str, Any], privilege: str) -> Item:
    return Item(GRANT, normal_principal(assignment["principal"]), normal_privilege(privilege))


class UnityCatalog:
    def __init__(self, warehouse: SqlWarehouse, store: UnityStore) -> None:
        self._warehouse = warehouse
        self._api = warehouse.api
        self._store = store

    def labels(self, table: TableName) -> Labels | None:
        if (opened := self._store.open(table)) is None:
            return None
        info = opened.info
        comments = [(None, info.description), *info.comments.items()]
        values = {Label(column, None): text for column, text in comments if text is not None}
        # One query, where REST would take a call for each column.
        views = f"{statements.name(table.catalog)}.information_schema"
        where = f"WHERE schema_name = {statements.text(table.schema)} AND table_name = {statements.text(table.table)}"
        query = (
            f"SELECT column_name, tag_name, tag_value FROM {views}.column_tags {where} "
            f"UNION ALL SELECT CAST(NULL AS STRING), tag_name, tag_value FROM {views}.table_tags {where}"
        )
        for row in self._warehouse.run(query).rows:
            column = info.schema.find(row["column_name"] or "")
            values[Label(column.name if column else row["column_name"], row["tag_name"])] = row["tag_value"] or ""
        return Labels(tuple(info.schema.names), values)

    def annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> Failures:
        """One statement sets all column comments. Each column needs one to set tags, and one to remove tags."""
        groups: dict[object, list[AnnotationEntry]] = defaultdict(list)
        for entry in changes:
            column, key = entry.label
            groups[column is None if key is None else (column, entry.value is None)].append(entry)
        failures: Failures = {}
        for group in groups.values():
            column, key = group[0].label
            [statement] = (
                statements.comments(table, {entry.label.column: entry.value or "" for entry in group})
                if key is None
                else statements.tags(table, column, {entry.label.key or "": entry.value for entry in group})
            )
            try:
                self._run(statement, ("MODIFY" if key is None else "APPLY TAG", f"TABLE {table.quoted}"))
            except ContractForgeError as error:
                failures |= dict.fromkeys(group, error)
        return failures

    def _run(self, statement: str, need: Need) -> None:
        on_conflict(self._warehouse.run, statement, need)

    def protections(self, table: TableName) -> Settings:
        return _protections(self._store.open(table))

    def tag_policies(
        self, table: TableName, planned: Annotations | None = None, *, anyone: bool = False
    ) -> TagPolicies:
        """Sends no SQL unless a policy is in scope that doesn't exempt the caller."""
        exists = self._store.open(table) is not None
        try:
            policies = list_policies(self._api, table, exists=exists)
            if not (policies := [each for each in policies if anyone or not each.excepted & self._api.identities]):
                return TagPolicies()
            actual = self.labels(table) or Labels((), {})
            entries = plan_annotations(planned, actual, {}) if planned else []
            annotated = {**actual.values, **{entry.label: entry.value or "" for entry in entries}}
            matches = matching(self._api, table, policies, actual.columns, [annotated, actual.values])
        except (PrivilegeError, UsageError) as error:  # a workspace may lack the API
            return TagPolicies(unchecked=str(error))
        return TagPolicies(matches if anyone else binding_the_caller(self._warehouse, matches))

    def access(self, table: TableName) -> AccessState:
        if (opened := self._store.open(table)) is None:
            return AccessState()
        effective = self._effective_grants(table)
        if not self._sees_all_grants(opened, effective):
            return AccessState(_protections(opened), frozenset({GRANT}))
        direct = {
            _grant(assignment, privilege): Setting()
            for assignment in self._assignments("permissions", table)
            for privilege in assignment.get("privileges", ())
        }
        inherited = {item: Setting() for item, is_inherited in effective if is_inherited}
        return AccessState(_protections(opened) | direct, inherited=inherited)

    def _effective_grants(self, table: TableName) -> list[tuple[Item, bool]]:
        """Each grant that the caller is shown, and whether it is inherited."""
        try:
            return [
                (_grant(assignment, each["privilege"]), bool(each.get("inherited_from_type")))
                for assignment in self._assignments("effective-permissions", table)
                for each in assignment.get("privileges", ())
            ]
        except PrivilegeError:
            return []

    def _sees_all_grants(self, table: UnityTable, effective: Sequence[tuple[Item, bool]]) -> bool:
        """Without MANAGE, REST lists only the caller's own grants and doesn't say so. SHOW GRANTS fails instead."""
        managers = {item.principal for item, _ in effective if item.privilege == "MANAGE"}
        if {normal_principal(table.described.owner or ""), *managers} & self._api.identities:
            return True
        try:
            self._warehouse.run(f"SHOW GRANTS ON TABLE {table.in_catalog.quoted}")
        except PrivilegeError:
            return False
        return True

    def _assignments(self, endpoint: str, table: TableName) -> Iterator[dict[str, Any]]:
        """The privilege assignments, except those of deleted principals, which have no name."""
        listed = self._api.pages(f"{UNITY_CATALOG}/{endpoint}/table/{quote(str(table))}", "privilege_assignments")
        return (assignment for assignment in listed if assignment.get("principal"))

    def has_function(self, name: TableName) -> bool:
        try:
            return self._api.find(lambda client: client.functions.get(str(name))) is not None
        except PrivilegeError:
            return True

    def function_body(self, name: TableName) -> exp.Expr | None:
        try:
            found = self._api.find(lambda client: client.functions.get(str(name)))
        except PrivilegeError:
            return None
        return body_of(found) if found else None

    def function_entries(self, table: TableName, names: Sequence[TableName], functions: Functions) -> Iterator[Entry]:
        for name in names:
            if function := functions.find(name, table):
                yield function_entry(self._api, name, function, table, functions)

    def apply(self, table: TableName, changes: Sequence[Entry], functions: Functions) -> None:
        if (opened := self._store.open(table)) is None:
            raise GovernanceError(f"{table} does not exist; load it first")
        first, need = changes[0], ("MANAGE", f"TABLE {table.quoted}")
        statement, function = first.sql(table), first.desired and first.desired.function
        if first.item.kind == GRANT:
            verb = statements.grant if first.action is Action.GRANT else statements.revoke
            statement = verb(table, first.item.principal, *(change.item.privilege for change in changes))
        elif first.item.kind == FUNCTION and function:
            need = ("CREATE FUNCTION", f"SCHEMA {function.quoted.rpartition('.')[0]}")
        elif first.desired and function and (functions.find(function, table) or not self.has_function(function)):
            usable_function(first.item, first.desired, table, opened.schema, functions)
        assert statement
        self._run(statement, need)
