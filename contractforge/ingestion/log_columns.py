"""Internal copies of the columns that a change log adds. A keyed mode needs them, and doesn't store them."""

from __future__ import annotations

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.sources import Log
from contractforge.ingestion.columns import COPY_PREFIX
from contractforge.sources import changes
from contractforge.sources.changes import ChangeKind
from contractforge.sql import build
from contractforge.sql.types import Schema

CHANGE, POSITION, STEP, CHANGED_AT = (f"{COPY_PREFIX}_log{name}" for name in changes.COLUMNS.names)


def copies(ingestion: Ingestion, source: Schema) -> dict[str, exp.Expr]:
    if not (ingestion.applies_log and changes.CHANGE in source):
        return {}
    return dict(zip((CHANGE, POSITION, STEP, CHANGED_AT), map(build.column, changes.COLUMNS.names), strict=True))


def is_a(kind: ChangeKind) -> exp.Expr:
    return build.is_true(build.equals(build.column(CHANGE), kind.value))


def passing_deletions(ingestion: Ingestion, kept: exp.Expr) -> exp.Expr:
    """The filter's condition, with deletions let through, since they lack the values that it tests.

    In a topic of plain messages, a filter that is false, and not null, still drops a tombstone.
    """
    passes = build.literal(True) if ingestion.source.log is Log.CHANGES else build.is_null(kept)
    return build.any_of([build.all_of([is_a(ChangeKind.DELETE), passes]), kept])
