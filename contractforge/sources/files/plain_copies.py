"""Copies that the engines read in place of files that they can't read as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from contractforge.contracts.file_options import FileOptions, file_options
from contractforge.contracts.sources import Source
from contractforge.engines.base import Engine
from contractforge.file_formats.file_faults import FileNames
from contractforge.file_formats.footers import write_without_footer
from contractforge.file_formats.malformed_lines import Malformed
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.request import Wanted
from contractforge.storage.locations import Location


@dataclass(frozen=True)
class PlainCopies:
    files: Sequence[Location]
    warnings: Sequence[str] = ()
    left_out: dict[Location, list[Malformed]] = field(default_factory=dict)
    """For each copy, the bad rows that were left out of it and are to be quarantined."""


def plain_copies(
    source: Source, files: Sequence[Location], names: FileNames, engine: Engine, wanted: Wanted
) -> PlainCopies:
    """Copy text files without their footers, and workbook sheets as CSV. The copies are registered in `names`."""
    if source.file_format == "excel":
        return _of_workbooks(source, files, names, engine, wanted)
    if not (options := file_options(source)).skipFooter:
        return PlainCopies(files)
    copies, warnings = [engine.readers.temporary_file("text") for _ in files], []
    for file, copy in zip(files, copies, strict=True):
        doubts = write_without_footer(file, options, copy, has_fields=source.file_format == "csv")
        warnings += [f"{names.place(file, line)}: {doubt}" for line, doubt in doubts]
    names.add_copies(files, readable := engine.readers.reachable(copies))
    return PlainCopies(readable, warnings[:10])


def _of_workbooks(
    source: Source, files: Sequence[Location], names: FileNames, engine: Engine, wanted: Wanted
) -> PlainCopies:
    from contractforge.sources.workbooks.as_csv import copy_sheet

    options, declared = file_options(source), declared_schema(source)
    temporary_file = engine.readers.temporary_file
    copies = [copy_sheet(file, names.place(file), options, declared, wanted, temporary_file) for file in files]
    names.add_copies(files, readable := engine.readers.reachable([copy.path for copy in copies]))
    for file, copy in zip(readable, copies, strict=True):
        names.add_places(file, copy.place)
    left_out = {file: copy.left_out for file, copy in zip(readable, copies, strict=True) if copy.left_out}
    return PlainCopies(readable, [warning for copy in copies for warning in copy.warnings][:10], left_out)


def options_of_copies(source: Source) -> FileOptions:
    """The options for reading the copies. A sheet's copy is plain CSV with a header; value options still apply."""
    options = file_options(source)
    if source.file_format != "excel":
        return options
    spaces = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
    return options.model_copy(update={"header": True, "sep": ",", "skipRows": 0, **spaces})
