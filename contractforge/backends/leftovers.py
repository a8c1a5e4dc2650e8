"""Scratch rows that killed Spark runs left behind. Each removal returns whether rows newer than `cutoff` remain."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from contractforge.contracts.names import INTERNAL_CATALOG, TableName
from contractforge.storage.base import ListingStore, Store
from contractforge.storage.locations import Location, Remote, remove_tree

_SCRATCH_NAME = re.compile(r"cf_[0-9a-f]{32}(?:_([0-9]+))?")
"""A scratch table's name ends with its creation time, unless an earlier release made it."""


def files_in(folder: Location) -> Iterator[tuple[list[str], datetime]]:
    """For each file at any depth: the parts of its path within the folder, and when it was written."""
    if isinstance(folder, Remote):
        for each in folder.objects():
            yield each.key.removeprefix(folder.key).strip("/").split("/"), each.modified or datetime.now(UTC)
        return
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError):
            yield list(path.relative_to(folder).parts), datetime.fromtimestamp(path.stat().st_mtime, UTC)


def remove_folders(parent: Location, cutoff: datetime) -> bool:
    names = parent.folders() if isinstance(parent, Remote) else [each.name for each in parent.glob("cf_*")]
    folders = [parent / name for name in names if _SCRATCH_NAME.fullmatch(name)]
    abandoned = [each for each in folders if all(at <= cutoff for _, at in files_in(each))]
    for folder in abandoned:
        if any(files_in(folder)):  # an empty folder may be about to be filled
            remove_tree(folder)
    return len(abandoned) < len(folders)


def remove_tables(store: Store, cutoff: datetime) -> bool:
    assert isinstance(store, ListingStore)
    tables = list(filter(None, map(_SCRATCH_NAME.fullmatch, store.tables(INTERNAL_CATALOG, "scratch"))))
    abandoned = [found[0] for found in tables if int(found[1] or 0) <= cutoff.timestamp()]
    for name in abandoned:
        store.drop(TableName(INTERNAL_CATALOG, "scratch", name))
    return len(abandoned) < len(tables)
