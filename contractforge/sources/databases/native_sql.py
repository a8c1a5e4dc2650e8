"""SQL in a database's own dialect. It is passed on as written, with each placeholder made a literal."""

from __future__ import annotations

import re
import uuid

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

from contractforge.contracts.placeholders import PLACEHOLDER, Resolve
from contractforge.contracts.sources import Source
from contractforge.errors import SqlError, UsageError
from contractforge.sql.query_columns import named_outputs

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "sqlserver": "tsql", "mssql": "tsql"}
_DIALECTS |= {name: name for name in ("postgres", "mysql", "oracle", "redshift", "sqlite")}
_NAME = r"""(?:[\w$#-]+|"(?:[^"]|"")+"|`[^`"]+`|\[[^\]"]+\])"""


def is_postgres(source: Source) -> bool:
    return source.kind == "postgres" or (source.kind == "jdbc" and source.address.startswith("jdbc:postgresql:"))


def scheme_of(source: Source) -> str:
    """The database product in the URL, without `jdbc:` or a SQLAlchemy driver. Without a URL, the source's kind."""
    found = re.match(r"(?:jdbc:)?(\w+)[+:]", source.address)
    return found[1] if found else source.kind


def dialect_of(source: Source) -> str:
    """As sqlglot names it. Empty for standard SQL."""
    return _DIALECTS.get(source.kind) or _DIALECTS.get(scheme_of(source), "")


def text_literal(text: str, dialect: str) -> str:
    if dialect in ("sqlite", "tsql", "oracle") and "\0" not in text:  # a backslash is an ordinary character
        return "'" + text.replace("'", "''") + "'"
    if dialect == "mysql" and ("\\" in text or not text):  # sql_mode may turn off escapes, and make '' a null
        return f"_utf8mb4 X'{text.encode().hex()}'"
    # What a backslash means depends on a server's settings, except in PostgreSQL's E'...'.
    if "\0" in text or ("\\" in text and dialect != "postgres"):
        raise UsageError("a value that goes into the database's SQL can't hold a backslash or a NUL character")
    quoted = "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
    return f"E{quoted}" if "\\" in text else quoted


def quoted_name(name: str, dialect: str = "postgres") -> str:
    return exp.Identifier(this=name, quoted=True).sql(dialect)


def name_parts(table: str) -> list[tuple[str, bool]]:
    """Each part of a table's name, and whether it was written in quotes."""
    if "\0" in table or not re.fullmatch(rf"{_NAME}(\.{_NAME}){{0,3}}", table.strip()):
        raise UsageError("source.table: expected a name such as public.orders; put an unusual part in double quotes")
    parts = re.findall(_NAME, table)
    return [(part[1:-1].replace('""', '"'), True) if part[0] in '"`[' else (part, False) for part in parts]


def native_query(source: Source, resolve: Resolve) -> str | None:
    """The source's query, if any. Spark's `dbtable` may also hold a query, in brackets and with an alias."""
    table = str(source.table or source.option("dbtable") or "").strip()
    text = source.query or source.option("query") or (f"SELECT * FROM {table}" if table.startswith("(") else None)
    return None if text is None else _with_literals(str(text), dialect_of(source), resolve)


def _with_literals(text: str, dialect: str, resolve: Resolve) -> str:
    values: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        values[token := f"p{uuid.uuid4().hex}"] = resolve(match[1], match[2])
        return token

    if "\0" in text:
        raise SqlError("it holds a NUL character")
    text = PLACEHOLDER.sub(stand_in, text)
    try:
        tokens = sqlglot.tokenize(text, dialect)
    except SqlglotError:
        raise SqlError("a quote or a comment is not closed") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise SqlError("expected one query")
    text, stand_ins = text[: tokens[-1].end + 1], re.compile("|".join(values) or "(?!)")
    for token in (token for token in reversed(tokens) if stand_ins.search(token.text)):
        if token.token_type is not TokenType.STRING and not (
            token.token_type is TokenType.VAR and token.text in values
        ):
            raise SqlError("a placeholder stands for a value: write it bare, or inside plain single quotes")
        literal = text_literal(stand_ins.sub(lambda match: values[match[0]], token.text), dialect)
        text = f"{text[: token.start]} {literal} {text[token.end + 1 :]}"
    return text


def output_names(query: str | None, source: Source) -> list[str] | None:
    """The output columns that a query's text names. Only for PostgreSQL: other drivers choose their own names."""
    if not (query and is_postgres(source) and query.lstrip().lower().startswith(("select", "with"))):
        return None
    try:
        tree = sqlglot.parse_one(query, dialect="postgres")
    except (SqlglotError, RecursionError):
        return None
    names = named_outputs(tree) if isinstance(tree, exp.Query) else None
    # PostgreSQL cuts a name at 63 bytes.
    return names if names and all(0 < len(name.encode()) < 64 for name in names) else None
