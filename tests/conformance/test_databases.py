import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from contractforge.errors import SourceRefusedError, TransientError
from tests.projects import Lab, outcomes
from tests.servers.cutting import cutting_proxy
from tests.servers.postgres import PASSWORD

KINDS = r"""
CREATE TYPE mood AS ENUM ('calm');
CREATE DOMAIN cents AS bigint;
CREATE SCHEMA "Sales";
CREATE TABLE "Sales"."Order Lines" (
  "Id" int, "Exact" numeric(38,10), free numeric, huge numeric(40,4), at timestamptz, wall timestamp, day date, u uuid,
  doc jsonb, tags text[], prices numeric(6,2)[], times timestamptz[], raw bytea, f real, d float8, m mood, c cents,
  t time, yes bool, "a""b" text
);
INSERT INTO "Sales"."Order Lines" VALUES (
  1, 1234567890123456789012345678.0123456789, -0.000000000000000001, 1e35, '2024-03-31 02:30:00.123456-03',
  '1969-12-31 23:59:59.999999', '1500-03-01', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11',
  '{"n": 12345678901234567890.10, "é": [null]}', ARRAY['a,b', NULL, ''], '{1.50,NULL}', '{"2024-01-01 00:00Z"}',
  '\x00ff', 0.5, 0.1, 'calm', 9007199254740993, '10:00:00.5', true, E'ü\n'
);
INSERT INTO "Sales"."Order Lines" ("Id", tags) VALUES (2, '{}');
"""


def test_postgres_values_and_mixed_case_names_arrive_exact(lab, database):
    database.run(KINDS)
    lab.load(database.source(table='sales."Order Lines"'))
    first, second = lab.rows()
    assert first == {
        "Id": 1,
        "Exact": Decimal("1234567890123456789012345678.0123456789"),
        "free": Decimal("-1e-18"),
        "huge": Decimal("1e35"),
        "at": datetime(2024, 3, 31, 5, 30, 0, 123456, tzinfo=UTC),
        "wall": datetime.fromisoformat("1969-12-31 23:59:59.999999"),
        "day": date(1500, 3, 1),
        "u": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "doc": '{"n": 12345678901234567890.10, "é": [null]}',
        "tags": ["a,b", None, ""],
        "prices": [Decimal("1.50"), None],
        "times": [datetime(2024, 1, 1, tzinfo=UTC)],
        "raw": b"\x00\xff",
        "f": 0.5,
        "d": 0.1,
        "m": "calm",
        "c": 2**53 + 1,
        "t": "10:00:00.5",
        "yes": True,
        'a"b': "ü\n",
    }
    assert {name: value for name, value in second.items() if value is not None} == {"Id": 2, "tags": []}


def test_postgres_arrays_keep_composite_items_whole_and_may_start_at_any_index(lab, database):
    database.run("""
        CREATE TYPE pair AS (a int, b text);
        CREATE TABLE t (pairs pair[], ints int[], words varchar(3)[]);
        INSERT INTO t VALUES
          ('{"(1,z)",NULL,"(2,a)"}', '{3,1,2}', '{b,a}'), ('[0:1]={"(3,z)","(4,a)"}', '[0:1]={2,1}', '[5:6]={b,NULL}')
    """)
    lab.load(database.source(table="t"))
    assert lab.rows("pairs", "ints", "words") == [
        (["(1,z)", None, "(2,a)"], [3, 1, 2], ["b", "a"]),
        (["(3,z)", "(4,a)"], [2, 1], ["b", None]),
    ]


