"""`file_column` and `folder_columns` in a source's rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.sources import Read
from contractforge.engines.base import Engine, Relation
from contractforge.engines.file_labels import NO_LABELS, FileLabels
from contractforge.errors import DataError
from contractforge.sources.listed_files import FILE_NUMBER, ListedFile
from contractforge.sources.nanoseconds import failing_where
from contractforge.sources.request import Attempt, SourceRows
from contractforge.sources.text_values import has_nanoseconds, would_drop_time, would_round
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import INT, TIMESTAMP_KINDS, Column, Kind, Schema, SqlType


class PathColumns:
    """A reader adds them under internal names, since the files may have columns of the same names."""

    def __init__(self, read: Read, files: Sequence[ListedFile], engine: Engine, *, keeps_number: bool) -> None:
        self._read, self._files, self._engine, self._keeps_number = read, files, engine, keeps_number
        self._columns = {f"__cf_path_{at}": column for at, column in enumerate(read.path_schema)}

    @property
    def labels(self) -> FileLabels:
        if not (self._columns or self._keeps_number):
            return NO_LABELS
        schema = Schema((Column(FILE_NUMBER, INT), *(Column(name, c.type) for name, c in self._columns.items())))
        texts = {
            file.location: [str(number), *file.folders, *[file.name] * bool(self._read.file_column)]
            for number, file in enumerate(self._files)
        }
        return FileLabels(schema, texts)

    def named(self, found: SourceRows) -> SourceRows:
        """Give the label columns in `found` the contract's names."""
        if (rows := found.rows) is None or FILE_NUMBER not in rows.schema:
            return found
        self._require_free_name(rows)

        def find_fault() -> None:
            found.find_fault()
            for label, column in self._columns.items():
                if (differs := _differs(rows, label, column)) and (file := self._first_file(rows, differs)):
                    raise DataError(
                        f"{file} has a column {column.name} too, with another value than its folder's; correct the "
                        "file, or leave that column out of read.folder_columns or, to ignore the file's, of read.schema"
                    )

        def locate(attempt: Attempt) -> str | None:
            return found.locate(lambda some: attempt(self._projected(some)))

        return replace(found, rows=self._projected(rows), find_fault=find_fault, locate=locate)

    def _projected(self, rows: Relation) -> Relation:
        taken = {*self._columns, *(column.name.lower() for column in self._columns.values()), FILE_NUMBER}
        outputs = build.columns(name for name in rows.schema.names if name.lower() not in taken)
        for label, column in self._columns.items():
            value, differs = build.column(label), _differs(rows, label, column)
            outputs[column.name] = failing_where(differs, value) if differs else value
        return self._engine.define(build.select(outputs | build.columns([FILE_NUMBER] * self._keeps_number), rows.name))

    def _require_free_name(self, rows: Relation) -> None:
        if (name := self._read.file_column) and name in rows.schema:
            file = self._first_file(rows, build.is_not_null(build.column(name))) or self._files[0].shown
            raise DataError(f"{file} has a column {name} of its own; give read.file_column another name")

    def _first_file(self, rows: Relation, where: exp.Expr) -> str | None:
        first = build.select({"n": build.call("min", build.column(FILE_NUMBER))}, rows.name, where=where)
        number = self._engine.fetch(first)[0]["n"]
        return None if number is None else self._files[number].shown


def _differs(rows: Relation, label: str, column: Column) -> exp.Expr | None:
    """The condition that the file's own column of this name contradicts the folder. None without such a column."""
    if (inside := rows.schema.find(column.name)) is None:
        return None
    own = build.column(inside.name)
    value: exp.Expr = own
    if not (fits(inside.type, column.type) or fits(column.type, inside.type)):
        value = _exactly(build.as_text(own, inside.type), column.type)
    return build.all_of([build.is_not_null(own), build.negate(build.is_true(build.equals(value, build.column(label))))])


def _exactly(text: exp.Expr, to: SqlType) -> exp.Expr:
    """The text cast to the type, or null where the cast would round or truncate it."""
    lossy = {Kind.DATE: would_drop_time(text), Kind.DECIMAL: would_round(text, to)}
    lossy |= dict.fromkeys(TIMESTAMP_KINDS, has_nanoseconds(text))
    return build.case((build.negate(lossy.get(to.kind, build.literal(False))), build.try_cast(text, to)))
