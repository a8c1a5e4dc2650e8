"""Delta's table features, and which of them delta-rs and Delta on Spark have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

IDENTITY = "identityColumns"
_PREFIX = "delta.feature."
# Before version 7 a table doesn't list its features: its writer version implies them.
_SINCE_WRITER_VERSION = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    IDENTITY: 6,
}
IN_DELTA_RS = frozenset(_SINCE_WRITER_VERSION) - {IDENTITY} | {
    *("checkpointProtection", "deletionVectors", "domainMetadata", "inCommitTimestamp", "timestampNtz"),
    *("timestampWithoutTimezone", "v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"),
}
"""The features that delta-rs 1.7 reads and writes."""
IN_SPARK = IN_DELTA_RS | {
    *("adaptiveMetadata-preview", "allowColumnDefaults", "catalogManaged", "clustering", "coordinatedCommits-preview"),
    *("geospatial", "geospatial-dev", "icebergCompatV1", "icebergCompatV2", "icebergCompatV3", IDENTITY),
    *("materializePartitionColumns", "rowTracking", "typeWidening", "typeWidening-preview", "variantShredding"),
    "variantShredding-preview",
}
"""The features of open-source Delta 4.4."""


def implied_by(writer_version: int) -> frozenset[str]:
    return frozenset(feature for feature, since in _SINCE_WRITER_VERSION.items() if writer_version >= since)


def in_properties(properties: Mapping[str, str]) -> frozenset[str]:
    """A table's features from its properties, which is how Unity Catalog shows the protocol."""
    if (version := properties.get("delta.minWriterVersion", "")).isdecimal() and int(version) < 7:
        return implied_by(int(version))
    return frozenset(key.removeprefix(_PREFIX) for key in properties if key.startswith(_PREFIX))


def beyond(known: Iterable[str], features: Iterable[str]) -> list[str]:
    lower_case = set(map(str.lower, known))
    return sorted(feature for feature in features if feature.lower() not in lower_case)


def uses(table: object, features: Iterable[str]) -> str:
    names = [f"{name} (liquid clustering)" if name == "clustering" else name for name in features]
    return f"{table} uses the Delta feature{'s' * (len(names) > 1)} {', '.join(names)}"


def beyond_the_embedded_engine(table: object, features: Iterable[str], verb: str) -> str | None:
    """A message that says why the embedded engine can't use these features, and which engine can. None if it can."""
    if not (lacking := beyond(IN_DELTA_RS, features)):
        return None
    others = "Nor can the spark engine; Databricks may" if beyond(IN_SPARK, lacking) else "Use the spark engine"
    return f"{uses(table, lacking)}, which the embedded engine can't {verb}. {others}"
