"""Delta's own table properties: how they are spelled, what values they take, and which need a table feature."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Protocol, cast

from contractforge.storage import retention, statistics
from contractforge.storage.base import Table, Transaction

_CONSTRAINT_PREFIX = "delta.constraints."
COLUMN_MAPPING_PROPERTY = "delta.columnMapping.mode"
_FEATURE_PREFIX = "delta.feature."
_BOOLEAN, _POSITIVE = ("true|false", "true or false"), ("0*[1-9][0-9]*", "a whole number above 0")
_DURATIONS = (retention.FILES_PROPERTY, retention.LOG_PROPERTY, "delta.setTransactionRetentionDuration")

# Property to the table feature that it needs, and the value that turns it off. delta-rs stores these properties
# without adding the feature, and can't write to a table that has it.
_UNSUPPORTED_BY_DELTA_RS = {
    "delta.checkpointPolicy": ("v2Checkpoint", "classic"),
    "delta.enableChangeDataCapture": ("changeDataFeed", "false"),
    "delta.enableIcebergCompatV1": ("icebergCompatV1", "false"),
    "delta.enableIcebergCompatV2": ("icebergCompatV2", "false"),
    "delta.enableIcebergCompatV3": ("icebergCompatV3", "false"),
    "delta.enableInCommitTimestamps": ("inCommitTimestamp", "false"),
    "delta.enableMaterializePartitionColumnsFeature": ("materializePartitionColumns", "false"),
    "delta.enableRowTracking": ("rowTracking", "false"),
    "delta.enableTypeWidening": ("typeWidening", "false"),
    "delta.enableVariantShredding": ("variantShredding", "false"),
    "delta.universalFormat.enabledFormats": ("icebergCompatV2", ""),
}
# Property to the pattern of its values, and that pattern in words.
_VALUES = {
    **{key: _BOOLEAN for key, (_, off) in _UNSUPPORTED_BY_DELTA_RS.items() if off == "false"},
    "delta.appendOnly": _BOOLEAN,
    "delta.autoOptimize.optimizeWrite": _BOOLEAN,
    "delta.checkpoint.writeStatsAsJson": _BOOLEAN,
    "delta.checkpoint.writeStatsAsStruct": _BOOLEAN,
    "delta.checkpointInterval": _POSITIVE,
    "delta.checkpointPolicy": ("classic|v2", "classic or v2"),
    "delta.dataSkippingStringPrefixLength": _POSITIVE,
    "delta.enableChangeDataFeed": _BOOLEAN,
    "delta.enableDeletionVectors": _BOOLEAN,
    "delta.enableExpiredLogCleanup": _BOOLEAN,
    "delta.minReaderVersion": ("[1-3]", "1, 2 or 3"),
    "delta.minWriterVersion": ("[1-7]", "a number from 1 to 7"),
    "delta.randomPrefixLength": _POSITIVE,
    "delta.randomizeFilePrefixes": _BOOLEAN,
    COLUMN_MAPPING_PROPERTY: ("none|name|id", "none, name or id"),
    statistics.COUNT_PROPERTY: ("-1|[0-9]+", "a whole number, or -1 for all"),
}
KNOWN = (
    *{**_UNSUPPORTED_BY_DELTA_RS, **_VALUES},
    *_DURATIONS,
    statistics.COLUMNS_PROPERTY,
    *("delta.autoOptimize.autoCompact", "delta.checkpointRetentionDuration", "delta.isolationLevel"),
    *("delta.parquet.compression.codec", "delta.targetFileSize", "delta.tuneFileSizesForRewrites"),
)
_BY_LOWER_CASE = {key.lower(): key for key in KNOWN}


Checkpoint = Callable[[Mapping[str, str]], None]
"""A function that sets the given properties of a table, and writes a checkpoint."""


@dataclass(frozen=True)
class Purged:
    files_removed: int
    files_left: int
    """The data files and log files that a second listing still found."""


class PathTable(Table, Protocol):
    """A table of a folder warehouse. delta-rs creates and alters it, whichever engine loads it."""

    @property
    def features(self) -> Collection[str]:
        """The table features that writers must support, in lower case."""

    def retract_unsupported_properties(self) -> bool:
        """Turn off the properties that claim a feature which the table lacks. Returns whether there were any."""

    def is_latest(self) -> bool:
        """Whether nobody has committed since this snapshot."""

    def is_untouched(self) -> bool:
        """Whether it is certain, without reading the log, that opening the table again would give this snapshot."""

    def has_landed(self, transaction: Transaction) -> bool:
        """Whether the table has this transaction or a later one."""

    def has_whole_files(self) -> bool:
        """Whether each data file is known to be in the table's folder, with the size that the log gives it."""

    def fetch_files(self) -> None:
        """Download the data files of a small remote table, ahead of `read_rows`."""

    def remove_unused_files(self, checkpoint: Checkpoint | None = None) -> Purged:
        """Repeat the last purge if a late writer or a restored copy has left files. No later version loses a file."""

    def purge(
        self, properties: Mapping[str, str], *, hides_partitions: bool, checkpoint: Checkpoint | None = None
    ) -> Purged:
        """Delete the files of earlier versions, remove their statistics from the log, and set these properties.

        With `hides_partitions`, the name of each partition that has no file left is removed too. A table that delta-rs
        can't alter needs another writer's `checkpoint`.
        """

    def compact_if_crowded(self) -> None:
        """Merge the small files of the latest version, if there are many. A failure is only logged."""


