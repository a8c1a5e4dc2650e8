"""A 1,000-row upsert on an S3 server that is 25 ms away, beside dlt: its time and its requests, now and 500 runs on."""

import json
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import CONTRACTFORGE, RIVALS_PYTHON, Cost, process, side_by_side, verdict
from benchmarks.orders import wave, write_contract
from benchmarks.small_loads import AGEING, change_every_row
from tests.servers.proxy import Proxy, proxy
from tests.servers.s3 import REGION, SECRET_KEY, Bucket, server

EARLIER_RUNS = int(os.environ.get("EARLIER_RUNS", 500))
ROUNDS = 10
"""A control table is compacted every nine or ten commits, so these cover a whole cycle."""


def variables(bucket: Bucket, endpoint: str, prefix: str) -> dict[str, str]:
    """The environment variables that point ContractForge and dlt at the bucket."""
    credentials = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "ENDPOINT_URL": endpoint}
    return {
        "CONTRACTFORGE_WAREHOUSE": f"s3://{bucket.name}/{prefix}",
        "CONTRACTFORGE_STORAGE_OPTIONS": json.dumps(bucket.options | {"endpoint": endpoint}),
        "LAKE": f"s3://{bucket.name}/{prefix}",
        "DESTINATION__FILESYSTEM__CREDENTIALS__REGION_NAME": REGION,
        **{f"DESTINATION__FILESYSTEM__CREDENTIALS__{name}": value for name, value in credentials.items()},
    }


def aged(folder: Path, bucket: Bucket, runs: int) -> Path:
    """A project that has been run `runs` times, with its access applied."""
    write_contract(folder, None)
    near = variables(bucket, bucket.options["endpoint"], folder.name)
    process([sys.executable, "-c", AGEING, wave("small"), str(runs)], folder, **near)
    process([*CONTRACTFORGE, "apply-access", "orders", "--yes"], folder, **near)
    return folder


def counted(command: list, folder: Path, bucket: Bucket, far: Proxy) -> Cost:
    change_every_row(folder)
    far.requests.clear()
    cost = process(command, folder, **variables(bucket, far.endpoint, folder.name))
    return Cost(cost.seconds, requests=len(far.requests))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, server() as endpoint, proxy(endpoint, 0.025) as far:
        bucket, ours = Bucket(endpoint), [*CONTRACTFORGE, "run", "orders"]
        (theirs := Path(scratch, "dlt")).mkdir()
        shutil.copy(wave("small"), theirs / "rows.parquet")
        rival = [RIVALS_PYTHON, Path(__file__).parent / "rivals/with_dlt.py", "rows.parquet"]
        cases = {
            "dlt": partial(counted, rival, theirs),
            "a run after 20": partial(counted, ours, aged(Path(scratch, "young"), bucket, 20)),
            f"a run after {EARLIER_RUNS}": partial(counted, ours, aged(Path(scratch, "old"), bucket, EARLIER_RUNS)),
        }
        for _ in range(2):
            cases["dlt"](bucket, far)
        dlt, young, old = side_by_side({name: partial(case, bucket, far) for name, case in cases.items()}, ROUNDS)
    verdict("requests", young.requests, at_most=300)
    verdict("times dlt's time", young.seconds / dlt.seconds, at_most=1)
    verdict("after the earlier runs, times as long", old.seconds / young.seconds, at_most=1.15)
    verdict("after the earlier runs, times the requests", old.requests / young.requests, at_most=1.15)


if __name__ == "__main__":
    main()