def test_random_postgres_numbers_and_times_arrive_exact_with_or_without_rounding(lab, database):
    chance, rows, values = random.Random(17), [], []
    for _ in range(300):
        whole, places = (str(chance.randrange(10 ** chance.randint(0, most))) for most in (20, 18))
        number = f"{chance.choice('+-')}{whole}.{places}"
        short = f"{chance.randint(-9999, 9999)}e-{chance.randint(0, 3)}"
        at = datetime(1, 1, 2, tzinfo=UTC) + timedelta(microseconds=chance.randrange(3_650_000 * 86_400 * 10**6))
        rows.append((Decimal(number), Decimal(number), Decimal(short), at, at.replace(tzinfo=None), at.date(), [at]))
        values.append(f"({number}, {number}{'0' * 20}, {short}, '{at}', '{at}', '{at}', '{{{at}}}')")
    columns = "n numeric, padded numeric, short numeric(7,3), at timestamptz, wall timestamp, d date, ats timestamptz[]"
    database.run(f"CREATE TABLE t ({columns}); INSERT INTO t VALUES {', '.join(values)}")
    lab.load(database.source(table="t"))
    assert sorted(lab.rows("n", "padded", "short", "at", "wall", "d", "ats")) == sorted(rows)


def test_the_embedded_engine_signs_in_once_for_each_query_that_runs_at_a_time(embedded, database, monkeypatch):
    from adbc_driver_postgresql import dbapi

    connect, opened = dbapi.connect, []
    monkeypatch.setattr(dbapi, "connect", lambda *given, **keys: opened.append(1) or connect(*given, **keys))
    database.run("CREATE TABLE t AS SELECT n AS id, n::numeric AS v FROM generate_series(1, 40) n")
    embedded.load(database.source(table="t"))
    assert len(opened) == 1
    read = {"partition_column": "id", "lower_bound": 0, "upper_bound": 40, "num_partitions": 20}
    assert embedded.load(database.source(table="t", read=read)).rows_inserted == 40
    assert len(opened) <= 1 + 5


def test_quote_all_identifiers_is_turned_off_beside_the_urls_own_options(embedded, database):
    database.run(f"ALTER DATABASE {database.name} SET quote_all_identifiers = on")
    query = "SELECT 1 AS id, current_setting('work_mem') AS memory, DATE '2024-01-31' AS day"
    source = database.source(url=f"{database.url}?options=-c%20work_mem=5MB", query=query)
    embedded.load(source)
    assert embedded.rows("id", "memory", "day") == [(1, "5MB", date(2024, 1, 31))]


def test_a_postgres_value_that_delta_cannot_hold_is_refused_and_can_be_read_as_text(lab, database):
    for value, cause in [
        ("1e-19::numeric", r"a number that decimal\(38,18\) can't hold exactly"),
        ("'NaN'::numeric(5,2)", r"a number that decimal\(5,2\)"),
        ("1e20::numeric", r"a number that decimal\(38,18\)"),
        ("'infinity'::date", "infinity"),
        ("'{-infinity}'::timestamptz[]", "infinity"),
        ("'{{1},{2}}'::int[]", "an array of several dimensions"),
    ]:
        database.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {value} AS v")
        lab.refuses(database.source(table="t"), f"the column 'v' holds {cause}")
    lab.refuses(database.source(query="SELECT '294270-01-01'::timestamp AS v"), "out of range")
    lab.load(database.source(table="t", read={"schema": "v string"}))
    assert lab.rows("v") == [("{{1},{2}}",)]


def test_partition_bounds_split_the_work_and_never_filter(lab, database):
    database.run("CREATE TABLE t AS SELECT nullif(n, 0) AS id FROM generate_series(-5, 50) n")
    read = {"partition_column": "ID", "lower_bound": 10, "upper_bound": 40, "num_partitions": 3, "fetchsize": 7}
    assert lab.load(database.source(table="t", read=read)).rows_inserted == len(set(lab.rows("id"))) == 56
    assert "q.\"id\" >= '20' AND q.\"id\" < '30'" in database.log


