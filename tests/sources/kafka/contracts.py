"""What the Kafka tests' contracts share."""

import pytest

ON_ONE_BROKER = [pytest.mark.slow, pytest.mark.xdist_group("spark")]
"""Some of the tests need the shared Spark session, so its worker starts the only broker."""
PARSED = {"parse_json": [{"column": "value", "schema": "v int", "alias": "body", "cast_input": "STRING"}]}
KEYED = {
    "mode": "upsert",
    "merge_keys": "id",
    "shape": PARSED | {"columns": {"key": {"alias": "id", "cast": "string"}, "body.v": "v"}},
}
MIRROR = {"mode": "upsert", "merge_keys": "id"}


def warned(result):
    return " ".join(result["warnings"])


def event(op, row=None, lsn=None, *, before=None, schema=None, ms=None):
    """A message as Debezium's PostgreSQL connector writes it. `lsn` is also its time in seconds, unless `ms` is."""
    source = {"connector": "postgresql", "name": "shop", "db": "shop", "table": "orders"}
    source |= {"ts_ms": ms or lsn * 1000, "lsn": lsn, "sequence": f'["{lsn - 1}","{lsn}"]'} if lsn else {}
    value = {"op": op, "before": row if op == "d" else before, "after": None if op == "d" else row, "source": source}
    key = row and {"id": row["id"]}
    if schema is None:
        return key, value
    parts = [{"type": "struct", "optional": True, "field": name, "fields": schema} for name in ("before", "after")]
    return (
        key and {"schema": {"type": "struct", "fields": schema[:1]}, "payload": key},
        {"schema": {"type": "struct", "fields": parts}, "payload": value},
    )


def tombstone(key):
    return {"id": key}, None
