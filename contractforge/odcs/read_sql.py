"""The query of a `sql` rule, as Spark SQL over the imported tables."""

from __future__ import annotations

import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from contractforge.odcs.notes import UnenforceableError
from contractforge.odcs.rule_set import STAND_IN, THIS_TABLE, RuleSet, quoted
from contractforge.odcs.tables import Table, find_table
from contractforge.sql import build
from contractforge.sql.dialect import parse_query, spark_sql
from contractforge.sql.tables import table_references

_PROPERTY = "contractforge_property"
_PLACEHOLDER = re.compile(r"""(["`]?)\$?\{\s*(object|table|model|property|column|field)\s*\}\1""")
_DIALECTS = {"postgresql": "postgres", "cloudsql": "postgres", "sqlserver": "tsql", "synapse": "tsql"} | {
    name: name
    for name in (
        "postgres",
        "mysql",
        "oracle",
        "snowflake",
        "bigquery",
        "redshift",
        "trino",
        "presto",
        "athena",
        "duckdb",
    )
}


def _dialect(table: Table, text: str) -> str | None:
    """The sqlglot dialect of a rule's query, which follows the contract's server. None means Spark SQL."""
    named = {_DIALECTS.get(server.type or "") for server in table.contract.servers or ()}
    if len(named) == 1 and None not in named:
        return named.pop()
    # Spark would read "amount" as a text, and the rule would pass whatever the column holds.
    names = re.findall(r'"([^"]+)"', text)
    return "postgres" if any(table.find(name) or table.is_called(name) for name in names) else None


def spark_query(rules: RuleSet, text: str, value_sql: str | None) -> str:
    """Raises UnenforceableError or SqlError."""

    def stand_in(found: re.Match[str]) -> str:
        is_table = found[2] in ("object", "table", "model")
        if not is_table and value_sql is None:
            raise UnenforceableError(f"{found[0]} names no column in a table's rule")
        return STAND_IN if is_table else _PROPERTY

    text = _PLACEHOLDER.sub(stand_in, text)
    if variable := re.search(r"\$\{[^}]*\}", text):
        raise UnenforceableError(f"{variable[0]} has no value")
    if dialect := _dialect(rules.table, text):
        try:
            text = ";".join(sqlglot.transpile(text, dialect, "spark", unsupported_level=ErrorLevel.RAISE))
        except (SqlglotError, RecursionError):
            raise UnenforceableError(f"its SQL can't be translated from {dialect}'s to Spark's") from None
    query = parse_query(text)
    _rename_columns(query, _bind_tables(rules, query))
    sql = spark_sql(query).replace(_PROPERTY, value_sql or "")
    return re.sub(rf"\b{STAND_IN}\b", THIS_TABLE, sql.replace(f"{STAND_IN}.", f"{quoted(rules.table.target.table)}."))


def _bind_tables(rules: RuleSet, query: exp.Query) -> list[Table]:
    read, qualifiers = [], {column.table.lower() for column in query.find_all(exp.Column)}
    for node, parts in table_references(query):
        table = rules.table if parts[-1] == STAND_IN else find_table(parts[-1], rules.table, rules.tables)
        if table is None:
            raise UnenforceableError(f"it reads {'.'.join(parts)}, which is not among the imported tables")
        if not node.alias and parts[-1].lower() in qualifiers:
            alias = table.target.table if parts[-1] == STAND_IN else parts[-1]
            node.set("alias", exp.TableAlias(this=build.identifier(alias)))
        names = [None, None, exp.to_identifier(STAND_IN)] if table is rules.table else None
        for key, name in zip(
            ("catalog", "db", "this"), names or map(build.identifier, table.target.parts), strict=True
        ):
            node.set(key, name)
        read.append(table)
    return read


def _rename_columns(query: exp.Query, read: list[Table]) -> None:
    aliases = {each.alias.lower() for each in query.find_all(exp.Alias)}
    for column in query.find_all(exp.Column):
        if column.name.lower() not in aliases and not any(column.name in table.schema for table in read):
            field = next(filter(None, (table.find(column.name) for table in read)), None)
            if field:
                column.set("this", build.identifier(field.name))
