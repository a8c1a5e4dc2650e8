"""A Delta table that another writer keeps changing, as the source of `read.changes`."""

import shutil

import pyarrow as pa
from deltalake import DeltaTable, write_deltalake

SOURCE = {"type": "table", "table": "s.src", "read": {"changes": True}}
UPSERT, HASH_DIFF, HISTORY, SOFT = (
    {"mode": mode, "merge_keys": "id"}
    for mode in ("upsert", "hash_diff_upsert", "historical", "snapshot_reconcile_soft_delete")
)
COLUMNS = pa.schema({"id": pa.int64(), "v": pa.string(), "seq": pa.int64()})


class Followed:
    def __init__(self, lab):
        self.path = lab.path("main.s.src")

    @property
    def delta(self):
        return DeltaTable(self.path)

    def add(self, *rows, mode="append", **options):
        """Each row is an id, a value and, unless it is 0, a sequence."""
        listed = [dict(zip(COLUMNS.names, (*row, 0), strict=False)) for row in rows]
        write_deltalake(self.path, pa.Table.from_pylist(listed, COLUMNS), mode=mode, **options)
        return self

    def set(self, v, where):
        self.delta.update(new_values={"v": v}, predicate=where)
        return self

    def delete(self, where="true"):
        self.delta.delete(where)
        return self

    def vacuum(self):
        self.delta.vacuum(0, dry_run=False, enforce_retention_duration=False)
        return self

    def remake(self, rows=None):
        rows = pa.table(self.delta.scan()) if rows is None else rows
        shutil.rmtree(self.path)
        write_deltalake(self.path, rows)
        return self

    def rows(self):
        return sorted((tuple(row.values()) for row in pa.table(self.delta.scan()).to_pylist()), key=repr)


def current(lab, *columns, table="main.s.t"):
    rows = (row for row in lab.rows(table=table) if row.get("is_current", True) and row.get("is_active", True))
    return sorted((tuple(row[name] for name in columns or ("id", "v")) for row in rows), key=repr)