def test_the_watermark_is_pushed_down_into_postgres(lab, database):
    database.run(
        "CREATE TABLE t AS SELECT n, '2024-01-01Z'::timestamptz + n * interval '1 h' AS at FROM generate_series(1, 9) n"
    )
    source = database.source(table="t", incremental={"watermark_column": "at", "initial_value": "2024-01-01 05:00"})
    assert outcomes(lab.load(source)) == {"inserted": 5}
    database.run("INSERT INTO t VALUES (10, '2024-01-01 09:00Z'), (11, '2024-01-01 10:00Z')")
    assert outcomes(lab.load(source)) == {"already_loaded": 1, "inserted": 2}


def test_a_postgres_query_takes_parameters_as_text_and_cannot_write(lab, database):
    database.run("CREATE TABLE t (v text); CREATE SEQUENCE s")
    hostile = "x\\'); DROP TABLE t; --"
    lab.load(database.source(query="SELECT {{ parameter:v }}::text AS v; -- the end"), parameters={"v": hostile})
    assert lab.rows("v") == [(hostile,)]
    lab.refuses(database.source(query="SELECT nextval('s')::text AS v"), "read-only transaction")
    lab.refuses(database.source(table="t; DROP TABLE t"), "expected a name")
    lab.refuses(database.source(table="nope"), "no such table")
    assert database.run("SELECT count(*) FROM t") == "0"


def test_the_urls_ssl_settings_hold(lab, database):
    def source(settings):
        query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        return database.source(url=f"{database.url}?{settings}", query=query)

    lab.load(source("sslmode=disable"))
    lab.load(source(f"ssl=true&sslrootcert={database.folder}/server.crt"))
    assert lab.rows("ssl") == [(False,), (True,)]
    lab.refuses(source(f"ssl=true&sslrootcert={database.folder}/other.crt"), "refused the connection")


def test_a_failed_login_shows_no_secret(lab, database, monkeypatch, capfd, caplog):
    monkeypatch.setenv("CONTRACTFORGE_SECRET_DB_PASSWORD", f"not-{PASSWORD}")
    in_the_url = database.source(url=f"{database.url}?user=reader&password={{{{ secret:db/password }}}}", auth=None)
    for source in (database.source(), in_the_url):
        error = lab.refuses(source | {"table": "t"}, "password authentication failed")
        assert isinstance(error, SourceRefusedError)
        assert "hunter2" not in f"{error!r}{error.result}{capfd.readouterr()}{caplog.text}"
    assert "hunter2" not in lab.all_evidence_but_quarantine()


def test_a_database_connection_cut_in_mid_read_writes_nothing_and_the_retry_succeeds(lab, database):
    database.run("CREATE TABLE t AS SELECT n, repeat(md5(n::text), 4) AS v FROM generate_series(1, 30000) n")
    with cutting_proxy(database.port, [True, True]) as port:
        source = database.source(url=f"jdbc:postgresql://127.0.0.1:{port}/{database.name}", table="t")
        assert isinstance(lab.refuses(source, "127.0.0.1"), TransientError)
        assert lab.load(source, retry_attempts=2, retry_backoff_seconds=0).rows_inserted == 30_000
    assert len(lab.rows("n")) == 30_000


@pytest.mark.spark
def test_spark_reads_another_database_through_jdbc(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab, url = Lab(tmp_path, spark), "jdbc:derby:memory:shop;create=true"
    spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    read = {"partition_column": "ID", "lower_bound": 0, "upper_bound": 4, "num_partitions": 2}
    source = {"type": "jdbc", "url": url, "table": "items", "read": read}
    spark.range(5).toDF("ID").write.jdbc(url, "items")
    assert outcomes(lab.load(source, watermark_columns="id")) == {"inserted": 5}
    spark.range(5, 7).toDF("ID").write.jdbc(url, "items", mode="append")
    assert outcomes(lab.load(source, watermark_columns="id")) == {"already_loaded": 1, "inserted": 2}
    lab.refuses(
        {"type": "oracle", "url": "jdbc:oracle:thin:@127.0.0.1:1/x", "table": "t"}, "lacks this database's JDBC"
    )
    Lab(tmp_path).refuses(source, "need the spark engine")
