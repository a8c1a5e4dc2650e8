"""Tables as Airflow Assets."""

from __future__ import annotations

from urllib.parse import quote

from airflow.sdk import Asset

from contractforge.contracts.names import TableName


def table_asset(table: str | TableName) -> Asset:
    """The Asset of a three-part name. It doesn't depend on the connection, so it survives a change of engine."""
    name = TableName.parse(table) if isinstance(table, str) else table
    return Asset(name=str(name), uri=f"contractforge://{quote('/'.join(name.parts))}", group="contractforge")
