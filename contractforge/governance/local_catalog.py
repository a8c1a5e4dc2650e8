"""The catalog of a warehouse without Unity Catalog.

Descriptions are Delta's own comments, and tags are JSON in a property of the table, so both travel with it. Access is
kept apart, in a table that loading never writes to.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from contractforge.contracts.access import ALL_PRIVILEGES
from contractforge.contracts.annotations import Annotations
from contractforge.contracts.functions import Functions
from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.errors import ContractForgeError, GovernanceError
from contractforge.governance.access_items import (
    GRANT,
    AccessState,
    Item,
    Setting,
    Settings,
    settings_from_json,
    settings_to_json,
)
from contractforge.governance.access_plan import Action, Entry
from contractforge.governance.annotation_plan import AnnotationEntry, Label, Labels
from contractforge.governance.catalog import Failures
from contractforge.governance.rehearsal import usable_function
from contractforge.governance.tag_policies import TagPolicies
from contractforge.ledger.predicates import matching
from contractforge.ledger.rows import now
from contractforge.retries import on_conflict
from contractforge.sql.types import parse_schema
from contractforge.storage.base import Store, Table, Transaction
from contractforge.storage.tags import FORMAT, as_property, tags_of, versioned_json

ACCESS_TABLE = TableName(INTERNAL_CATALOG, "catalog", "access")
_ACCESS_COLUMNS = parse_schema("target_table string, revision bigint, state_json string, changed_at_utc timestamp")


def _tags(table: Table) -> dict[Label, str]:
    return {Label(column, key): value for column, tags in tags_of(table.info).items() for key, value in tags.items()}


def _tags_property(tags: Mapping[Label, str | None]) -> dict[str, str]:
    by_column: dict[str | None, dict[str, str]] = {}
    for (column, key), value in tags.items():
        if key is not None and value is not None:
            by_column.setdefault(column, {})[key] = value
    return as_property(by_column)


class LocalCatalog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def labels(self, table: TableName) -> Labels | None:
        if (opened := self._store.open(table)) is None:
            return None
        info = opened.info
        comments = [(None, info.description), *info.comments.items()]
        descriptions = {Label(column, None): text for column, text in comments if text is not None}
        return Labels(tuple(info.schema.names), descriptions | _tags(opened))

    def annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> Failures:
        descriptions = [[entry] for entry in changes if entry.label.key is None]
        failures: Failures = {}
        for group in filter(None, [*descriptions, [entry for entry in changes if entry.label.key is not None]]):
            try:
                on_conflict(self._annotate, table, group)
            except ContractForgeError as error:
                failures |= dict.fromkeys(group, error)
        return failures

    def _annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> None:
        if (opened := self._store.open(table)) is None:
            raise GovernanceError(f"{table} does not exist")
        if changes[0].label.key is None:
            opened.set_description(changes[0].label.column, changes[0].value or "")
        else:
            opened.set_properties(_tags_property(_tags(opened) | {c.label: c.value for c in changes}))

    def access(self, table: TableName) -> AccessState:
        return AccessState(_latest_access(self._store.open(ACCESS_TABLE), table)[1])

    def protections(self, table: TableName) -> Settings:
        return {item: setting for item, setting in self.access(table).items.items() if item.kind != GRANT}

    def tag_policies(
        self, table: TableName, planned: Annotations | None = None, *, anyone: bool = False
    ) -> TagPolicies:
        return TagPolicies()

    def function_body(self, name: TableName) -> exp.Expr | None:
        return None

    def has_function(self, name: TableName) -> bool:
        return False

    def function_entries(self, table: TableName, names: Sequence[TableName], functions: Functions) -> Iterator[Entry]:
        """This catalog stores no functions: each is read from the project when it is used."""
        return iter(())

    def apply(self, table: TableName, changes: Sequence[Entry], functions: Functions) -> None:
        if (opened := self._store.open(table)) is None:
            raise GovernanceError(f"{table} does not exist; load it first")
        for change in changes:
            if change.action is Action.SET and change.desired:
                usable_function(change.item, change.desired, table, opened.schema, functions)
            on_conflict(self._apply, table, change)

    def _apply(self, table: TableName, change: Entry) -> None:
        states = self._store.open(ACCESS_TABLE) or self._store.create(ACCESS_TABLE, _ACCESS_COLUMNS, {})
        revision, items = _latest_access(states, table)
        if change.outcome:
            items[change.item] = change.outcome
        elif change.item.privilege == ALL_PRIVILEGES:  # as in Unity Catalog, it takes the others with it
            items = {item: setting for item, setting in items.items() if item.principal != change.item.principal}
        else:
            items.pop(change.item, None)
        content = json.dumps({"format": FORMAT, "items": settings_to_json(items)}, ensure_ascii=False)
        row = {"target_table": str(table), "revision": revision + 1, "state_json": content, "changed_at_utc": now()}
        states.append_rows([row], Transaction(f"contractforge/{table}", revision + 1))


def _latest_access(states: Table | None, table: TableName) -> tuple[int, dict[Item, Setting]]:
    rows = states.read_rows(matching(target_table=str(table)), newest_by=["revision"]) if states else []
    if not rows:
        return 0, {}
    content = versioned_json(rows[0]["state_json"], f"the access of {table}")
    return rows[0]["revision"], settings_from_json(content["items"])
