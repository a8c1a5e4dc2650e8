"""A few of a run's rejected rows, in a form that may be shown."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from typing import Any

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.governance.likely_pii import suggested_by_name
from contractforge.governance.personal_data import ALL, lineage_of, personal_columns
from contractforge.ingestion.bad_values import KNOWN_KEY, TEXT_KEY
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.quality.registry import rules_of
from contractforge.quality.rule import Condition, UnfitRuleError
from contractforge.sql.types import STRING, Schema
from contractforge.workspace import Workspace

_MOST_RULES, _MOST_COLUMNS, _LONGEST = 20, 40, 80
_ADDRESS_OR_JSON = re.compile(r"[^@\s]@[^@\s]|^\s*[\[{]")


def quarantine_sample(
    bundle: Bundle, workspace: Workspace, run_id: str, loader: Loader, size: int, rules: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """For each row: its `rules` and `reason`, its `cells` as text, and the names of the columns that are `hidden`.

    With `rules`, there are up to `size` rows for each of them.
    """
    ledger = workspace.ledger(bundle.evidence_home)
    wanted: Sequence[str | None] = rules[:_MOST_RULES] or [None]
    rows = {row.row_fingerprint: row for rule in wanted for row in ledger.quarantine_sample(bundle, run_id, size, rule)}
    personal = personal_columns(bundle, loader.may_write, workspace.catalog)
    if not (rows and (table := workspace.store.open(bundle.target))):
        return []
    checked = _checked_columns(bundle, table.schema)
    is_by_position = any(
        each.ingestion.source.file_format in ("csv", "excel") for each in lineage_of(bundle, loader.may_write) or ()
    )
    sample = []
    for row in rows.values():
        record = json.loads(row.record_payload, parse_float=Decimal)
        if KNOWN_KEY in record:
            has_pii = bool(personal) or any(map(suggested_by_name, record))
            sample.append(
                {"rules": row.rule_name, "reason": row.error_reason, **_bad_row(record, table.schema, has_pii)}
            )
            continue
        # A flattened struct's fields start with its name.
        pii = [n for n in record if ALL in personal or n.lower().startswith(tuple(personal)) or suggested_by_name(n)]
        pii += [n for n in record if n not in (*pii, DELETES) and n not in table.schema]  # a dropped column may be PII
        broken = [columns for name, columns in checked.items() if f",{name}," in f",{row.rule_name},"]
        misplaced = _misplaced(record, pii, broken, is_by_position) if pii else []
        texts = [name for name in misplaced if name not in table.schema or table.schema[name].type == STRING]
        sample.append({"rules": row.rule_name, "reason": row.error_reason, **_shown(record, pii, texts)})
    return sample


def _bad_row(record: Mapping[str, Any], table: Schema, has_pii: bool) -> dict[str, Any]:
    """A row that could not be parsed or converted. It has the source's column names, and its values may be shifted."""
    values = {name: value for name, value in record.items() if not name.startswith(INTERNAL_PREFIX)}
    values = {"line": record[TEXT_KEY]} if record.get(TEXT_KEY) else values
    return _shown(values, [name for name in values if has_pii or record.get(TEXT_KEY) or name not in table], [])


def _checked_columns(bundle: Bundle, schema: Schema) -> dict[str, set[str]]:
    """Rule name to the columns that the rule reads, in lower case."""
    ingestion = bundle.with_parameters(lambda kind, name: "", rules_only=True).ingestion
    conditions = list[Condition]()
    for rule in rules_of(ingestion):
        with suppress(UnfitRuleError):  # the contract was edited after the load
            conditions += rule.conditions(schema)
    return {each.name: {name.name.lower() for name in each.passes.find_all(exp.Identifier)} for each in conditions}


def _misplaced(
    record: Mapping[str, Any], pii: Sequence[str], broken: Sequence[Set[str]], is_by_position: bool
) -> list[str]:
    """The columns of a rejected row that may hold a PII value which belongs in another column."""
    names = list(record)
    faulty = [name for name in names if isinstance(record[name], str) and any(name.lower() in c for c in broken)]
    if not is_by_position:
        return faulty
    # A missing or surplus field moves the fields after it, which often leaves a gap or breaks several rules.
    if len(broken) != 1 or any(value in (None, "") for value in record.values()):
        return names
    places = [names.index(name) for name in (*pii, *faulty)]
    return names[min(places) : max(places) + 1] if faulty else []


def _shown(record: Mapping[str, Any], pii: Sequence[str], misplaced: Sequence[str]) -> dict[str, Any]:
    texts = {name: _as_text(value) for name, value in record.items() if value is not None}
    copies = [texts[name].lower() for name in pii if len(texts.get(name, "")) > 2]
    hidden = [
        name
        for name, text in texts.items()
        if name in (*pii, *misplaced) or _ADDRESS_OR_JSON.search(text) or any(copy in text.lower() for copy in copies)
    ]
    names = list(record)[:_MOST_COLUMNS]
    visible = {name: text[:_LONGEST] + "…" * (len(text) > _LONGEST) for name, text in texts.items()}
    return {
        "cells": {name: None if name in hidden else visible.get(name) for name in names},
        "hidden": [name for name in names if name in hidden],
    }


def _as_text(value: Any) -> str:
    return str(value) if isinstance(value, str | Decimal) else json.dumps(value, default=str)
