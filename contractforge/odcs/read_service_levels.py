"""A contract's `slaProperties`, as a table's expected frequency, freshness SLA and freshness rule."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from typing import Any

from open_data_contract_standard.model import ServiceLevelAgreementProperty

from contractforge.contracts.quality import parse_age
from contractforge.odcs.notes import UnenforceableError
from contractforge.odcs.read_relationships import column_at
from contractforge.odcs.rule_set import RuleSet
from contractforge.odcs.tables import Field, find_table
from contractforge.sql.types import DATETIME_KINDS

FREQUENCIES = {"hourly": (1, "h"), "daily": (1, "d"), "weekly": (7, "d"), "monthly": (1, "month")}
_MINUTES = {
    "ms millisecond": 1 / 60_000, "s sec second": 1 / 60, "m min minute": 1, "h hr hour": 60, "d day": 1440,
    "w week": 10_080, "mo month": 43_200, "y yr year": 525_600,
}  # fmt: skip
_UNITS = {form: minutes for names, minutes in _MINUTES.items() for n in names.split() for form in (f"{n}s", n)} | {
    "ms": 1 / 60_000
}


def _minutes(value: Any, unit: str | None) -> float:
    text = f"{value} {unit or ''}".strip()
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]+)", text.lower())
    if found and found[2] in _UNITS and float(found[1]):
        return float(found[1]) * _UNITS[found[2]]
    return parse_age(text).total_seconds() / 60


def _elements(rules: RuleSet, written: str) -> list[Field | None]:
    """The parts of this table that a service level is about. None stands for the whole table."""
    table, found = rules.table, list[Field | None]()
    for element in (part.strip() for part in written.split(",")):
        if not element or find_table(element, table, rules.tables) is table:
            found.append(None)
        elif len(table.contract.schema_ or ()) == 1 and (field := table.find(element)):
            found.append(field)
        elif not find_table(element, table, rules.tables):
            try:
                holder, field = column_at(element, table, rules.tables)
                found += [field] if holder is table else []
            except UnenforceableError as error:
                rules.notes.not_enforced.append(
                    f"a service level's element: {error}, so it is taken for the whole table"
                )
                holder_named = find_table(element.partition(".")[0], table, rules.tables)
                found += [None] if holder_named in (None, table) else []
    return found


def add_service_level(rules: RuleSet, level: ServiceLevelAgreementProperty, values: dict[str, Any]) -> None:
    table, name = rules.table, (level.property or "").lower()
    if name not in ("latency", "ly", "freshness", "frequency", "fy"):
        return rules.notes.leave("slaProperties", level.property or "")
    for field in _elements(rules, level.element or table.contract.slaDefaultElement or ""):
        if name in ("frequency", "fy"):
            word = str(level.value).lower()
            with suppress(ValueError):
                minutes = _minutes(level.value, level.unit)
                word = next((key for key, every in FREQUENCIES.items() if _minutes(*every) == minutes), word)
            if word in FREQUENCIES:
                values["expected_frequency"] = word
            else:
                rules.notes.leave("slaProperties", f"frequency of {level.value} {level.unit or ''}".strip())
            continue
        with rules.or_listed(f"{table.name}: {name}"):
            whole = math.ceil(_minutes(level.value, level.unit))
            if field is None or not table.remainder:
                values["freshness_sla_minutes"] = min(whole, values.get("freshness_sla_minutes", whole))
            if field and (field.type.kind not in DATETIME_KINDS or "freshness" in rules.values):
                raise UnenforceableError(f"only one date or time is checked for its age, and {field.name} is not it")
            if field:
                rules.values["freshness"] = {"column": field.name, "max_age": _age_text(whole)}
    return None


def _age_text(minutes: int) -> str:
    size, unit = next(pair for pair in ((1440, "day"), (60, "hour"), (1, "minute")) if minutes % pair[0] == 0)
    return f"{minutes // size} {unit}{'s' if minutes != size else ''}"
