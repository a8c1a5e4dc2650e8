"""Errors in a file, and how messages name the file and line."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile

from contractforge.errors import DataError
from contractforge.storage.locations import Location

OR_QUARANTINE = "To set such rows aside and load the others, set on_bad_value: quarantine."


class FileFaultError(DataError):
    """Without a line, `text` follows the file's name, as in "is not complete". Line 0 means the whole file."""

    def __init__(self, file: Location, line: int | None, text: str, column: str | None = None) -> None:
        super().__init__(file, line, text)
        self.file, self.line, self.text, self.column = file, line, text, column

    def at(self, place: str) -> str:
        return f"{place} {self.text}" if self.line is None else f"{place}: {self.text}"

    def __str__(self) -> str:
        return self.redacted or self.at(f"{self.file.name}:{self.line}" if self.line else self.file.name)


def too_long(file: Location, line: int, limit: int) -> FileFaultError:
    return FileFaultError(
        file,
        line,
        f"the record is longer than {limit >> 20} MiB, the embedded engine's limit; "
        "if it is meant to be so long, use the spark engine",
    )


class FileNames:
    """Messages show a file's name, and its folders too if another file of the load has that name."""

    def __init__(self, files: Sequence[Location], copies: Sequence[Location], shown: Sequence[str] = ()) -> None:
        """`shown` overrides the names to show."""
        uses = Counter(file.name for file in files)
        folders = zip(*(str(file).split("/")[:-1] for file in files), strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
        self._names = {
            copy: "/".join(str(file).split("/")[shared:]) if uses[file.name] > 1 else file.name
            for file, copy in zip(files, copies, strict=True)
        } | dict(zip(copies, shown, strict=False))
        self._inner: dict[Location, Callable[[int, str | None], str]] = {}

    def add_places(self, copy: Location, inner: Callable[[int, str | None], str]) -> None:
        """For a file converted from another format: `inner` maps a line and a column to a place in the original."""
        self._inner[copy] = inner

    def add_copies(self, files: Sequence[Location], copies: Sequence[Location]) -> None:
        self._names |= {copy: self.place(file) for file, copy in zip(files, copies, strict=True)}

    def place(self, file: Location, line: int | None = None, column: str | None = None) -> str:
        name = self._names.get(file, file.name)
        if line is not None and file in self._inner:
            return name + self._inner[file](line, column)
        return f"{name}:{line}" if line else name

    @contextmanager
    def in_errors(self) -> Iterator[None]:
        try:
            yield
        except FileFaultError as fault:
            raise DataError(fault.at(self.place(fault.file, fault.line, fault.column))) from None
