"""The values in folder names such as `day=2026-01-01`, as Hive and Spark write them."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import lru_cache
from urllib.parse import unquote

from contractforge.sql.types import INTEGER_BITS, TIMESTAMP_KINDS, Column, Kind, Schema, SqlType

WITHHELD = "<value withheld>"
_NULLS = ("", "__HIVE_DEFAULT_PARTITION__")
_NUMBER = r"[-+]?[0-9]+(\.[0-9]+)?"
_LARGEST = {Kind.FLOAT: 3.4028235e38, Kind.DOUBLE: math.inf}
_DAY = r"([0-9]{4})-([0-9]{1,2})-([0-9]{1,2})(?:[T ]00:00:00(?:\.0+)?)?"
_TIME = r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}([T ][0-9:]+(\.[0-9]{1,6}0*)?(Z|[-+][0-9:]+)?)?"
_AS_IN = {
    Kind.DATE: ", such as 2026-01-31",
    Kind.TIMESTAMP: ", such as 2026-01-31 23:00:00",
    Kind.TIMESTAMP_NTZ: ", such as 2026-01-31 23:00:00",
}


class FolderError(Exception):
    """The message completes a sentence that starts with a file's name, and quotes no value."""


def column_of(folder: str) -> str | None:
    """The lower-case name of the column in a folder's name, if it has one."""
    name, sign, _ = folder.partition("=")
    return unquote(name).lower() if name and sign else None


def withholding(path: str, columns: Collection[str]) -> str:
    """The path with the folder values of these columns redacted. `columns` are in lower case."""
    *folders, name = path.split("/")
    shown = (f"{each.partition('=')[0]}={WITHHELD}" if column_of(each) in columns else each for each in folders)
    return "/".join([*shown, name])


def folder_values(folders: Sequence[str], columns: Schema) -> tuple[str | None, ...]:
    """Each column's value in its standard spelling, so that equal values have equal texts."""
    written = [(column_of(folder), folder.partition("=")[2]) for folder in folders]
    return tuple(_value(column, [text for name, text in written if name == column.name.lower()]) for column in columns)


def _value(column: Column, written: Sequence[str]) -> str | None:
    if not written:
        raise FolderError(
            f"is in no folder named {column.name}=..., which read.folder_columns lists; "
            "move it, or leave it out with read.file_regex"
        )
    try:
        values = {_standard(text, column.type) for text in written}
    except (ValueError, OverflowError):
        wanted = "UTF-8 text" if column.type.kind is Kind.STRING else f"a valid {column.type}"
        raise FolderError(
            f"is in a folder whose {column.name} is not {wanted}{_AS_IN.get(column.type.kind, '')}; "
            "rename the folder, or change the type in read.folder_columns"
        ) from None
    if len(values) > 1:
        raise FolderError(f"is in two folders named {column.name}=..., with different values")
    return values.pop()


@lru_cache(maxsize=4096)
def _standard(written: str, to: SqlType) -> str | None:
    """Raises ValueError for a value that the type would alter."""
    text, kind = unquote(written, errors="strict"), to.kind
    text.encode()  # a file system's undecodable byte is a lone surrogate
    if text in _NULLS:
        return None
    if kind is Kind.STRING:
        return text
    if text.lower() == "null":
        return None
    if kind is Kind.BOOLEAN and text.lower() in ("true", "false"):
        return text.lower()
    if kind in INTEGER_BITS and re.fullmatch("[-+]?[0-9]+", text):
        limit = 2 ** (INTEGER_BITS[kind] - 1)
        if -limit <= int(text) < limit:
            return str(int(text))
    if kind is Kind.DECIMAL and re.fullmatch(_NUMBER, text):
        exact = f"{Decimal(text):z.{to.scale}f}"
        if Decimal(exact) == Decimal(text) and Decimal(text).copy_abs() < 10 ** (to.precision - to.scale):
            return exact
    if kind in _LARGEST and re.fullmatch(f"{_NUMBER}([eE][-+]?[0-9]+)?", text) and abs(float(text)) < _LARGEST[kind]:
        return repr(float(text))
    if kind is Kind.DATE and (day := re.fullmatch(_DAY, text)):
        return date(*map(int, day.groups())).isoformat()
    if kind is Kind.DATE:
        return date.fromisoformat(text if re.fullmatch("[0-9-]+", text) else "").isoformat()
    if kind in TIMESTAMP_KINDS and re.fullmatch(_TIME, text):
        moment = datetime.fromisoformat(text)
        if kind is Kind.TIMESTAMP:
            return (moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)).isoformat(" ")
        if not moment.tzinfo:
            return moment.isoformat(" ")
    raise ValueError(text)
