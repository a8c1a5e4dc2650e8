"""Checks that span several keys of an ingestion contract."""

from __future__ import annotations

import re
from collections.abc import Iterator

from contractforge.contracts.change_checks import change_errors, change_warnings
from contractforge.contracts.column_changes import column_change_errors
from contractforge.contracts.execution_checks import execution_errors
from contractforge.contracts.expressions import expression_errors
from contractforge.contracts.fields import Finding, repeats, under
from contractforge.contracts.file_options import option_errors, option_warnings
from contractforge.contracts.ingestion import RESERVED_COLUMNS, IdempotencyPolicy, Ingestion
from contractforge.contracts.modes import Traits
from contractforge.contracts.path_checks import changed_file_errors
from contractforge.contracts.refresh_checks import refresh_errors
from contractforge.contracts.removal_checks import removal_errors, removal_warnings
from contractforge.contracts.rule_checks import rule_errors, rule_warnings
from contractforge.contracts.shape import shape_errors
from contractforge.contracts.source_checks import source_errors, source_warnings


def ingestion_errors(ingestion: Ingestion) -> Iterator[Finding]:
    yield from under(["source"], source_errors(ingestion.source))
    if ingestion.source.file_format:
        yield from under(["source"], option_errors(ingestion.source))
    yield from _mode_errors(ingestion)
    yield from changed_file_errors(ingestion)
    yield from removal_errors(ingestion)
    yield from change_errors(ingestion)
    yield from refresh_errors(ingestion)
    yield from execution_errors(ingestion)
    yield from _name_errors(ingestion)
    yield from rule_errors(ingestion)
    yield from column_change_errors(ingestion)
    for kind in (kind for kind in ingestion.subjects or () if not re.fullmatch(r"[\w-]+", kind)):
        yield ["subjects", kind], "a kind of person is one word, such as customer"
    yield from expression_errors(ingestion)
    if ingestion.reshaping:
        path, shape = ingestion.reshaping
        yield from under(path, shape_errors(shape, list(ingestion.schemas), ingestion.layer))
    layout = ingestion.extensions.databricks
    if set(map(str.lower, layout.zorder_columns)) & set(map(str.lower, layout.partition_columns)):
        yield ["extensions", "databricks", "zorder_columns"], "a partition column can't also be z-ordered"
    if ingestion.shape and ingestion.transform.shape:
        yield ["shape"], "give shape here or under transform, not both"
    if ingestion.idempotency_policy is not IdempotencyPolicy.ALWAYS_RUN and not ingestion.idempotency_key:
        yield ["idempotency_policy"], "needs an idempotency_key"


def _mode_errors(ingestion: Ingestion) -> Iterator[Finding]:
    mode, traits, read = ingestion.mode, ingestion.mode.traits, ingestion.source.read
    if traits.needs_keys and not ingestion.keys:
        yield ["mode"], f"{mode} needs {' or '.join(traits.keys_from)}: the columns that identify a row"
    if traits.compares_hash_keys and ingestion.hash_strategy == "explicit" and not ingestion.hash_keys:
        yield ["hash_strategy"], "explicit needs hash_keys"
    if traits.deactivates_absent_keys and not (read.source_complete or read.full_snapshot or ingestion.reads_changes):
        yield ["mode"], f"{mode} deactivates absent keys, so it needs source.read.source_complete: true"
    if traits.reads_whole_source and ingestion.watermark_columns:
        yield ["watermark_columns"], f"not valid with {mode}, which needs all of the source's rows"
    if traits.reads_whole_source and ingestion.source.tracks_files:
        yield ["mode"], f"{mode} needs all of the source's rows, and incremental_files reads only the new ones"
    if ingestion.watermark_lookback and not ingestion.watermark_columns:
        yield ["watermark_lookback"], "needs watermark_columns"
    excluded = {name.lower() for name in ingestion.hash_exclude_columns}
    if ingestion.listed_compared and excluded >= {name.lower() for name in ingestion.listed_compared}:
        yield ["hash_exclude_columns"], "excludes every compared column, so no change would ever be loaded"


def _name_errors(ingestion: Ingestion) -> Iterator[Finding]:
    taken = (*RESERVED_COLUMNS, *ingestion.mode.added_columns)
    made = [(["column_mapping", old], new) for old, new in ingestion.column_mapping.items()]
    for block in ("derive", "composite_keys"):
        made += [(["transform", block, name], name) for name in getattr(ingestion.transform, block)]
    yield from ((path, f"'{name}' is a reserved column name") for path, name in made if name.lower() in taken)
    conditions = list(ingestion.quality_rules.sql_conditions())
    for path, rule in (conditions[index] for index in repeats(rule.name for _, rule in conditions)):
        yield [*path, "name"], f"another rule is named '{rule.name}'"


def _effects_of_keys(traits: Traits) -> dict[str, bool]:
    """For each contract key that only some modes read, whether this mode does."""
    return {
        "merge_keys": traits.needs_keys,
        "hash_keys": traits.compares_hash_keys,
        "hash_strategy": traits.compares_hash_keys,
        "hash_exclude_columns": "row_hash" in traits.columns,
        "watermark_lookback": traits.matches_stored_rows and not traits.reads_whole_source,
        **{key: traits.keeps_history for key in Ingestion.model_fields if key.startswith("scd2_")},
    }


def ingestion_warnings(ingestion: Ingestion) -> Iterator[Finding]:
    yield from under(["source"], source_warnings(ingestion.source))
    if ingestion.source.file_format:
        yield from under(["source"], option_warnings(ingestion.source))
    effects = _effects_of_keys(ingestion.mode.traits)
    effects["merge_keys"] |= ingestion.extensions.databricks.merge_strategy == "replace_partitions"
    for key, has_effect in effects.items():
        if not has_effect and getattr(ingestion, key) != Ingestion.model_fields[key].default:
            yield [key], f"has no effect in {ingestion.mode} mode"
    yield from removal_warnings(ingestion)
    yield from change_warnings(ingestion)
    yield from rule_warnings(ingestion)
    if (incremental := ingestion.source.incremental) and not ingestion.watermark_columns:
        yield ["source", "incremental"], "names no watermark_column, so every run starts from the same value"
    elif (
        incremental
        and ingestion.source.is_api
        and not (incremental.watermark_param or incremental.watermark_header or incremental.watermark_body_field)
    ):
        yield ["source", "incremental"], "has no watermark_param, header or body field, so every run reads all pages"
    if ingestion.watermark_columns and ingestion.source.tracks_files:
        message = "a late file's rows from before the watermark are not loaded; files need no watermark"
        yield ["watermark_columns"], message
    identifying = {name.lower() for names in ingestion.subject_columns.values() for name in names}
    for name in (name for name in ingestion.watermark_columns if name.lower() in identifying):
        yield ["watermark_columns"], f"{name} identifies a person, and no erasure removes a watermark from the evidence"
    if ingestion.hash_strategy == "all_columns_except" and ingestion.merge_keys and ingestion.hash_keys:
        yield ["hash_keys"], "has no effect: hash_strategy all_columns_except compares every column"
    if "delta.enableTypeWidening" in ingestion.extensions.databricks.delta_properties:
        path = ["extensions", "databricks", "delta_properties", "delta.enableTypeWidening"]
        yield path, "not set; allow_type_widening widens a type without it"
