"""The table's logged columns and their types, which are the same as for a `postgres` source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from contractforge.contracts.sources import Source
from contractforge.engines.embedded.arrow_types import arrow_type
from contractforge.errors import UsageError, suggestion
from contractforge.sources import changes
from contractforge.sources.databases.adbc import AdbcCatalog, Connections
from contractforge.sources.databases.native_sql import quoted_name
from contractforge.sources.databases.postgres import describe, type_to_read
from contractforge.sources.databases.postgres_types import transport
from contractforge.sources.filled_keys import declared_schema
from contractforge.sources.postgres_log.table import SourceTable
from contractforge.sql.types import Column, Schema, SqlType

_OWN_CASTS = "SELECT castsource::regtype::text FROM pg_cast WHERE casttarget = 'text'::regtype AND castmethod = 'f'"
_OF_ANY_LENGTH = {"character": "bpchar", "bit": "varbit"}


@dataclass(frozen=True)
class LogColumn:
    name: str
    postgres_type: str
    type: SqlType
    declared: Column
    """The column's name and type in the source's rows. The engine casts it to this type."""
    has_own_cast: bool
    """A cast of the type, or of its items, to text differs from the log's text, as `true` does from `t`."""

    @property
    def arrow_type(self) -> pa.DataType:
        return arrow_type(self.type)

    @property
    def input_type(self) -> str:
        """The type to which the log's text is cast."""
        item = self.postgres_type.removesuffix("[]")
        return _OF_ANY_LENGTH.get(item, item) + self.postgres_type[len(item) :]

    def sent(self, value: str) -> str:
        return transport(value, self.postgres_type, self.type, self.declared.name, keeps_times=True).sql


@dataclass(frozen=True)
class Columns:
    logged: dict[str, LogColumn]
    loaded: Sequence[LogColumn]
    warnings: Sequence[str]


def plan_columns(
    source: Source, connections: Connections, table: SourceTable, numbers: list[int] | None, selected: Sequence[str]
) -> Columns:
    """`numbers` are the column numbers in the publication's column list, if it has one."""
    published = [each for each in table.attributes if numbers is None or each.number in numbers]
    generated = [each.name for each in published if each.is_generated]
    listed = ", ".join(quoted_name(each.name) for each in published if not each.is_generated)
    found = describe(AdbcCatalog(connections), f"(SELECT {listed} FROM {table.name}) AS q")
    native = Schema.of(Column(name, column.type) for name, column in found.items())
    declared = declared_schema(source) or native
    named = {name.lower() for name in (*selected, *declared.names)}
    if name := next((name for name in generated if name.lower() in named), None):
        raise UsageError(f"the log lacks the generated column {name}; leave it out, and compute it in transform.derive")
    for name in (name for name in declared.names if name not in native):
        raise UsageError(f"source.read.schema: the source has no column '{name}'.{suggestion(name, found)}")

    own_casts = {name for (name,) in connections.rows(_OWN_CASTS)}
    logged = {}
    for name, column in found.items():
        given = declared[name] if name in declared else native[name]
        has_own_cast = column.postgres_type.removesuffix("[]") in own_casts
        logged[name] = LogColumn(name, column.postgres_type, type_to_read(given, column.type), given, has_own_cast)
    selected = [name for name in selected if name not in changes.COLUMNS]
    chosen = selected if selected and all(name in declared for name in selected) else declared.names
    loaded = [logged[name] for name in dict.fromkeys(native[name].name for name in chosen)]
    if name := next((each.name for each in loaded if each.name.lower().startswith(changes.CHANGE)), None):
        raise UsageError(f"the source's column {name} has a name that the log's own columns take; leave it out")
    left_out = (
        f"the log lacks generated columns, so {', '.join(generated)} is not loaded; list the others in "
        "select_columns, and compute it in transform.derive"
    )
    return Columns(logged, loaded, [left_out] if generated and not (selected or source.read.ddl) else [])
