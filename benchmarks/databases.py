"""A million orders from MySQL and from PostgreSQL, beside dlt's fastest backend that keeps the values exact.

Each backend loads a tenth of the rows, and its values are checked. The two fastest exact ones load all rows, and the
faster of those is the rival. The pandas backend is left out, since installing pandas would slow the start of the
others. DATABASES chooses a database, and ROWS the size.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

from benchmarks.measuring import CONTRACTFORGE, RIVALS_PYTHON, Cost, chosen, process, side_by_side, verdict
from benchmarks.orders import TABLE, run_in_duckdb, wave, write_contract
from benchmarks.shapes import DLT_TABLE
from tests.servers import mysql, postgres

ROWS = int(os.environ.get("ROWS", 1_000_000))
BACKENDS = ("connectorx", "pyarrow", "sqlalchemy")
OURS = "contractforge"
_COLUMNS = """
    o_orderkey bigint PRIMARY KEY, o_custkey bigint, o_orderstatus varchar(1), o_totalprice decimal(15, 2),
    o_orderdate date, o_orderpriority varchar(15), o_clerk varchar(15), o_shippriority integer, o_comment varchar(79)
"""
_CHECK = """
import sys, duckdb, deltalake
rows = deltalake.DeltaTable(sys.argv[1]).scan()
digest = '''SELECT count(*), sum(hash(
    o_orderkey::BIGINT, o_custkey::BIGINT, o_orderstatus, o_totalprice::DECIMAL(38, 20), o_orderdate::DATE, o_clerk,
    o_comment, o_orderpriority, o_shippriority::INT
)) FROM '''
expected = duckdb.execute(digest + "read_csv(?, types = {o_totalprice: 'DECIMAL(15, 2)'})", [sys.argv[2]]).fetchall()
print(duckdb.sql(digest + "rows").fetchall() == expected)
"""


class Orders:
    """A table of `count` orders. Every reader connects without TLS, since their defaults differ."""

    def __init__(self, database: mysql.Database | postgres.Database, count: int, folder: Path) -> None:
        self.table, self.file, self.inexact = f"orders_{count}", folder / f"orders_{count}.csv", set()
        run_in_duckdb(f"COPY (FROM '{wave('first')}' LIMIT {count}) TO '{self.file.name}'", folder)
        database.run(f"CREATE TABLE {self.table} ({_COLUMNS})")
        place = f"reader:{quote(postgres.PASSWORD, safe='')}@{database.url.partition('//')[2]}"
        if isinstance(database, postgres.Database):
            database.run(f"\\copy {self.table} FROM '{self.file}' CSV HEADER\nVACUUM ANALYZE {self.table}")
            self.urls = dict.fromkeys(BACKENDS, f"postgresql://{place}?sslmode=disable")
        else:
            database.run("SET GLOBAL local_infile = 1, innodb_buffer_pool_size = 536870912")
            with closing(database.connect(local_infile=True)) as connection:
                form = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES"
                connection.query(f"LOAD DATA LOCAL INFILE '{self.file}' INTO TABLE {self.table} {form}")
            self.urls = dict.fromkeys(BACKENDS, f"mysql+pymysql://{place}?ssl_disabled=true")
            self.urls["connectorx"] = f"mysql+pymysql://{place}"  # it has no TLS unless asked, nor that property
        self.source = database.source(url=f"{database.url}?sslmode=disable", table=self.table)

    def load(self, who: str) -> Cost:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if who == OURS:
                write_contract(folder, None, 2, "upsert", source=json.dumps(self.source))
                secret = {"CONTRACTFORGE_SECRET_DB_PASSWORD": postgres.PASSWORD}
                cost = process([*CONTRACTFORGE, "run", "orders"], folder, **secret)
            else:
                script = Path(__file__).parent / "rivals/with_dlt.py"
                cost = process([RIVALS_PYTHON, script, self.urls[who], "", self.table], folder, BACKEND=who)
            check = [sys.executable, "-c", _CHECK, folder / (TABLE if who == OURS else DLT_TABLE), self.file]
            if subprocess.run(check, check=True, capture_output=True, text=True).stdout.split()[-1] != "True":
                assert who != OURS, "our table differs from its source"
                self.inexact.add(who)
        return cost

    def cases(self, name: str, contenders: list[str]) -> dict:
        return {f"{name}, {self.table}, {who}": partial(self.load, who) for who in contenders}


def compare(name: str, database: mysql.Database | postgres.Database, folder: Path) -> None:
    tenth = Orders(database, ROWS // 10, folder)
    _, *costs = side_by_side(tenth.cases(name, [OURS, *BACKENDS]), repeats=1)
    ranked = [who for _, who in sorted(zip(costs, BACKENDS, strict=True)) if who not in tenth.inexact]
    print(f"  exact, fastest first: {', '.join(ranked)}; not exact: {', '.join(sorted(tenth.inexact)) or 'none'}")
    whole = Orders(database, ROWS, folder)
    finalists = zip(side_by_side(whole.cases(name, ranked[:2]), repeats=1), ranked, strict=False)
    _, backend = min((cost, who) for cost, who in finalists if who not in whole.inexact)
    ours, theirs = side_by_side(whole.cases(name, [OURS, backend]))
    verdict(f"{name}, times the speed of dlt with {backend}", theirs.seconds / ours.seconds, at_least=1)


def main() -> None:
    names = chosen("DATABASES", ["mysql", "postgres"])
    with tempfile.TemporaryDirectory() as scratch:
        if "mysql" in names:
            with mysql.server("mysql") as server:
                compare("MySQL", server.new_database(), Path(scratch))
        if "postgres" in names:
            with postgres.server() as database:
                database.run("ALTER DATABASE postgres SET DateStyle = ISO")
                compare("PostgreSQL", database, Path(scratch))


if __name__ == "__main__":
    main()
