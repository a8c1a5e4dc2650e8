"""The catalog of a warehouse without Unity Catalog.

Descriptions are Delta's own comments, and tags are JSON in a property of the table, so both travel with it. Access is
kept apart, in a table that loading never writes to.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.errors import GovernanceError
from contractforge.evidence.tables import matching
from contractforge.governance.access_items import AccessState, settings_from_json
from contractforge.governance.annotation_plan import AnnotationEntry, Label, Labels
from contractforge.retries import on_conflict
from contractforge.storage.base import Store, Table

TAGS_PROPERTY = "contractforge.tags"
FORMAT = 1
ACCESS_TABLE = TableName(INTERNAL_CATALOG, "catalog", "access")


def _stored(text: str, what: str) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(text)
        newer = content["format"] > FORMAT
    except (ValueError, TypeError, KeyError):
        raise GovernanceError(f"{what} is not in a form that this product wrote") from None
    if newer:
        raise GovernanceError(f"{what} was written by a newer release; upgrade this one")
    return content


def _tags(table: Table) -> dict[Label, str]:
    info = table.info
    if TAGS_PROPERTY not in info.properties:
        return {}
    content = _stored(info.properties[TAGS_PROPERTY], f"the property {TAGS_PROPERTY} of {info.name}")
    by_column = {None: content["table"], **content["columns"]}
    return {Label(column, key): value for column, tags in by_column.items() for key, value in tags.items()}


def _tags_property(tags: Mapping[Label, str | None]) -> str:
    by_column: dict[str | None, dict[str | None, str]] = {None: {}}
    for label, value in tags.items():
        if value is not None:
            by_column.setdefault(label.column, {})[label.key] = value
    return json.dumps({"format": FORMAT, "table": by_column.pop(None), "columns": by_column}, ensure_ascii=False)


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

    def annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> None:
        on_conflict(self._annotate, table, changes)

    def _annotate(self, table: TableName, changes: Sequence[AnnotationEntry]) -> None:
        if (opened := self._store.open(table)) is None:
            raise GovernanceError(f"{table} does not exist")
        if changes[0].label.key is None:
            opened.set_description(changes[0].label.column, changes[0].value or "")
        else:
            opened.set_properties({TAGS_PROPERTY: _tags_property(_tags(opened) | {c.label: c.value for c in changes})})

    def access(self, table: TableName) -> AccessState:
        states = self._store.open(ACCESS_TABLE)
        rows = states.read_rows(matching(target_table=str(table)), newest_by=["revision"]) if states else []
        if not rows:
            return AccessState()
        return AccessState(settings_from_json(_stored(rows[0]["state_json"], f"the access of {table}")["items"]))
