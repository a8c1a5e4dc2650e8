"""The tables that the cases read, as Spark SQL, and the means to compare the two engines' answers."""

# ruff: noqa: E501

import math
from datetime import UTC

import duckdb

from contractforge.spark_sql import SESSION_SETUP, duckdb_type, quote_name, translate
from contractforge.sql.dialect import parse_query
from contractforge.sql.types import Kind, type_from_json

_COLUMNS = {
    "id int": "1 | 2 | 3 | 4 | 5 | 6 | 7 | 8",
    "g string": "'a' | 'a' | 'b' | null | 'b' | 'a' | null | 'c'",
    "i int": "7 | -7 | 0 | null | 25 | 1 | -15 | 1000",
    "n int": "2 | -3 | 1 | null | 5 | 3 | -1 | 40",
    "y tinyint": "1 | -128 | 0 | null | 127 | 5 | -5 | 50",
    "big bigint": "1706743800 | -1 | 0 | null | 9223372036854775807 | -9223372036854775808 | 2147483648 | 255",
    "x double": "1.25e7 | -2.5 | 0 | null | 'NaN' | 'Infinity' | 1.005 | 1.234e-4",
    "r double": "0.5 | -2.5 | 0.1 | null | 1234.5678 | 1e-9 | 2.675 | -1e15",
    "f float": "1.1 | -2.5 | 0 | null | 'NaN' | '-Infinity' | 1e10 | 0.001",
    "p decimal(9,2)": "12.75 | -12.75 | 0 | null | 9999999.99 | 0.05 | -0.25 | 2.50",
    "w decimal(38,10)": "1.5 | -0.0000000005 | 3 | null | 12345678901234567.0123456789 | 7 | -2.25 | 100",
    "b boolean": "true | false | true | null | false | true | null | false",
    "s string": r"'José da silva' | '' | '  x y ' | null | 'AB-12' | 'straße İx ΟΔΟΣ ǆ 😀é' | 'a,b,,c\n' | 'a_%\\\0\u001f\"'",
    "u string": "'a' | '' | ' ' | 'z' | '-' | null | ',' | 'ab'",
    "d date": "'2024-01-31' | '2024-02-29' | '1969-12-31' | null | '2023-12-31' | '2021-01-03' | '1900-03-01' | '2024-11-03'",
    "ts timestamp": "'2024-01-31 23:30:00' | '2024-03-10 02:30:00.123456' | '1969-12-31 23:59:59.5' | null"
    " | '2024-11-03 01:30:00' | '2020-02-29 12:00:00.001' | '2000-01-01' | '2024-06-30 00:00:01'",
    "ntz timestamp_ntz": "'2024-02-29 23:29:59' | '2023-03-10 02:30:00' | '1970-01-01' | null"
    " | '2024-11-03 01:30:00' | '2021-02-28 12:00:00.25' | '1999-12-01 00:00:01' | '2024-03-31 10:00:00'",
    "bin binary": "X'4142' | X'' | X'00' | null | X'C3A9' | X'7A' | X'61' | X'20'",
    "a array<int>": "array(3,1,2) | array() | array(null,1,null,1) | null | array(7) | array(1,null) | array(1,2) | array(0,0)",
    "sa array<string>": "array('b','a') | array() | array(null,'') | null | array('é') | array('a',null,'a') | array('x') | array('','')",
    "m map<string,int>": "map('b',1,'a',2) | map() | map('a',null) | null | map('z',0) | map('A',1) | map('a',5) | map('',1)",
    "st struct<k:int,v:string>": "(1,'a') | (null,null) | (1,null) | null | (2,'') | (null,'b') | (1,'a') | (0,'z')",
    "ast array<struct<k:int,v:string>>": "array((2,'a'),(1,'b'),(1,null)) | array() | array(null,(null,'x'),(0,'y'))"
    " | null | array((1,'a')) | array((1,'a')) | array((1,'b')) | array((null,null))",
}

