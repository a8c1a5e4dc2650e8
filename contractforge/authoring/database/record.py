"""The table as `init` found it, kept under `_metadata` so that `--check` can tell a user's edit from drift."""

from __future__ import annotations

from contractforge.authoring.database.tables import SourceColumn, SourceTable
from contractforge.contracts.fields import Listed, Model, Text

KEY = "database"
NOT_NULL = " not null"


class RecordedReference(Model):
    columns: Listed[Text]
    table: Text
    to: Listed[Text]


class Record(Model):
    table: Text
    columns: dict[str, Text]
    """Source column name to its default warehouse type, with ` not null` appended for a required column."""
    key: Listed[Text] = ()
    references: tuple[RecordedReference, ...] = ()

    @classmethod
    def of(cls, table: SourceTable) -> Record:
        return cls(
            table=str(table.name),
            columns={column.name: definition(column) for column in table.columns},
            key=table.key,
            references=tuple(
                RecordedReference(columns=each.columns, table=str(each.table), to=each.to)
                for each in table.foreign_keys
            ),
        )


def default_type(column: SourceColumn) -> str:
    return "any" if column.is_inferred else str(column.type)


def definition(column: SourceColumn) -> str:
    return f"{default_type(column)}{'' if column.nullable else NOT_NULL}"
