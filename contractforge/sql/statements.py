"""Statements that sqlglot can't build, as Spark and Databricks SQL. Names and texts in them are quoted here."""

from __future__ import annotations

from typing import Protocol


class Named(Protocol):
    @property
    def quoted(self) -> str: ...


def name(text: str) -> str:
    return "`" + text.replace("`", "``") + "`"


def text(value: str) -> str:
    # Never `''`: some of Spark's parsers read that as a quote, and others as two strings joined.
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _alter(table: Named, column: str | None = None) -> str:
    return f"ALTER TABLE {table.quoted}" + (f" ALTER COLUMN {name(column)}" if column else "")


def comment(table: Named, column: str | None, value: str) -> str:
    return (
        f"{_alter(table, column)} COMMENT {text(value)}"
        if column
        else f"COMMENT ON TABLE {table.quoted} IS {text(value)}"
    )


def tag(table: Named, column: str | None, key: str, value: str | None) -> str:
    change = f"UNSET TAGS ({text(key)})" if value is None else f"SET TAGS ({text(key)} = {text(value)})"
    return f"{_alter(table, column)} {change}"


def grant(table: Named, principal: str, privilege: str) -> str:
    return f"GRANT {privilege} ON TABLE {table.quoted} TO {name(principal)}"


def revoke(table: Named, principal: str, privilege: str) -> str:
    return f"REVOKE {privilege} ON TABLE {table.quoted} FROM {name(principal)}"


def protect(table: Named, column: str | None, function: Named, arguments: tuple[str, ...]) -> str:
    """Set the mask of `column` or, without one, the row filter."""
    listed = ", ".join(map(name, arguments))
    if column is None:
        return f"{_alter(table)} SET ROW FILTER {function.quoted} ON ({listed})"
    return f"{_alter(table, column)} SET MASK {function.quoted}" + (f" USING COLUMNS ({listed})" if listed else "")


def unprotect(table: Named, column: str | None) -> str:
    return f"{_alter(table, column)} DROP {'MASK' if column else 'ROW FILTER'}"
