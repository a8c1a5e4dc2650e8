"""Remembering a version of a table, and finding out later what has happened to the table since."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from typing import Any

from contractforge.storage.base import Table, only_keep_rows

Commit = Mapping[str, Any]


class Break(StrEnum):
    """Why a table's rows can't be compared with those of a remembered version. Each completes "the table ..."."""

    REMADE = "was dropped and made again"
    PUT_BACK = "was put back from a copy"
    EXPIRED = "no longer has the version that was last read"
    ALTERED = "has other columns than before"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _commit_digest(commit: Commit) -> str:
    return _digest(*(str(commit.get(key)) for key in ("timestamp", "operation", "userMetadata", "txnId")))


@dataclass(frozen=True)
class Version:
    """Identifies a table version. A table that is created again or restored from a copy reuses its numbers."""

    number: int
    incarnation: str
    commit: str
    """A digest of the commit that made this version."""
    columns: str
    """A digest of the schema."""


def version_of(table: Table) -> Version | None:
    """None for a view, and for a table whose history can't be read or doesn't date its last commit."""
    if table.version is None or "timestamp" not in (commit := next(table.history(), {})):
        return None
    columns = _digest(*((column.name, str(column.type)) for column in table.schema))
    return Version(table.version, table.info.incarnation, _commit_digest(commit), columns)


def commits_from(table: Table, number: int) -> list[Commit]:
    """The commits from new to old, down to version `number` or to the oldest that the log still has."""
    return list(takewhile(lambda commit: commit["version"] >= number, table.history()))


def changes_rows(commit: Commit) -> bool:
    """False only for a commit that certainly changed no row, such as OPTIMIZE or a new comment."""
    return not only_keep_rows([commit], 1)


def changing_commits(table: Table, now: Version, then: Version) -> Sequence[int] | Break:
    """The numbers of the commits after `then` that may have changed a row, oldest first."""
    if now == then:
        return []
    if now.incarnation != then.incarnation:
        return Break.REMADE
    if now.number < then.number:
        return Break.PUT_BACK
    *later, oldest = commits_from(table, then.number)
    if oldest["version"] != then.number:
        return Break.EXPIRED
    if _commit_digest(oldest) != then.commit:
        return Break.PUT_BACK
    if now.columns != then.columns:
        return Break.ALTERED
    return [commit["version"] for commit in reversed(later) if changes_rows(commit)]