def by_path(table: Table) -> PathTable:
    """For a caller that knows that the table is in a folder warehouse."""
    assert table.location
    return cast(PathTable, table)


def canonical(key: str, value: str) -> tuple[str, str]:
    """The property in the only spelling that delta-rs honours. Spark accepts any case, and several duration forms."""
    key = _BY_LOWER_CASE.get(key.lower(), key)
    needs_respelling = key in _DURATIONS and not re.fullmatch(r"interval [0-9]+ [a-z]+", value)
    if needs_respelling and (span := retention.duration(value)) is not None:
        return key, retention.interval(span)
    return key, value.strip().lower() if key in _VALUES else value


def expected_instead(key: str, value: str) -> str | None:
    """A description of the valid values, or None if `value` is valid."""
    if key in _DURATIONS and retention.duration(value) is None:
        return "a length of time in weeks or shorter units, such as 'interval 30 days'"
    pattern, words = _VALUES.get(key, (".*", ""))
    return None if re.fullmatch(pattern, value, re.S) else words


def has_column_mapping(properties: Mapping[str, str]) -> bool:
    return properties.get(COLUMN_MAPPING_PROPERTY, "none") != "none"


def is_constraint(key: str) -> bool:
    return key.lower().startswith(_CONSTRAINT_PREFIX)


def is_unknown(key: str) -> bool:
    return key.lower().startswith("delta.") and key not in KNOWN and not feature_beyond_delta_rs(key, "")


def feature_beyond_delta_rs(key: str, value: str) -> str | None:
    """The table feature that the property needs, if delta-rs would set the property without adding the feature."""
    if key in _UNSUPPORTED_BY_DELTA_RS:
        feature, off = _UNSUPPORTED_BY_DELTA_RS[key]
        return None if value.lower() == off else feature
    if key.lower().startswith(_FEATURE_PREFIX):
        return key[len(_FEATURE_PREFIX) :]
    if key.lower().startswith(("delta.coordinatedcommits.", "delta.redirect")):
        return key.split(".")[1]
    if is_constraint(key):
        return "checkConstraints"
    return "identityColumns" if (key, value) == ("delta.minWriterVersion", "6") else None


def turned_off(properties: Mapping[str, str], features: Collection[str]) -> dict[str, str]:
    """New values for the properties that claim a feature which the table lacks."""
    return {
        key: off
        for key, (feature, off) in _UNSUPPORTED_BY_DELTA_RS.items()
        if properties.get(key, off).lower() != off and feature.lower() not in features
    }
