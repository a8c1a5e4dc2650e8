"""A file at a source's path, as the source and the list of loaded files both see it."""

from __future__ import annotations

from dataclasses import dataclass

from contractforge.storage.locations import Location

FILE_NUMBER = "__cf_source_file"
"""The column that holds the position of each row's file among the files that are read."""


@dataclass(frozen=True)
class ListedFile:
    location: Location
    name: str
    """The value of `file_column`."""
    shown: str
    """The name for messages."""
    folders: tuple[str | None, ...] = ()
    """The values of `folder_columns`."""
    is_skipped: bool = False
    """The file's folder values show that the load would keep none of its rows."""
