"""Reading and backdating a table's log, without the product."""

import json
import os
import time

import pyarrow.parquet as pq


def commits(table):
    return sorted((table / "_delta_log").glob("*.json"))


def actions(commit, kind):
    return [action[kind] for action in map(json.loads, commit.read_text().splitlines()) if kind in action]


def checkpoints(table):
    return sorted((table / "_delta_log").glob("*.checkpoint.parquet"))


def text_of(files):
    return "".join(
        file.read_text() if file.suffix == ".json" else str(pq.read_table(file).to_pylist()) for file in files
    )


def whole_log(table):
    return text_of(commits(table) + checkpoints(table))


def let_days_pass(table, days):
    """Move all that has happened to the table into the past. Its checkpoints, if any, stay as they are."""
    for commit in commits(table):
        lines = [json.loads(line) for line in commit.read_text().splitlines()]
        for body in (body for line in lines for body in line.values()):
            for key in {"timestamp", "deletionTimestamp", "modificationTime"} & set(body):
                body[key] -= days * 86_400_000
        written = commit.stat().st_mtime
        commit.write_text("\n".join(map(json.dumps, lines)))
        os.utime(commit, (written, written))
        commit.with_suffix(".crc").unlink(missing_ok=True)
        commit.with_name(f".{commit.name}.crc").unlink(missing_ok=True)
    for file in table.rglob("*"):
        os.utime(file, (time.time(), file.stat().st_mtime - days * 86_400))
