"""What a bundle publishes, and what its declared consumers need."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from contractforge.contracts.consumers import TYPE_FAMILIES, Consumer, Consumers
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion
from contractforge.impact.compatibility import Field, Needs, Published
from contractforge.quality.row_rules import NotNull
from contractforge.sql.fitting import fits
from contractforge.sql.types import INTEGER_DIGITS, Schema, SqlType, parse_type

Columns = Mapping[str, SqlType | None]
"""Column name to type, or to None if the type is unknown."""


def columns_of(schema: Schema) -> dict[str, SqlType | None]:
    return {column.name: column.type for column in schema}


def as_stored(columns: Columns, stored: Columns) -> Columns:
    """A value that fits the table's column takes that column's type."""
    types = {name.lower(): sql_type for name, sql_type in stored.items()}
    return {
        name: kept if (kept := types.get(name.lower())) and given and fits(given, kept) else given
        for name, given in columns.items()
    }


def _family(sql_type: SqlType) -> str:
    return "integer" if sql_type.kind in INTEGER_DIGITS else sql_type.kind.value


def _grain(ingestion: Ingestion) -> tuple[str, ...]:
    return ingestion.grain or ingestion.keys + ("valid_from",) * ingestion.mode.traits.keeps_history


def published_by(ingestion: Ingestion, supplied: Columns | None, *, adopted: bool = False) -> Published:
    """`supplied` are the columns that a load fills. A column that loads no longer fill is not published.

    For an `adopted` table, which this contract has yet to load, `supplied` replaces the declared columns.
    """
    declared = {name.lower(): column for name, column in ingestion.columns.items()}
    if declared and not adopted:
        supplied = {name: parse_type(column.type) for name, column in ingestion.columns.items()}
    if supplied is None:
        return Published(None, _grain(ingestion))
    technical = ingestion.mode.traits.columns
    present = {name.lower() for name in NotNull(ingestion).guaranteed()}
    present |= technical.keys() - ingestion.mode.traits.nullable_columns
    fields = {}
    for name, sql_type in {**supplied, **technical}.items():
        key = name.lower()
        fields[key] = Field(
            name,
            str(sql_type) if sql_type else None,
            nullable=key not in present,
            unit=declared[key].unit if key in declared else None,
            family=_family(sql_type) if sql_type else None,
            is_technical=key in (*technical, *RESERVED_COLUMNS),
            renamed_from=tuple(map(str.lower, declared[key].renamed_from)) if key in declared else (),
        )
    return Published(fields, _grain(ingestion))


def _needs(consumer: Consumer) -> Needs:
    def needed_type(text: str) -> str:
        return word if (word := text.strip().lower()) in TYPE_FAMILIES else str(parse_type(text))

    fields = {f.name.lower(): Field(f.name, needed_type(f.type), f.nullable, f.unit) for f in consumer.fields}
    return Needs(
        consumer.id,
        fields,
        consumer.allow_additional_fields,
        consumer.grain,
        consumer.owner,
        consumer.due,
        consumer.confirmed,
    )


def declared_needs(before: Consumers | None, after: Consumers | None) -> list[Needs]:
    """Each consumer that is declared before or after the change, with its latest confirmed needs."""
    was, now = ({c.id: _needs(c) for c in each.consumers} if each else {} for each in (before, after))
    found = []
    for name in sorted(was | now):
        earlier, later = was.get(name), now.get(name)
        if earlier and later is None:
            found.append(replace(earlier, note="its entry is deleted in this change, so the earlier one is used"))
        elif earlier and later and earlier.confirmed and not later.confirmed:
            found.append(replace(earlier, note="it is no longer confirmed, so its last confirmed needs are used"))
        elif later:
            edited = earlier and replace(earlier, owner=later.owner, due=later.due) != later
            found.append(replace(later, note="its needs are edited in this change" if edited else None))
    return found
