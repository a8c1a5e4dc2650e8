"""Spark SQL text to expression trees and back, keeping each function as the user wrote it."""

from __future__ import annotations

from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.spark import Spark
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.parsers.spark import SparkParser

from contractforge.errors import SqlError

_OWN_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "TRIM", "SUBSTRING", "POSITION", "OVERLAY")


class _Parser(SparkParser):
    # sqlglot maps functions onto its own cross-dialect nodes, and changes the meaning of some on the way back.
    # Left as `exp.Anonymous`, a call reaches Spark untouched and the embedded engine under its Spark name.
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: parser for name, parser in SparkParser.FUNCTION_PARSERS.items() if name in _OWN_SYNTAX
    }


class VerbatimSpark(Spark):
    Parser = _Parser


def parse_statement(text: str) -> exp.Expr:
    try:
        found = [tree for tree in VerbatimSpark().parse(text) if tree and not isinstance(tree, exp.Semicolon)]
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        where = f" near '{first['highlight']}' (line {first['line']})" if first.get("highlight") else ""
        raise SqlError(f"not valid Spark SQL{where}") from None
    except (SqlglotError, RecursionError):
        raise SqlError("not valid Spark SQL; check its quotes and brackets") from None
    if len(found) != 1:
        raise SqlError(f"expected one piece of SQL, found {len(found)}")
    return found[0]


def parse_expression(text: str) -> exp.Expr:
    tree = parse_statement(text)
    if not isinstance(tree, exp.Condition | exp.Interval) or tree.find(exp.Query):
        raise SqlError("expected one SQL expression over the row's columns, without an alias or a subquery")
    return tree


def parse_query(text: str) -> exp.Query:
    tree = parse_statement(text)
    if isinstance(tree, exp.Values):
        tree = exp.select("*").from_(tree)
    if not isinstance(tree, exp.Query) or tree.find(exp.DML, exp.DDL, exp.Into, exp.Command):
        raise SqlError("expected one read-only query (SELECT, WITH or VALUES)")
    return tree


def spark_sql(tree: exp.Expr) -> str:
    try:
        return tree.sql(dialect=VerbatimSpark, unsupported_level=ErrorLevel.RAISE, comments=False)
    except SqlglotError as error:
        raise SqlError(f"not valid Spark SQL: {error}") from None
