"""The orders in the shapes that sources and tables have, and one load of each by us and by dlt."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from benchmarks.measuring import CONTRACTFORGE, RIVALS_PYTHON, Cost, chosen, process
from benchmarks.orders import run_in_duckdb, wave, write_contract
from tests.servers import postgres

DLT_TABLE = "lake/tpch/orders"
_CHECK = """
import sys, duckdb, deltalake
table = deltalake.DeltaTable(sys.argv[1])
rows = table.scan(predicate="is_current" if "is_current" in [field.name for field in table.schema().fields] else None)
digest = '''SELECT count(*), sum(hash(
    o_orderkey::BIGINT, o_custkey::BIGINT, o_orderstatus, o_totalprice::DECIMAL(15, 2), o_orderdate::DATE, o_clerk,
    o_comment, {0}o_orderpriority, {0}o_shippriority::INT
)) FROM '''
expected = duckdb.execute(digest.format("") + "read_parquet(?)", [sys.argv[2]]).fetchall()
assert duckdb.sql(digest.format(sys.argv[3]) + "rows").fetchall() == expected
"""
_POSTGRES_COLUMNS = """
    o_orderkey bigint, o_custkey bigint, o_orderstatus text, o_totalprice numeric(15, 2), o_orderdate date,
    o_orderpriority text, o_clerk text, o_shippriority integer, o_comment text
"""


@dataclass(frozen=True)
class Files:
    name: str
    file_format: str
    columns: str = "*"
    options: dict = field(default_factory=dict)
    partition: str = ""
    struct: str = ""
    """The prefix of the columns that are in a struct."""

    def file(self, wave_name: str, scale: int) -> Path:
        flat = wave(wave_name, scale)
        if (self.columns, self.file_format) == ("*", "parquet"):
            return flat
        if not (file := flat.with_name(f"{wave_name}-{self.name}.{self.file_format}")).exists():
            run_in_duckdb(f"COPY (SELECT {self.columns} FROM '{flat.name}') TO '{file.name}'", flat.parent)
        return file

    def source(self, folder: Path, wave_name: str, scale: int) -> dict:
        (link := folder / f"rows.{self.file_format}").unlink(missing_ok=True)
        link.symlink_to(self.file(wave_name, scale))
        return {"type": self.file_format, "path": link.name, "options": self.options}

    def for_dlt(self, wave_name: str, scale: int) -> list:
        return [self.file(wave_name, scale), self.partition]


@dataclass(frozen=True)
class PostgresTables:
    database: postgres.Database
    name = "postgres"
    partition = struct = ""

    def table(self, wave_name: str, scale: int) -> str:
        if not self.database.run(f"SELECT to_regclass('{(table := f'{wave_name}_{scale}')}')"):
            self.database.run(
                f"CREATE TABLE {table} ({_POSTGRES_COLUMNS});\n"
                f"\\copy {table} FROM '{CSV.file(wave_name, scale)}' CSV HEADER\nVACUUM ANALYZE {table}"
            )
        return table

    def source(self, folder: Path, wave_name: str, scale: int) -> dict:
        return self.database.source(url=f"{self.database.url}?sslmode=disable", table=self.table(wave_name, scale))

    def for_dlt(self, wave_name: str, scale: int) -> list:
        login, place = f"reader:{quote(postgres.PASSWORD, safe='')}", self.database.url.partition("//")[2]
        return [f"postgresql://{login}@{place}?sslmode=disable", "", self.table(wave_name, scale)]


Shape = Files | PostgresTables
FLAT = Files("flat", "parquet")
CSV = Files("csv", "csv", options={"header": True, "inferSchema": True})
_IN_A_STRUCT = "* EXCLUDE (o_orderpriority, o_shippriority), struct_pack(o_orderpriority, o_shippriority) AS o_handling"
_FILES = [
    FLAT,
    CSV,
    Files("jsonl", "jsonl"),
    Files("nested", "parquet", _IN_A_STRUCT, struct="o_handling."),
    Files("partitioned", "parquet", "*, year(o_orderdate)::INT AS o_year", partition="o_year"),
]


@contextmanager
def shapes() -> Iterator[list[Shape]]:
    """All shapes, or the ones that SHAPES names."""
    names = chosen("SHAPES", [*(each.name for each in _FILES), PostgresTables.name])
    files = [each for each in _FILES if each.name in names]
    if PostgresTables.name not in names:
        yield files
        return
    with postgres.server() as database:
        database.run("ALTER DATABASE postgres SET DateStyle = ISO")
        yield [*files, PostgresTables(database)]


def our_load(folder: Path, shape: Shape, mode: str, wave_name: str, scale: int = 1, rules: int = 2) -> Cost:
    folder.mkdir(exist_ok=True)
    source = json.dumps(shape.source(folder, wave_name, scale))
    write_contract(folder, None, rules, mode, source=source, partition=shape.partition)
    return process([*CONTRACTFORGE, "run", "orders"], folder, CONTRACTFORGE_SECRET_DB_PASSWORD=postgres.PASSWORD)


def dlt_load(folder: Path, shape: Shape, wave_name: str) -> Cost:
    return process([RIVALS_PYTHON, Path(__file__).parent / "rivals/with_dlt.py", *shape.for_dlt(wave_name, 1)], folder)


def require_equal(table: Path, shape: Shape, wave_name: str, scale: int = 1) -> None:
    """Compare all current rows with the source. In a subprocess, since a child's peak memory starts at its parent's."""
    process([sys.executable, "-c", _CHECK, table, wave(wave_name, scale), shape.struct], table)
