"""From a table's description to the decisions in its bundle. Nothing here touches a database or a file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from contractforge.authoring.database.naming import column_names
from contractforge.authoring.database.probing import Probed
from contractforge.authoring.database.tables import Key, SourceColumn, SourceTable, listed
from contractforge.contracts.modes import Mode
from contractforge.contracts.names import TableName
from contractforge.governance.likely_pii import suggested_by_name
from contractforge.sql.types import FLOAT_KINDS, TIMESTAMP_KINDS, Kind, SqlType

_CHANGE_TIME = re.compile(r"updated?|modified|changed|last_?(mod|edit)|mtime", re.I)
_ABOUT_PII = re.compile(r"(?i:(^|_)(id|type|count|at))$|[a-z]I[dD]$")
"""Names such as address_id and email_verified_at, which refer to personal data but hold none."""
_CREDENTIAL = re.compile(
    r"(pass(word|wd)|secret|token|(api|secret|private|session)_?key)(_?(hash|digest))?$|^(pwd|(user_)?pass)$", re.I
)


@dataclass(frozen=True)
class PlannedColumn:
    source: SourceColumn
    name: str
    type: SqlType
    misfit: str | None
    """The kind of value that made the column need another type than its default, in words."""
    pii: str | None


@dataclass(frozen=True)
class Watermark:
    column: str
    doubt: str
    """Why the column may miss changes, and so is only proposed in a comment."""


@dataclass(frozen=True)
class Plan:
    table: SourceTable
    stem: str
    target: TableName
    columns: tuple[PlannedColumn, ...]
    mode: Mode
    key: Key
    """The merge key, in warehouse column names. Empty if the table has no usable key."""
    mode_reason: str | None
    watermark: Watermark | None
    query: str | None
    """The source query, if `source.table` or `column_mapping` can't express one of the names."""
    probed: Probed

    @property
    def by_source_name(self) -> Mapping[str, PlannedColumn]:
        return {column.source.name: column for column in self.columns}


def plan_table(table: SourceTable, probed: Probed, stem: str, target: TableName, query: str | None) -> Plan:
    names = column_names([column.name for column in table.columns])
    columns = {each.name: _plan_column(each, names[each.name], table, probed) for each in table.columns}
    usable = (key for key in table.keys if not any(_unfit_for_a_key(columns[name]) for name in key))
    key = tuple(names[name] for name in next(usable, ()))
    mode, reason = (Mode.UPSERT, None) if key else (Mode.OVERWRITE, _why_no_key(table, columns))
    watermark = _watermark(list(columns.values()), key)
    return Plan(table, stem, target, tuple(columns.values()), mode, key, reason, watermark, query, probed)


def _plan_column(column: SourceColumn, name: str, table: SourceTable, probed: Probed) -> PlannedColumn:
    misfit = probed.misfits.get(column.name)
    pii = "email" if column.name in probed.with_emails else _pii_by_names(column, table)
    return PlannedColumn(column, name, misfit.read_as if misfit else column.type, misfit.what if misfit else None, pii)


def _pii_by_names(column: SourceColumn, table: SourceTable) -> str | None:
    """A foreign key's column holds the values of the column that it references, so that name counts too."""
    pairs = (pair for key in table.foreign_keys for pair in zip(key.columns, key.to, strict=True))
    names = [column.name, *(other for own, other in pairs if own == column.name)]
    return next(filter(None, (_pii_by_name(name, column.type) for name in names)), None)


def _pii_by_name(name: str, sql_type: SqlType) -> str | None:
    if sql_type.kind is Kind.BOOLEAN:
        return None
    if sql_type.kind in (Kind.STRING, Kind.BINARY) and _CREDENTIAL.search(name):
        return "other"
    kind = suggested_by_name(name, sql_type)
    return kind if kind in ("tax_id", "national_id", "device_id", "birth_date") or not _ABOUT_PII.search(name) else None


def _unfit_for_a_key(column: PlannedColumn) -> bool:
    """Whether equality in the warehouse could differ from equality in the database."""
    return bool(column.misfit) or column.source.is_inferred or column.type.is_nested or column.type.kind in FLOAT_KINDS


def _why_no_key(table: SourceTable, columns: Mapping[str, PlannedColumn]) -> str:
    if table.key:
        unfit = next(columns[name] for name in table.key if _unfit_for_a_key(columns[name]))
        kind = "is of no one type" if unfit.misfit or unfit.source.is_inferred else f"is {unfit.type}"
        return f"The key's column {unfit.name} {kind}, and can't be matched safely"
    if declared := table.primary_key or next(iter(table.unique_keys), ()):
        return f"The key {listed(declared)} allows nulls"
    return "There is no key"


def _watermark(columns: list[PlannedColumn], key: Key) -> Watermark | None:
    """A likely watermark column. It is only proposed, since no database guarantees that change times increase."""
    times = [each for each in columns if each.type.kind in TIMESTAMP_KINDS and not each.pii and each.name not in key]
    likely = [each for each in times if each.source.is_set_on_update or _CHANGE_TIME.search(each.name)]
    if not (key and likely):
        return None
    best = max(likely, key=lambda each: (each.source.is_set_on_update, not each.source.nullable))
    doubt = "nothing in the table's definition sets it at each change"
    if best.source.is_set_on_update:
        doubt = "ON UPDATE doesn't set it in a cascade, or when a statement gives it a value"
    return Watermark(best.name, f"{doubt}{', and it allows nulls' * best.source.nullable}")