_TEXTS = r"""
1 | -1 | +5 | 007 | \t12\n | 1.5 | -.5 | 1. | . | 1e3 | 1E-2 | 123456e-4 | 5e-3 | 1e | 1e400 | 1_000 | 0x1F | 1,000 | 1d | 1.5f
128 | 2147483648 | 9223372036854775808 | 99.995 | 0.004999 | NaN | nan | -inf | +Infinity | infinit | é | - | 1 2 | abc
true | T | Yes | n | FALSE | 0 | on | 2024 | 2024-2 | 2024-02-29 | 2023-02-29 | 2024-1-5 | 2024-13-01 | 24-01-01 | 2024/01/01
2024-01-31T | 2024-01-31 x | 2024-01-31x | 20240131 | 0001-01-01 | 0000-01-01 | -0044-03-15 | +12345-01-01 | 2024-01- | epoch
2024-01-31 23:30:00 | 2024-01-31T23:30:00Z | 2024-01-31 23:30:00.1234567 | 2024-01-31 23:30:00-03:00 | 2024-01-31 1:2:3
2024-01-31 23 | 2024-01-31 23:30 | 2024-01-31 23:30Z | 2024-01-31 24:00:00 | 2024-01-31 23:59:60 | 2024-01-31 23:30:00.
2024-01-31 23:30:00 +0530 | 2024-01-31 23:30:00+5 | 2024-01-31 23:30:00 UTC | 2024-01-31 23:30:00GMT+1 | 2024-01-31 23:30:00+19:00
2024-01-31 10:30:00 PM | 2024-01-31  23:30:00 | 2024-01-31t23:30:00 | 2024-01-31 23:30:00.5+1:30 | 2024-02-30 00:00:00
31/01/2024 | 1/2/2024 | 30/02/2024 | 31/01/2024 12:05 am | 31/01/2024 01:05 PM | 31 jan 24 | March 5, 2024 | 20240131233000
2024-01-31T23:30:00.12+01:00 | 2024-01-31T23:30:00.123Z | 2024-01-31T23:30:00+0100
"""

_DOCUMENTS = r"""
{"a":{"b":"deep"},"list":[1,2]}
{"a": 1, "list": [1, null, 3], "n": 1.50, "s": "é\\n\\"q\\u001f", "t": true}
{"a": {"b": 1e7, "c": [1.10, -0, "1.10"]}, "n": 12345678901234567.891, "s": 5, "t": "true"}
{"a": null, "list": [null], "n": "1,234.5", "s": {"x": 1}, "t": 1}
{"list": [1, "x"], "n": "NaN", "a": {"b": null}, "A": 1, "m": {"k": 1, "l": null}}
{"list": [3000000000], "n": 200, "m": {"k": "x"}, "a.b": 1, "0": 2}
{"d": "2024-02-29", "ts": "2024-01-31T23:30:00.123456+01:00", "bin": "QUI=", "n": -1e-2}
{"d": "2024-02-30", "ts": 1706743800, "n": "", "s": "", "list": {}}
{"d": "", "ts": "2024-01-31 23:30:00", "n": true, "list": []}
{"n": 1234567890123.45, "s": 10000000.0, "a": {"b": [0.0000001, -1.50, 7, "1.50"]}, "ts": 1.0, "list": [0.10]}
{"n": 12345678901234567.891, "s": 0.30000000000000004, "a": {"b": 18446744073709551616}}
{"n": -0, "s": -0, "a": [-0.0], "ts": -5}
{"s": "x"} trailing
{\'s\': \'a"b\\\'c\', "a": {\'b\': "it\'s"}, \'n\': 1}
{"s": "x", "list": [1, 2], "a": {"b": "cut
{"s": "x", "n": 1,}
{"s": "x", "n": 01}
{"s": "info, ]", "n": NaN}
{"s": "x", "n":
[{"s": "x"}, {"s": 1}, null]
[1, 2]
[]
{}
"text"
12
null
not json
"""


