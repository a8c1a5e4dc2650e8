"""What the rules on each row, and one reference, add to a load of 1.5 million orders."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import CONTRACTFORGE, Cost, process, side_by_side, verdict
from benchmarks.orders import TABLE, require_equal, wave
from benchmarks.replacing import made

_CUSTOMERS = "source: {type: parquet, path: customers.parquet}\ntarget: {schema: tpch, table: customers}\n"
_ORDERS = """
source: {type: parquet, path: rows.parquet}
target: {schema: tpch, table: orders}
mode: upsert
merge_keys: o_orderkey
"""
_RULES = r"""
on_quality_fail: quarantine
quality_rules:
  not_null: [o_custkey]
  accepted_values: {o_orderstatus: [F, O, P]}
  expressions: [{name: has_a_comment, expression: length(o_comment) > 0}]
  ranges:
    o_totalprice: {min: 0, max: 1000000}
    o_orderdate: {min: 1990-01-01, max: 2000-01-01}
  patterns: {o_clerk: 'Clerk#\d{9}'}
  references: [{columns: o_custkey, table: tpch.customers, to: c_custkey}]
"""


def load(folder: Path, rows: Path) -> Cost:
    (folder / "rows.parquet").unlink(missing_ok=True)
    (folder / "rows.parquet").symlink_to(rows)
    return process([*CONTRACTFORGE, "run", "orders"], folder)


def in_a_copy(start: Path, name: str) -> Cost:
    shutil.rmtree(copy := start.with_name("copy"), ignore_errors=True)
    shutil.copytree(start, copy, symlinks=True)
    cost = load(copy, wave(name))
    require_equal(copy / TABLE, wave(name))
    return cost


def main() -> None:
    wave("first")
    customers = made("customers", "SELECT range + 1 AS c_custkey FROM range(150000)", 1)
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: Path(scratch, name) for name in ("without rules", "with them")}
        for folder, rules in zip(folders.values(), ("", _RULES), strict=True):
            folder.mkdir()
            (folder / "customers.parquet").symlink_to(customers)
            (folder / "customers.ingestion.yaml").write_text(_CUSTOMERS)
            (folder / "orders.ingestion.yaml").write_text(_ORDERS + rules)
            process([*CONTRACTFORGE, "run", "customers"], folder)
        for case, name in {"first load": "first", "1.5% changed": "second"}.items():
            plain, checked = side_by_side({f"{case}, {n}": partial(in_a_copy, f, name) for n, f in folders.items()})
            verdict("with the rules, times as long", checked.seconds / plain.seconds, at_most=1.3)
            for folder in folders.values():
                load(folder, wave(name))


if __name__ == "__main__":
    main()
