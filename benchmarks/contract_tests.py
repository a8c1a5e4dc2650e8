"""`contractforge test` on 50 small tests: five contracts, each in another mode, with rules and existing rows."""

import json
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import CONTRACTFORGE, process, side_by_side, verdict

TESTS_OF_EACH = 10
RULES = {"on_quality_fail": "quarantine", "quality_rules": {"not_null": ["status"], "ranges": {"amount": {"min": 0}}}}
TRANSFORM = {"cast": {"id": "bigint", "amount": "decimal(12,2)"}, "standardize": {"status": {"lower": True}}}
CONTRACTS = {
    "appended": {"source": {"type": "jsonl", "path": "absent.jsonl"}, "mode": "append"},
    "upserted": {"source": {"type": "csv", "path": "absent.csv", "options": {"header": True}}, "mode": "upsert"},
    "hashed": {"source": {"type": "table", "table": "main.raw.orders"}, "mode": "hash_diff_upsert"},
    "history": {"source": {"type": "parquet", "path": "absent"}, "mode": "historical"},
    "queried": {
        "source": {"type": "sql", "query": "SELECT id, status, amount FROM main.raw.orders"},
        "mode": "overwrite",
    },
}


def one_test(stem: str, number: int) -> dict:
    """A test that changes one row and adds one. Odd-numbered tests also quarantine a row."""
    paid, refunded = ({"id": number, "status": status, "amount": 10.5} for status in ("paid", "refunded"))
    new, rejected = {"id": 100, "status": "open", "amount": 1}, [{"id": 101, "status": None}] * (number % 2)
    given = [refunded | {"status": "Refunded"}, new, *rejected]
    return {
        "name": f"test {number}",
        "existing": [paid],
        "given": {"main.raw.orders" if stem == "queried" else "source": given},
        "expect": {"rows": [paid] * (stem in ("appended", "history")) + [refunded, new], "quarantined": len(rejected)},
    }


def write_project(folder: Path, tests_of_each: int = TESTS_OF_EACH) -> Path:
    for stem, contract in CONTRACTS.items():
        keys = {} if contract["mode"] in ("append", "overwrite") else {"merge_keys": "id"}
        whole = contract | keys | RULES | {"target": {"table": stem}, "transform": TRANSFORM}
        (folder / f"{stem}.ingestion.json").write_text(json.dumps(whole))
        tests = [one_test(stem, number) for number in range(tests_of_each)]
        (folder / f"{stem}.tests.json").write_text(json.dumps({"tests": tests}))
    return folder


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, command = write_project(Path(scratch)), [*CONTRACTFORGE, "test"]
        *_, fifty = side_by_side(
            {
                "one test": partial(process, [*command, "upserted", "--name", "test 1"], folder),
                "50 tests in one process": partial(process, [*command, "--jobs", "1"], folder),
                "50 tests": partial(process, command, folder),
            }
        )
    verdict("50 small tests, in seconds", fifty.seconds, at_most=15)


if __name__ == "__main__":
    main()
