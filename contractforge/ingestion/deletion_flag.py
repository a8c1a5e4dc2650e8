"""Which rows are deletions. `delete_when` may name columns that the table doesn't keep, so the rows carry copies."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.mentions import column_nodes, in_expression
from contractforge.ingestion import log_columns
from contractforge.ingestion.columns import COPY_PREFIX, INTERNAL_PREFIX, absent, storable
from contractforge.sources.changes import ChangeKind
from contractforge.sql import build
from contractforge.sql.dialect import parse_expression
from contractforge.sql.types import Schema

DELETES = f"{INTERNAL_PREFIX}deletes"


def named_columns(ingestion: Ingestion) -> list[str]:
    return list(dict.fromkeys(name.lower() for _, name in in_expression([], ingestion.delete_when)))


def selected_columns(ingestion: Ingestion) -> tuple[str, ...]:
    """`select_columns`, and the other columns of the source that `delete_when` may read."""
    known = {
        name.lower()
        for name in (*ingestion.select_columns, *ingestion.column_mapping.values(), *ingestion.transform.derive)
    }
    others = [name for name in named_columns(ingestion) if name not in known]
    return (*ingestion.select_columns, *others) if ingestion.select_columns else ()


def copies(ingestion: Ingestion, origins: dict[str, str]) -> dict[str, exp.Expr]:
    """Copies of the columns that `delete_when` names. `origins` maps each name that it may use to a column."""
    known = {name.lower(): origin for name, origin in origins.items()}
    return {_copy_of(name): build.column(known[name]) for name in named_columns(ingestion) if name in known}


def source_names(source: Sequence[str]) -> dict[str, str]:
    return {spelling: name for name in source for spelling in (storable(name), name)}


def unknown_columns(ingestion: Ingestion, source: Sequence[str], produced: Sequence[str]) -> list[Finding]:
    names = [*produced, *source_names(source), *ingestion.column_mapping.values()]
    return list(absent(in_expression(["delete_when"], ingestion.delete_when), names, "the row"))


def _copy_of(name: str) -> str:
    return f"{COPY_PREFIX}{storable(name).lower()}"


def condition(ingestion: Ingestion, rows: Schema) -> exp.Expr | None:
    """The condition for a deletion. None if the contract has no deletions, or the rows lack a column that it needs."""
    written = _written_condition(ingestion, rows)
    if log_columns.CHANGE not in rows:
        return written
    return build.any_of([log_columns.is_a(ChangeKind.DELETE), *filter(None, [written])])


def _written_condition(ingestion: Ingestion, rows: Schema) -> exp.Expr | None:
    if not (text := ingestion.deletion_condition):
        return None
    tree = exp.Paren(this=parse_expression(text).copy())
    for column in column_nodes(tree):
        name = column.parts[0]
        if _copy_of(name.name) in rows:
            name.replace(build.identifier(_copy_of(name.name)))
        elif name.name not in rows:
            return None
    return tree


def is_deletion(rows: Schema, table: str | None = None) -> exp.Expr:
    """Reads the column `DELETES`, which `staging.flag_deletions` adds."""
    return build.column(DELETES, table) if DELETES in rows else build.literal(False)
