"""Labels: columns with one value for each source file, which a reader adds during its single scan of all files."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from contractforge.sql.types import Schema
from contractforge.storage.locations import Location


@dataclass(frozen=True)
class FileLabels:
    schema: Schema
    texts: Mapping[Location, Sequence[str | None]]
    """Each file's values, as text that every engine casts to the same value."""

    def __bool__(self) -> bool:
        return bool(self.schema.columns)

    def for_copies(self, files: Iterable[Location], copies: Iterable[Location]) -> FileLabels:
        """The same labels, for the copies (such as downloads) that are read in place of `files`."""
        pairs = zip(files, copies, strict=True) if self else ()
        return FileLabels(self.schema, {copy: self.texts[file] for file, copy in pairs})

    def by_column(self, files: Sequence[Location]) -> list[list[str | None]]:
        return [[self.texts[file][at] for file in files] for at in range(len(self.schema.columns))]

    def after(self, schema: Schema) -> Schema:
        return Schema((*schema, *self.schema))


NO_LABELS = FileLabels(Schema(()), {})
