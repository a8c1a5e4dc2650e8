"""A contract's column renames and drops, and the checks of them that need no table."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion


def renames(ingestion: Ingestion) -> list[tuple[str, str]]:
    """Pairs of a former name, in lower case, and the column's declared name."""
    return [(old.lower(), new) for new, column in ingestion.columns.items() for old in column.renamed_from]


def alters_columns(ingestion: Ingestion) -> bool:
    return bool(ingestion.drop_columns or renames(ingestion))


def retired_names(ingestion: Ingestion) -> dict[str, str | None]:
    """Each retired column name, in lower case, to its new name, or to None if the column is dropped."""
    declared = set(map(str.lower, ingestion.columns))
    dropped = dict.fromkeys(map(str.lower, ingestion.drop_columns))
    return {**dropped, **{old: new for old, new in renames(ingestion) if old not in declared}}


def first_names(ingestion: Ingestion) -> dict[str, str]:
    """A renamed column's name to the earliest name in its `renamed_from`, both in lower case."""
    return {new.lower(): old for old, new in renames(ingestion)}


def column_change_errors(ingestion: Ingestion) -> Iterator[Finding]:
    yield from _rename_errors(ingestion)
    yield from _drop_errors(ingestion)


def _is_technical(ingestion: Ingestion, name: str) -> bool:
    return name.lower() in (*RESERVED_COLUMNS, *ingestion.mode.added_columns)


def _rename_errors(ingestion: Ingestion) -> Iterator[Finding]:
    new_names: dict[str, str] = {}
    for old, new in renames(ingestion):
        path = ["columns", new, "renamed_from"]
        if technical := next((name for name in (old, new) if _is_technical(ingestion, name)), None):
            yield path, f"{technical} is a technical column, whose name is fixed"
        elif new_names.setdefault(old, new) != new:
            yield path, f"{new_names[old]} is renamed from {old} too; to copy a column, use transform.derive"
        elif old != new.lower() and _is_renamed_to(new_names, new.lower(), old):
            advice = f"Rename {old} to a spare name, load, and then rename that to {new}"
            yield path, f"this swaps names, and a table doesn't show whether a swap has been made. {advice}"


def _is_renamed_to(new_names: dict[str, str], start: str, goal: str) -> bool:
    name = start
    for _ in new_names:
        name = new_names.get(name, name).lower()
        if name == goal:
            return True
    return False


def _drop_errors(ingestion: Ingestion) -> Iterator[Finding]:
    layout = ingestion.extensions.databricks
    users = {
        "the table's key": ingestion.keys,
        "replace_by": ingestion.replace_by,
        "the contract's keys, sequence or watermark": ingestion.identifying_columns,
        "the grain": ingestion.grain,
        "subjects": tuple(name for names in ingestion.subject_columns.values() for name in names),
        "partition_columns": layout.partition_columns,
        "columns": tuple(ingestion.columns),
    }
    for index, name in enumerate(ingestion.drop_columns):
        user = next((user for user, names in users.items() if name.lower() in map(str.lower, names)), None)
        if _is_technical(ingestion, name):
            yield ["drop_columns", index], f"{name} is a technical column, which can't be dropped"
        elif "," in name:
            yield ["drop_columns", index], f"'{name}' is one name; for several, write a list: [{name}]"
        elif user:
            yield ["drop_columns", index], f"{name} can't be dropped while it is in {user}"
