"""A value is the same from the snapshot, from the log, and from `type: postgres`."""

from datetime import date

import pyarrow as pa
import pytest

from contractforge.errors import DataError
from tests.servers.postgres import Database
from tests.sources.followed_table import Followed

TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'so "so"'); CREATE TYPE pair AS (a int, b text);
    CREATE DOMAIN price AS numeric(7, 2); CREATE DOMAIN code AS char(4);
"""
VALUES = {
    "boolean": ["t", "f"],
    "smallint": ["-32768", "0"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "real": ["0.1", "NaN", "-Infinity", "1e-45", "-0"],
    "double precision": ["0.30000000000000004", "Infinity", "5e-324", "1.7976931348623157e308"],
    "numeric": ["-0.000000000000000001", "99999999999999999999.999999999999999999"],
    "numeric(38, 0)": ["9" * 38, "0"],
    "numeric(5, 5)": ["0.00001", "-0.5"],
    "numeric(3, -2)": ["12300"],
    "numeric(50, 30)": ["1.5"],
    "price": ["12345.67"],
    "money": ["-1234.56"],
    "text": ["", " é\n\\ '\" 🙂 ", "NULL"],
    "varchar(5)": ["ab "],
    "char(5)": ["ab", " a\t"],
    "code": ["x"],
    '"char"': ["x"],
    "name": ["pg"],
    "bytea": ["\\x", "\\x00ff5c"],
    "date": ["0001-01-01", "9999-12-31", "1582-10-10"],
    "timestamp": ["1969-12-31 23:59:59.999999", "2024-02-29 00:00"],
    "timestamptz": ["2024-03-31 01:30:00.5+00", "2000-01-01 00:00-08"],
    "timestamptz(3)": ["1800-01-01 00:00+00"],
    "time": ["24:00"],
    "timetz": ["01:02:03+05:45"],
    "interval": ["1 year -2 days 00:00:00.5"],
    "uuid": ["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"],
    "json": ['{"a":  1, "a": 2}'],
    "jsonb": ['{"b": 1.50, "a": null}'],
    "xml": ["<a>b</a>"],
    "inet": ["10.0.0.1", "::1/64"],
    "cidr": ["10.0.0.0/8"],
    "bit(3)": ["101"],
    "oid": ["4294967295"],
    "point": ["(0.1,2)"],
    "tstzrange": ["[2024-01-01 00:00+00,)"],
    "mood": ['so "so"'],
    "pair": ['(1,"a b")', "(,)"],
    "int[]": ["{}", "{1,NULL}", "[0:1]={1,2}"],
    "text[]": ['{"a,b","",NULL,"NULL","\\\\ \\""}'],
    "char(3)[]": ["{a,bc}"],
    "bit(2)[]": ["{10,01}"],
    "boolean[]": ["{t,f}"],
    "numeric(6, 2)[]": ["{1.5,NULL}"],
    "bytea[]": ['{"\\\\x00"}'],
    "timestamptz[]": ['{"2024-01-01 00:00+00"}'],
    "date[]": ["{2024-01-02}"],
    "inet[]": ["{10.0.0.1}"],
    "box[]": ["{(1,1),(0,0);(2,2),(1,1)}"],
    "mood[]": ["{sad}"],
    "pair[]": ['{"(1,a)"}'],
    "price[]": ["{1.5}"],
}


def three_ways(followed, values, schema=None, as_arrow=False):
    """The rows as each of the three ways gives them."""
    names = [f"c{at}" for at in range(len(values))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, values, strict=True))
    rows = [
        ", ".join([str(at), *(f"$${each[at]}$$" if at < len(each) else "NULL" for each in values.values())])
        for at in range(6)
    ]
    read = {"read": {"schema": f"id int, {schema}"}} if schema else {}
    followed.source = read
    followed.start(f"{TYPES} CREATE TABLE t (id int PRIMARY KEY, {columns})")
    followed.after(f"INSERT INTO t VALUES ({'), ('.join(rows)})")
    followed.load(target_table="snapshot")
    followed.lab.load(followed.database.source(table="t", **read), target_table="plain")
    tables = ["main.s.t", "main.s.snapshot", "main.s.plain"]
    assert len({repr(followed.lab.types(table)) for table in tables}) == 1
    if as_arrow:
        return [pa.table(followed.lab.delta(table).scan()).sort_by("id") for table in tables]
    return [{name: repr(followed.lab.rows("id", name, table=table)) for name in names} for table in tables]


def test_every_type_is_read_alike(followed):
    version = followed.database.version
    values = {kind: each for kind, each in VALUES.items() if version >= 15 or kind != "numeric(3, -2)"}
    log, snapshot, plain = three_ways(followed, values)
    assert log == plain
    assert snapshot == plain


def test_a_declared_type_is_read_alike(followed):
    values = {
        "timestamptz": ["infinity", "2024-01-01 00:00+00", "0044-03-15 00:00+00 BC"],
        "numeric": ["NaN", "1e60", "1.50"],
        "boolean": ["t"],
        "int[]": ["{{1,2},{3,4}}"],
        "text": ["1.5", " 2 "],
        "smallint": ["7"],
        "real": ["0.1"],
    }
    schema = "c0 string, c1 string, c2 string, c3 string, c4 decimal(4, 1), c5 bigint, c6 double"
    log, snapshot, plain = three_ways(followed, values, schema)
    assert log == snapshot == plain


def test_a_year_that_python_lacks_is_read_alike(followed):
    values = {"date": ["0044-03-15 BC", "12345-01-01"], "timestamp": ["0044-03-15 10:00 BC", "12345-01-01 00:00"]}
    log, snapshot, plain = three_ways(followed, values, as_arrow=True)
    assert log == snapshot == plain


def test_the_servers_own_settings_cost_no_digit(followed):
    for setting in ("extra_float_digits = -3", "bytea_output = escape"):
        followed.run(f"ALTER DATABASE {followed.database.name} SET {setting}")
    log, snapshot, plain = three_ways(followed, {name: VALUES[name] for name in ("double precision", "bytea")})
    assert log == snapshot == plain


@pytest.mark.parametrize(
    ("kind", "value", "fault"),
    [
        ("date", "infinity", "holds infinity; give it the type string in read.schema. The value is in the log"),
        ("numeric", "1e30", r"a number that decimal\(38,18\) can't hold exactly"),
        ("int[]", "{{1},{2}}", "an array of several dimensions"),
    ],
)
def test_a_value_that_its_type_cannot_hold_stops_the_load(followed, kind, value, fault):
    followed.start(f"CREATE TABLE t (id int PRIMARY KEY, v {kind})")
    followed.run(f"INSERT INTO t VALUES (1, '{value}')")
    followed.refuses(fault)


def test_a_databases_encoding_and_way_of_writing_change_no_value(followed):
    name = f"{followed.database.name}_latin"
    followed.run(f"CREATE DATABASE {name} ENCODING LATIN1 TEMPLATE template0")
    for setting in ("quote_all_identifiers = on", "array_nulls = off", "client_encoding = UTF8"):
        followed.run(f"ALTER DATABASE {name} SET {setting}")
    latin = Followed(followed.lab, Database(followed.database.folder, followed.database.port, name))
    values = "'é', '2020-03-04', ARRAY['é', NULL]"
    latin.start(f'CREATE TABLE t (id int PRIMARY KEY, "ü" text, d date, a text[]); INSERT INTO t VALUES (1, {values})')
    latin.after(f"INSERT INTO t VALUES (2, {values})")
    latin.drop_slots()
    assert latin.current("ü", "d", "a") == [("é", date(2020, 3, 4), ["é", None])] * 2


def test_text_that_is_not_in_the_databases_encoding_is_not_worth_another_try(followed):
    name = f"{followed.database.name}_bytes"
    followed.run(f"CREATE DATABASE {name} ENCODING SQL_ASCII TEMPLATE template0")
    loose = Followed(followed.lab, Database(followed.database.folder, followed.database.port, name))
    loose.start()
    loose.run(r"INSERT INTO t VALUES (3, E'\xe9')")
    assert isinstance(loose.refuses("text that is not valid.*to go past it, give source.slot a new name"), DataError)
    loose.drop_slots()