def _rows(name, values):
    cells = ["null", "''", "' '", *(f"'{value}'" for value in values)]
    return f"SELECT * FROM VALUES {', '.join(f'({n}, {cell})' for n, cell in enumerate(cells))} AS v(id, {name})"


def _main_table():
    names, types = zip(*(column.split(" ", 1) for column in _COLUMNS), strict=True)
    rows = zip(*(values.split(" | ") for values in _COLUMNS.values()), strict=True)
    casts = (", ".join(f"CAST({cell} AS {kind})" for cell, kind in zip(row, types, strict=True)) for row in rows)
    return f"SELECT * FROM VALUES {', '.join(f'({row})' for row in casts)} AS v({', '.join(names)})"


TABLES = {
    "t": _main_table(),
    "texts": _rows("s", [value for line in _TEXTS.strip().splitlines() for value in line.split(" | ")]),
    "documents": _rows("s", _DOCUMENTS.strip().splitlines()),
    "other": "SELECT * FROM VALUES ('a', 1L, 'one'), ('a', 2L, 'two'), ('x', 7L, null), (null, null, 'none') AS v(g, i, `a.b\"c`)",
}


def lines(text):
    return text.strip().splitlines()


def _plain(value, sql_type):
    """A value from either engine, in a form where equal means the same."""
    if value is None:
        return None
    kind, items = sql_type.kind, sql_type.items
    if kind is Kind.ARRAY:
        return [_plain(item, items[0]) for item in value]
    if kind is Kind.MAP:
        pairs = value.items() if isinstance(value, dict) else value
        return sorted(((_plain(key, items[0]), _plain(item, items[1])) for key, item in pairs), key=repr)
    if kind is Kind.STRUCT:
        return [_plain(*pair) for pair in zip(value.values() if isinstance(value, dict) else value, items, strict=True)]
    if kind in (Kind.FLOAT, Kind.DOUBLE):
        # The last bits depend on the maths library and on the order of a sum. Casts to string check the rest exactly.
        return "NaN" if math.isnan(value) else float(f"{value:.14g}")
    if kind is Kind.TIMESTAMP:
        return value.astimezone(UTC)
    if kind is Kind.DECIMAL:
        return f"{value or 0:.{sql_type.scale}f}"
    return bytes(value) if kind is Kind.BINARY else value


def _answer(columns, rows):
    plain = [[_plain(value, column.type) for value, column in zip(row, columns, strict=True)] for row in rows]
    return {"names": [column.name for column in columns], "types": [str(c.type) for c in columns], "rows": plain}


def spark_answer(spark, sql):
    frame = spark.sql(sql)
    return _answer(type_from_json(frame.schema.jsonValue()).fields, frame.collect())


class Embedded:
    """DuckDB behind the translator, holding `tables`."""

    def __init__(self, tables=TABLES):
        self.connection = duckdb.connect()
        for statement in SESSION_SETUP:
            self.connection.execute(statement)
        self.relations = {}
        for name, sql in tables.items():
            translation = translate(parse_query(sql), {})
            self.connection.execute(f"CREATE TABLE {quote_name(name)} AS {translation.sql}")
            self.relations[name] = translation.schema

    def answer(self, query):
        translation = translate(parse_query(query) if isinstance(query, str) else query, self.relations)
        result = self.connection.sql(translation.sql)
        promised = ", ".join(f"CAST(NULL AS {duckdb_type(column.type)})" for column in translation.schema)
        assert list(map(str, result.types)) == list(map(str, self.connection.sql(f"SELECT {promised}").types))
        columns = [column.to_pylist() for column in result.to_arrow_table().columns]
        return _answer(translation.schema.columns, zip(*columns, strict=True))

    def rows(self, query):
        return self.answer(query)["rows"]
