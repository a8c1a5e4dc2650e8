"""A dlt resource's hints about its table. The contract overrides them. Nothing here imports dlt."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from contractforge.contracts.ingestion import Ingestion
from contractforge.sql import types
from contractforge.sql.types import MAX_PRECISION, Column, Schema, SqlType

_TYPES = {"text": types.STRING, "json": types.STRING, "time": types.STRING, "bool": types.BOOLEAN}
_TYPES |= {"bigint": types.BIGINT, "double": types.DOUBLE, "date": types.DATE, "binary": types.BINARY}
_DEFAULT_SCALE = 9
_INSTEAD = {"schema_contract": "schema_policy", "references": "quality_rules.references"}


def _type(hints: Mapping[str, Any]) -> SqlType | None:
    kind = hints.get("data_type")
    if kind == "timestamp":
        return types.TIMESTAMP_NTZ if hints.get("timezone") is False else types.TIMESTAMP
    if kind == "decimal":
        precision, scale = hints.get("precision") or MAX_PRECISION, hints.get("scale")
        scale = _DEFAULT_SCALE if scale is None else scale
        return types.decimal(precision, scale) if 0 <= scale <= precision <= MAX_PRECISION else None
    return _TYPES.get(str(kind))


def hinted_types(table: Mapping[str, Any]) -> Schema:
    found = {name: _type(hints) for name, hints in table.get("columns", {}).items()}
    return Schema.of(Column(name, each) for name, each in found.items() if each)


def _marked(table: Mapping[str, Any], hint: str) -> list[str]:
    return [name for name, hints in table.get("columns", {}).items() if hints.get(hint)]


def unmet_hints(table: Mapping[str, Any], ingestion: Ingestion) -> Iterator[str]:
    """A warning for each hint under which dlt would build a different table than the contract does."""
    mode, traits, disposition = ingestion.mode, ingestion.mode.traits, table.get("write_disposition")
    new_names = {old.lower(): new.lower() for old, new in ingestion.column_mapping.items()}

    def differ(hinted: list[str], own: tuple[str, ...]) -> bool:
        return bool(hinted) and {new_names.get(n.lower(), n.lower()) for n in hinted} != set(map(str.lower, own))

    def unmet(hint: str, instead: str) -> str:
        return f"the dlt resource's {hint} has no effect; the contract's {instead} decides"

    is_history = table.get("x-merge-strategy") == "scd2"
    if (
        (disposition == "replace" and not traits.reads_whole_source)
        or (disposition == "merge" and (traits.only_adds_rows or is_history != traits.keeps_history))
        or disposition == "skip"
    ):
        yield unmet(f"write_disposition, {'scd2' if is_history else disposition},", f"mode, {mode},")
    if ingestion.keys and differ(keys := _marked(table, "primary_key"), ingestion.keys):
        yield unmet(f"primary_key, {', '.join(keys)},", f"key, {', '.join(ingestion.keys)},")
    if differ(keys := _marked(table, "merge_key"), ingestion.keys or ingestion.slice_columns):
        yield unmet(f"merge_key, {', '.join(keys)},", "replace_by")
    if (names := _marked(table, "hard_delete")) and not ingestion.delete_when:
        yield unmet(f"hard_delete on {names[0]}", "delete_when")
    if (names := _marked(table, "dedup_sort")) and not (ingestion.sequence_by or ingestion.transform.deduplicate):
        yield unmet(f"dedup_sort on {names[0]}", "sequence_by")
    yield from (unmet(hint, instead) for hint, instead in _INSTEAD.items() if table.get(hint))
