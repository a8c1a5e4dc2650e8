"""The columns that a contract needs in the source, in the rows and in the table, and the errors for missing ones."""

from __future__ import annotations

from collections.abc import Sequence

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import retired_names
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion
from contractforge.contracts.mentions import Mention, columns_in, in_expression, in_keys, in_list
from contractforge.ingestion.columns import absent
from contractforge.quality import registry
from contractforge.quality.load_rules import RequiredColumns

_LISTS_OF_COLUMNS = (
    *("merge_keys", "replace_by", "sequence_by", "hash_keys", "hash_exclude_columns", "scd2_change_columns"),
    *("watermark_columns", "grain"),
)


def source_mentions(ingestion: Ingestion) -> list[Mention]:
    """The columns that select, rename and the transforms need, except the columns that they create."""
    transform = ingestion.transform
    found = in_keys(["transform", "cast"], transform.cast)
    found += in_keys(["transform", "standardize"], transform.standardize)
    found += in_expression(["filter_expression"], ingestion.filter_expression)
    for name, text in transform.derive.items():
        found += in_expression(["transform", "derive", name], text)
    made = {name.lower() for name in (*ingestion.column_mapping.values(), *transform.derive)}
    first = in_list(["select_columns"], ingestion.select_columns)
    first += in_keys(["column_mapping"], ingestion.column_mapping)
    if ingestion.reshaping:  # the transforms then refer to the shape's output
        return first
    return first + [(path, name) for path, name in found if name.lower() not in made]


def row_mentions(ingestion: Ingestion) -> list[Mention]:
    """The columns that keys and rules need in the rows of each run."""
    found = in_keys(["columns"], ingestion.columns)
    for key in _LISTS_OF_COLUMNS:
        found += in_list([key], getattr(ingestion, key))
    for kind, names in (ingestion.subjects or {}).items():
        found += in_list(["subjects", kind], names)
    found += [([*ingestion.execution.path, "column"], name) for name in ingestion.window_columns]
    for key in ("scd2_effective_from_column", "scd2_sequence_by"):
        found += [([key], name)] if (name := getattr(ingestion, key)) else []
    found += in_expression(["scd2_apply_as_deletes"], ingestion.scd2_apply_as_deletes)
    if deduplicate := ingestion.transform.deduplicate:
        found += in_list(["transform", "deduplicate", "keys"], deduplicate.keys)
        for ordering in deduplicate.order_by:
            found += [(["transform", "deduplicate", "order_by"], name) for name in columns_in(ordering.term())]
    found += registry.mentions(ingestion)
    technical = {*RESERVED_COLUMNS, *ingestion.mode.added_columns}
    may_name_technical = ("hash_exclude_columns", "columns")
    return [(path, name) for path, name in found if not (path[0] in may_name_technical and name.lower() in technical)]


def table_mentions(bundle: Bundle) -> list[Mention]:
    """The columns that annotations and access need in the table."""
    found = in_keys(["annotations", "columns"], bundle.annotations.columns) if bundle.annotations else []
    for key in ("partition_columns", "cluster_columns", "zorder_columns"):
        found += in_list(["extensions", "databricks", key], getattr(bundle.ingestion.extensions.databricks, key))
    if access := bundle.access:
        for index, row_filter in enumerate(access.row_filters):
            found += in_list(["access", "row_filters", index, "columns"], row_filter.columns)
        for index, mask in enumerate(access.column_masks):
            found.append((["access", "column_masks", index, "column"], mask.column))
            found += in_list(["access", "column_masks", index, "using_columns"], mask.using_columns)
        for index, test in enumerate(access.expect):
            found += in_list(["access", "expect", index, "masked"], test.masked)
            found += in_list(["access", "expect", index, "unmasked"], test.unmasked)
            found += in_expression(["access", "expect", index, "rows"], test.rows)
    return found


def column_errors(
    bundle: Bundle, produced: Sequence[str], existing: Sequence[str] = (), *, is_judged: bool = False
) -> list[Finding]:
    """Errors for the columns that the contract names and the rows lack.

    `existing` are the table's current columns, which annotations and access may name even if the run doesn't supply
    them. `is_judged` means that `required_columns` was already checked as a rule, which may warn or be accepted.
    """
    ingestion, target = bundle.ingestion, str(bundle.target)
    rule = RequiredColumns(ingestion)
    excused = rule.columns() if is_judged or rule.only_warns else []
    needed = [each for each in row_mentions(ingestion) if each not in excused]
    stored = {name.lower() for name in existing}
    errors = list(absent((each for each in needed if each[1].lower() not in stored), produced, target))
    errors += absent((each for each in needed if each[1].lower() in stored), produced, "the source")
    retired = retired_names(ingestion)
    staying = [name for name in existing if name.lower() not in retired]
    errors += absent(table_mentions(bundle), [*produced, *ingestion.mode.added_columns, *staying], target)
    if stale := {name: new for name in produced if (new := retired.get(name.lower()))}:
        for old, new in stale.items():
            has_both = new.lower() in map(str.lower, produced)
            remedy = f"add column_mapping: {{{old}: {new}}}"
            if has_both:
                joining = f". But if some files have {old} and others {new}, {remedy} instead"
                remedy = f"put {old} in drop_columns{joining if ingestion.source.file_format else ''}"
            errors.append((["columns", new, "renamed_from"], f"the rows still have {old}; {remedy}"))
        produced = [name for name in produced if name not in stale]
    declared = {name.lower() for name in ingestion.columns}
    if declared and (extra := [name for name in produced if name.lower() not in declared]):
        errors.append((["columns"], f"the rows also have {', '.join(extra)}; declare that here, or use select_columns"))
    return errors


def replay_mentions(ingestion: Ingestion) -> list[Mention]:
    """The columns that a quarantined row needs. It may be older than a nullable column of `columns`."""
    optional = [["columns", name] for name, column in ingestion.columns.items() if column.nullable]
    return [(path, name) for path, name in row_mentions(ingestion) if list(path) not in optional]
