"""Forcing Delta on Spark to write a checkpoint. It has no statement for that, and cleans its log only after one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from contractforge.sql import statements
from contractforge.storage import retention

USUAL_RETENTION_PROPERTY = "contractforge.retentionToRestore"
_INTERVAL_PROPERTY, _SAVED_INTERVAL_PROPERTY = "delta.checkpointInterval", "contractforge.checkpointIntervalToRestore"
_UNSET = "default"


def was_cut_short(stored: Mapping[str, str]) -> bool:
    return _SAVED_INTERVAL_PROPERTY in stored


def forcing(stored: Mapping[str, str], properties: Mapping[str, str], *, drops_tombstones: bool) -> Iterator[str]:
    """Clauses of `ALTER TABLE`. The first sets the `properties`, and its commit gets the checkpoint.

    The rest restore the table's settings, which are saved in table properties meanwhile in case the run is killed.
    """
    interval = stored.get(_SAVED_INTERVAL_PROPERTY) or stored.get(_INTERVAL_PROPERTY, _UNSET)
    forced = {**properties, _INTERVAL_PROPERTY: "1", _SAVED_INTERVAL_PROPERTY: interval}
    usual = {} if interval == _UNSET else {_INTERVAL_PROPERTY: interval}
    if drops_tombstones:
        stated = stored.get(retention.FILES_PROPERTY, retention.interval(retention.of_files(stored)))
        files = stored.get(USUAL_RETENTION_PROPERTY) or stated
        # Delta compares the two retentions, and uses the default for a retention that the statement doesn't set.
        log = {key: value for key, value in stored.items() if key == retention.LOG_PROPERTY}
        forced |= log | {retention.FILES_PROPERTY: "interval 0 hours", USUAL_RETENTION_PROPERTY: files}
        usual |= log | {retention.FILES_PROPERTY: files, USUAL_RETENTION_PROPERTY: ""}
    yield from (f"SET TBLPROPERTIES ({statements.pairs(each)})" for each in (forced, usual) if each)
    unset = [_SAVED_INTERVAL_PROPERTY, *[_INTERVAL_PROPERTY] * (interval == _UNSET)]
    yield f"UNSET TBLPROPERTIES IF EXISTS ({', '.join(map(statements.text, unset))})"
