"""Finding misfits: values that a column's default warehouse type can't hold, such as an infinite date."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from contractforge.authoring.database.tables import SourceName
from contractforge.errors import DataError
from contractforge.sources.databases.client import Client, Described, Origin, Output
from contractforge.sources.databases.client_reading import NO_COLUMNS
from contractforge.sources.databases.inspection import OpenDatabase
from contractforge.sql.types import BINARY, STRING, SqlType

_CHECKS_IN_A_QUERY = 500


@dataclass(frozen=True)
class Misfit:
    what: str
    """The kind of value, in words."""
    condition: str | None = None
    """A SQL condition that finds such a value. None if the column's declared type alone makes it a misfit."""
    read_as: SqlType = STRING


def by_query(database: OpenDatabase, table: str, possible: Sequence[tuple[str, Misfit]]) -> dict[str, Misfit]:
    """Column name to the first of its possible misfits that occurs in the table, found by queries on the server."""
    found = {name: misfit for name, misfit in possible if misfit.condition is None}
    checks = [(name, misfit) for name, misfit in possible if name not in found]
    for start in range(0, len(checks), _CHECKS_IN_A_QUERY):
        some = checks[start : start + _CHECKS_IN_A_QUERY]
        flags = (f"max(CASE WHEN {misfit.condition} THEN 1 ELSE 0 END) AS c{at}" for at, (_, misfit) in enumerate(some))
        [row] = database.rows(f"SELECT {', '.join(flags)} FROM {table}")
        for (name, misfit), is_present in zip(some, row, strict=True):
            if is_present:
                found.setdefault(name, misfit)
    return found


def described(client: Client, name: SourceName) -> Described:
    return client.describe(Origin(table=[(part, part != part.lower()) for part in name.parts]), NO_COLUMNS)


def by_reading(client: Client, name: SourceName, columns: Sequence[str]) -> dict[str, Misfit]:
    """Find misfits by a trial read of the columns. If reading them together fails, each is read alone."""
    table = described(client, name)

    def loads(outputs: Sequence[Output]) -> bool:
        values = ", ".join(f"{client.selected(output)} AS c{at}" for at, output in enumerate(outputs))
        try:
            deque(client.arrays(f"SELECT {values} FROM {table.sql}", None, outputs), maxlen=0)
        except DataError:
            return False
        return True

    outputs = [Output(column, column.type) for column in table.columns if column.name in columns]
    found = {}
    for output in outputs if outputs and not loads(outputs) else ():
        if loads([output]):
            continue
        if output.type != STRING and loads([Output(output.source, STRING)]):
            found[output.source.name] = Misfit(f"values that {output.type} can't hold")
        elif loads([Output(output.source, BINARY)]):
            found[output.source.name] = Misfit("text that is not UTF-8", read_as=BINARY)
        else:
            raise DataError(f"no one type holds all values of the column {output.source.name}")
    return found
