"""A contract's Delta properties: which are refused, and which have to be set."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import renames
from contractforge.contracts.fields import Finding
from contractforge.errors import suggestion
from contractforge.ingestion.pii_statistics import STALE_PROPERTY, has_pii_statistics, statistics_properties
from contractforge.sql.types import Schema
from contractforge.storage import properties, retention, statistics, tags
from contractforge.storage.base import TYPE_WIDENING_PROPERTY, Table, TableInfo
from contractforge.storage.properties import COLUMN_MAPPING_PROPERTY, by_path

SHADOW_PROPERTY = "contractforge.shadow"
_KEY = ("extensions", "databricks", "delta_properties")


def _contract_properties(bundle: Bundle) -> Iterator[tuple[str, str, str]]:
    """For each property: its key as written, and its key and value in Delta's spelling.

    Delta's type widening is left out: delta-rs, and so the embedded engine, can't write to a table that has it.
    """
    for written, text in bundle.ingestion.extensions.databricks.delta_properties.items():
        key, value = properties.canonical(written, text)
        if key != TYPE_WIDENING_PROPERTY:
            yield written, key, value


def listed_properties(bundle: Bundle) -> dict[str, str]:
    listed = {key: value for _, key, value in _contract_properties(bundle)}
    return listed | {SHADOW_PROPERTY: "true"} if bundle.shadow else listed


def property_errors(bundle: Bundle, table: Table | None, *, in_folder: bool) -> Iterator[Finding]:
    listed = listed_properties(bundle)
    for written, key, value in _contract_properties(bundle):
        if expected := properties.expected_instead(key, value):
            yield [*_KEY, written], f"must be {expected}"
        elif properties.is_constraint(key):
            if (table or in_folder) and not (table and _enforces(table, key, value, in_folder=in_folder)):
                advice = "State it under quality_rules.expressions instead, or add it with ALTER TABLE ADD CONSTRAINT"
                yield [*_KEY, written], f"setting this property would not add the constraint. {advice}"
        elif in_folder and (reason := _why_a_folder_refuses(table, key, value, listed)):
            yield [*_KEY, written], reason


def _enforces(table: Table, key: str, condition: str, *, in_folder: bool) -> bool:
    """Whether the table has the constraint. Spaces don't count, because Delta changes them."""
    stored = {name.lower(): text for name, text in table.info.properties.items()}.get(key.lower(), "")
    is_supported = not in_folder or "checkconstraints" in by_path(table).features
    return is_supported and "".join(stored.split()) == "".join(condition.split())


def _why_a_folder_refuses(table: Table | None, key: str, value: str, listed: Mapping[str, str]) -> str | None:
    features = by_path(table).features if table else ()
    stored = table.info.properties if table else {}
    if (feature := properties.feature_beyond_delta_rs(key, value)) and feature.lower() not in features:
        return (
            f"needs the table feature {feature}, which a folder warehouse can't add on either engine. "
            "Remove the property, or load into a Spark catalog or Databricks"
        )
    lacks_a_feature = listed.get("delta.enableDeletionVectors") != "true" and stored.get(key) != value
    if (key, value) == ("delta.minReaderVersion", "3") and lacks_a_feature:
        return "a folder warehouse raises the version only with a feature that needs it. Remove the property"
    mapping = stored.get(key, "none")
    if table and key == COLUMN_MAPPING_PROPERTY and mapping != value and (mapping, value) != ("none", "name"):
        return f"an existing table can only go from none to name, and this one has {mapping}"
    return None


def property_warnings(bundle: Bundle) -> Iterator[Finding]:
    """Unknown `delta.` keys. Only a folder warehouse needs the warning, because Spark refuses such a key."""
    for written, key, _ in _contract_properties(bundle):
        if properties.is_unknown(key):
            hint = suggestion(key, properties.KNOWN)
            yield [*_KEY, written], f"not a Delta property that this product knows; it may have no effect.{hint}"


def new_table_properties(bundle: Bundle, schema: Schema, partitions: Sequence[str]) -> dict[str, str]:
    listed = listed_properties(bundle)
    if retention.of_files(listed) > retention.of_log({}):  # Delta wants the log to last as long as the files
        listed.setdefault(retention.LOG_PROPERTY, listed[retention.FILES_PROPERTY])
    return listed | statistics_properties(bundle, schema, partitions, {}, listed)


def _differing(wanted: Mapping[str, str], info: TableInfo) -> dict[str, str]:
    return {key: value for key, value in wanted.items() if info.properties.get(key) != value}


def changed_statistics(bundle: Bundle, info: TableInfo) -> dict[str, str]:
    table = (bundle, info.schema, info.partition_columns, info.properties)
    wanted = statistics_properties(*table, listed_properties(bundle))
    return _differing(wanted | {STALE_PROPERTY: "true"} if has_pii_statistics(*table) else wanted, info)


def changed_properties(bundle: Bundle, info: TableInfo) -> dict[str, str]:
    """The properties to set on an existing table."""
    stored, listed = info.properties, listed_properties(bundle)
    for_pii = statistics_properties(bundle, info.schema, info.partition_columns, stored, listed)
    wanted = {key: value for key, value in listed.items() if not properties.is_constraint(key) and key not in for_pii}
    if retention.FILES_PROPERTY in listed:
        wanted = retention.lengthened(stored, retention.of_files(listed)) | wanted
    elif retention.FILES_PROPERTY in stored and retention.of_log(listed) < retention.of_files(stored):
        wanted.pop(retention.LOG_PROPERTY, None)  # maintain has lengthened both, and Delta allows no shorter log
    if statistics.COLUMNS_PROPERTY in wanted and any(new not in info.schema for _, new in renames(bundle.ingestion)):
        wanted |= statistics.indexing(statistics.indexed(info.schema, wanted))  # Spark refuses a future name
    return _differing(wanted, info) | changed_statistics(bundle, info) | tags.once_moved(info)
