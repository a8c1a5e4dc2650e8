"""The columns of a query in a database's own SQL, as far as its text names them."""

from __future__ import annotations

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from contractforge.contracts.sources import Source
from contractforge.sql.query_columns import named_outputs


def output_names(query: str | None, source: Source) -> list[str] | None:
    """For PostgreSQL alone: what a JDBC driver calls a column is the driver's choice."""
    if not (query and source.is_postgres and query.lstrip().lower().startswith(("select", "with"))):
        return None
    try:
        tree = sqlglot.parse_one(query, dialect="postgres")
    except (SqlglotError, RecursionError):
        return None
    names = named_outputs(tree) if isinstance(tree, exp.Query) else None
    # PostgreSQL cuts a name at 63 bytes.
    return names if names and all(0 < len(name.encode()) < 64 for name in names) else None
