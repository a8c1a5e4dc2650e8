"""TPC-H orders, their second wave, and the contract that loads them."""

import subprocess
import sys
from pathlib import Path

from benchmarks.measuring import CONTRACTFORGE, DATA, RIVALS_PYTHON, Cost, process

TABLE = ".contractforge/warehouse/main/tpch/orders"
_CONTRACT = """
source: {source}
target: {{schema: {schema}, table: orders}}
mode: {mode}
merge_keys: o_orderkey
on_quality_fail: quarantine
quality_rules:
  not_null: [o_custkey]
  accepted_values: {{o_orderstatus: [F, O, P]}}
  expressions: {expressions}
annotations: {{table: {{description: Orders.}}, columns: {{o_clerk: {{pii: {{type: name}}}}}}}}
operations: {{criticality: high}}
access: {{grants: [{{principal: analysts, privileges: SELECT}}]}}
extensions: {{databricks: {{partition_columns: [{partition}]}}}}
"""
_CHECKS = ["o_totalprice > -{}", "o_custkey > -{}", "length(o_comment) < 200 + {}", "year(o_orderdate) > 1900 + {}"]
_WAVES = {
    # Rewritten because dlt rejects the generator's string views.
    "first": "FROM orders",
    "second": """
        SELECT * REPLACE ((o_totalprice + (hash(o_orderkey) % 100 = 0)::INT)::DECIMAL(15, 2) AS o_totalprice)
        FROM orders
        UNION ALL SELECT * REPLACE (o_orderkey + 1000000000 AS o_orderkey) FROM orders WHERE hash(o_orderkey) % 200 = 1
    """,
    "recent": """
        SELECT * REPLACE ((o_totalprice + 1)::DECIMAL(15, 2) AS o_totalprice) FROM orders
        ORDER BY o_orderkey DESC LIMIT 10000
    """,
    "after-recent": "FROM orders ANTI JOIN 'recent.parquet' USING (o_orderkey) UNION ALL FROM 'recent.parquet'",
    "small": "FROM orders LIMIT 1000",
}


def run_in_duckdb(sql: str, folder: Path) -> None:
    process([sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", sql], folder)


def wave(name: str, scale: int = 1) -> Path:
    """The Parquet file of one delivery. At scale 1, `first` has 1.5 million rows; `second` changes 1% and adds 0.5%."""
    folder = DATA / f"scale-{scale}"
    if not (folder / "orders.parquet").exists():
        options = f"--scale-factor {scale} --tables orders".split()
        generator = RIVALS_PYTHON.with_name("tpchgen-cli")
        subprocess.run([generator, "parquet", *options, "--output-dir", folder], check=True, capture_output=True)
    if not (file := folder / f"{name}.parquet").exists():
        run_in_duckdb(f"CREATE VIEW orders AS FROM 'orders.parquet'; COPY ({_WAVES[name]}) TO '{file.name}'", folder)
    return file


def write_contract(
    folder: Path,
    file: Path | None,
    rules: int = 3,
    mode: str = "hash_diff_upsert",
    schema: str = "tpch",
    source: str = "{type: parquet, path: rows.parquet}",
    partition: str = "",
) -> None:
    """With a `file`, `rows.parquet` becomes a link to it."""
    expressions = [{"name": f"rule_{n}", "expression": _CHECKS[n % len(_CHECKS)].format(n)} for n in range(rules - 2)]
    folder.mkdir(parents=True, exist_ok=True)
    if file:
        (folder / "rows.parquet").unlink(missing_ok=True)
        (folder / "rows.parquet").symlink_to(file)
    contract = _CONTRACT.format(source=source, expressions=expressions, mode=mode, schema=schema, partition=partition)
    (folder / "orders.ingestion.yaml").write_text(contract)


def load(folder: Path, file: Path | None, rules: int = 3) -> Cost:
    write_contract(folder, file, rules)
    return process([*CONTRACTFORGE, "run", "orders"], folder)


def require_equal(table: Path, file: Path) -> None:
    """Compare the table with the file. In a subprocess, since a child's peak memory starts at its parent's."""
    check = """
import sys, duckdb, deltalake
rows = deltalake.DeltaTable(sys.argv[1]).scan()
digest = "SELECT count(*), sum(hash(o_orderkey, o_totalprice::DECIMAL(15, 2), o_orderdate::DATE, o_comment)) FROM "
assert duckdb.sql(digest + "rows").fetchall() == duckdb.execute(digest + "read_parquet(?)", [sys.argv[2]]).fetchall()
"""
    process([sys.executable, "-c", check, table, file], table)
