"""The YAML of a modelled contract."""

import yaml

from tests.model.reference.contract import GOOD

_TYPES = {"id": "bigint", "day": "bigint", "n": "bigint"}


def spelled(column, renamed):
    return f"{column}_2" if column in renamed else column


def contract_text(contract, day_type="bigint", **others):
    key, day, sequence, value, slice_ = (
        spelled(n, contract.renamed) for n in ("id", "day", "n", "v", contract.replace_by)
    )
    rules = {"accepted_values": {value: GOOD}} if contract.has_rule else {}
    written = {
        "source": {"type": "jsonl", "path": "rows.jsonl", "read": {"source_complete": True}},
        "target": {"schema": "s", "table": "t"},
        "mode": contract.mode,
        "select_columns": [spelled(name, contract.renamed) for name in contract.kept_columns],
        "merge_keys": [key] * contract.is_keyed,
        "watermark_columns": [day] * contract.has_watermark,
        "replace_by": [slice_] * contract.has_slices,
        "sequence_by": [sequence] * contract.has_sequence,
        "delete_when": "op = 'D'" * contract.has_deletions,
        "detect_deletes": contract.detects_deletes,
        "allow_empty": contract.allows_empty,
        "transform": {"derive": {"w": f"'{contract.w}'"} if contract.w else {}},
        "columns": _declared_columns(contract, _TYPES | {"day": day_type}) if contract.renamed else {},
        "drop_columns": ["w"] * contract.drops_w,
        "quality_rules": rules | ({"unique_key": key} if contract.has_identity else {}),
        "on_quality_fail": "quarantine",
    }
    return yaml.dump({name: value for name, value in (written | others).items() if value})


def _declared_columns(contract, types):
    return {
        spelled(name, contract.renamed): {"type": types.get(name, "string")}
        | ({"renamed_from": name} if name in contract.renamed else {})
        for name in (*contract.kept_columns, *["w"] * bool(contract.w))
    }
