"""A bundle's `quality_rules` as the standard's constraints, `quality` entries and relationships."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.quality import THIS, OnQualityFail, Reference, Severity, parse_age
from contractforge.contracts.rule_names import ROW_RULES, name_for_column
from contractforge.odcs import custom
from contractforge.odcs.patterns import as_search
from contractforge.odcs.read_quality import EXPRESSION_FORM, QUERY_FORM
from contractforge.odcs.remainder import Values
from contractforge.odcs.yaml_text import filled

_REFERABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_LOAD_RULE_DESCRIPTIONS = {
    "max_drop_ratio": "How far the rows read may fall below the median of the last seven loads.",
    "max_removed_ratio": "The share of the table's rows that one load may remove.",
    "max_quarantined_ratio": "The share of a load's rows that may be set aside.",
}


def _typed(text: str | None, logical_type: str) -> Any:
    """The text as a number or a boolean, if the column has that type and the conversion is exact."""
    if logical_type == "boolean" and text in ("true", "false"):
        return text == "true"
    for kind in (int, float) if text and logical_type in ("integer", "number") else ():
        with suppress(ValueError, ArithmeticError):
            if Decimal(str(number := kind(text or ""))) == Decimal(text or "") and Decimal(text or "").is_finite():
                return number
    return text


def _is_moment(text: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.fromisoformat(text))
    return False


class RuleWriter:
    """Adds the rules to a table's entry in `schema`. A rule that the standard can't express becomes `custom`."""

    def __init__(self, bundle: Bundle, table: Values) -> None:
        self._ingestion, self._rules, self._table = bundle.ingestion, bundle.ingestion.quality_rules, table
        self._written = bundle.resolved.get("quality_rules", {})
        self._columns = {each["name"].lower(): each for each in table.get("properties", ())}
        self.service_levels: list[Values] = []

    def write(self) -> None:
        self._write_not_null()
        self._write_values()
        self._write_ranges()
        self._write_patterns()
        self._write_counts()
        self._write_sql()
        for reference, written in zip(self._rules.references, self._written.get("references", ()), strict=True):
            self._write_reference(reference, written)
        self._write_freshness()
        for key, description in _LOAD_RULE_DESCRIPTIONS.items():
            if key in self._written:
                self._custom(key, self._written[key], description)

    def _warns(self, key: str, name: str, default: Severity = Severity.QUARANTINE) -> bool:
        given = {each.lower(): severity for each, severity in self._rules.severities.items()}
        severity = given.get(name.lower()) or given.get(key) or default
        follows = key in ROW_RULES and severity is Severity.QUARANTINE
        return severity is Severity.WARN or (follows and self._ingestion.on_quality_fail is OnQualityFail.WARN)

    def _add(self, holder: Values, key: str, name: str, entry: Values, default: Severity = Severity.QUARANTINE) -> None:
        severity = "warning" if self._warns(key, name, default) else "error"
        holder.setdefault("quality", []).append(filled({"name": name, **entry, "severity": severity}))

    def _custom(self, key: str, setting: Any, description: str | None = None) -> None:
        entry = {
            "type": "custom",
            "engine": custom.ENGINE,
            "description": description,
            "implementation": {key: setting},
        }
        self._table.setdefault("quality", []).append(filled(entry))

    def _by_column(self, key: str) -> Iterable[tuple[Values, str, Any]]:
        """Each column's entry, with the name and setting of its rule."""
        for name, setting in self._written.get(key, {}).items():
            if name.lower() in self._columns and not PLACEHOLDER.search(str(setting)):
                yield self._columns[name.lower()], name_for_column(key, name), setting
            else:
                self._custom(key, {name: setting})

    def _write_not_null(self) -> None:
        for name in self._rules.not_null:
            if (column := self._columns.get(name.lower())) is None:
                self._custom("not_null", [name])
                continue
            result = name_for_column("not_null", name)
            column |= {} if self._warns("not_null", result) else {"required": True}
            self._add(column, "not_null", result, {"type": "library", "metric": "nullValues", "mustBe": 0})

    def _write_values(self) -> None:
        for column, name, values in self._by_column("accepted_values"):
            arguments = {"validValues": [_typed(each, column["logicalType"]) for each in values]}
            entry = {"type": "library", "metric": "invalidValues", "arguments": arguments, "mustBe": 0}
            self._add(column, "accepted_values", name, entry)

    def _write_ranges(self) -> None:
        for column, name, bounds in self._by_column("ranges"):
            kind = column["logicalType"]
            options = {f"{key}imum": _typed(text, kind) for key, text in bounds.items()}
            is_time = kind in ("date", "timestamp")
            fits = all(_is_moment(each) if is_time else type(each) in (int, float) for each in options.values())
            if fits and not self._warns("ranges", name):
                if kind == "timestamp" and len(options.get("maximum", "")) == len("2026-01-31"):
                    options["maximum"] += "T23:59:59.999999"  # as a maximum, a date includes its whole day
                column.setdefault("logicalTypeOptions", {}).update(options)
            else:
                self._custom("ranges", {name.removesuffix("_range"): bounds})

    def _write_patterns(self) -> None:
        for column, name, pattern in self._by_column("patterns"):
            if column["logicalType"] == "string" and not self._warns("patterns", name):
                column.setdefault("logicalTypeOptions", {})["pattern"] = as_search(pattern)
            else:
                entry = {"type": "library", "metric": "invalidValues", "arguments": {"pattern": as_search(pattern)}}
                self._add(column, "patterns", name, entry | {"mustBe": 0})

    def _write_counts(self) -> None:
        rules, traits = self._rules, self._ingestion.mode.traits
        for column, name, ratio in self._by_column("max_null_ratio"):
            entry = {"metric": "nullValues", "unit": "percent", "mustBeLessOrEqualTo": float(Decimal(str(ratio)) * 100)}
            self._add_count_rule(column, "max_null_ratio", name, entry, Severity.WARN)
        if rules.min_rows is not None:
            entry = {"metric": "rowCount", "mustBeGreaterOrEqualTo": rules.min_rows}
            self._add_count_rule(self._table, "min_rows", "min_rows", entry)
        primary_key = {name for name, column in self._columns.items() if column.get("primaryKey")}
        for key, names in (("unique_key", rules.unique_key), ("grain", self._ingestion.grain)):
            lowered = set(map(str.lower, names))
            if not names or (key == "grain" and lowered <= primary_key):
                continue
            # The standard's metric is about the whole table, and unique_key about one load.
            holds = traits.replaces_all_rows or key == "grain" or (primary_key and primary_key <= lowered)
            if holds and not traits.current_flag and lowered <= self._columns.keys():
                entry = {"metric": "duplicateValues", "arguments": {"properties": list(names)}, "mustBe": 0}
                self._add_count_rule(self._table, key, key, entry)
            elif key == "unique_key":
                self._custom(key, list(names), "These columns are unique within each load.")

    def _add_count_rule(
        self, holder: Values, key: str, name: str, entry: Values, default: Severity = Severity.ABORT
    ) -> None:
        self._add(holder, key, name, {"type": "library", **entry}, default)
        holder["quality"][-1] |= custom.entry(custom.RULE, key)

    def _write_sql(self) -> None:
        for rule, written in zip(self._rules.expressions, self._written.get("expressions", ()), strict=True):
            self._sql("expressions", written, str(rule.expression).strip().join(EXPRESSION_FORM), rule.severity)
        for query, written in zip(self._rules.queries, self._written.get("queries", ()), strict=True):
            text = THIS.sub("{object}", query.query).strip().removesuffix(";")
            self._sql("queries", written, text.join(QUERY_FORM), Severity.ABORT)

    def _sql(self, key: str, written: Values, query: str, default: Severity) -> None:
        if PLACEHOLDER.search(query):
            return self._custom(key, [written])
        entry = {"type": "sql", "description": written.get("message"), "query": query, "mustBe": 0}
        self._add(self._table, key, written["name"], entry, default)
        self._table["quality"][-1] |= custom.entry(custom.RULE, key)
        return None

    def _write_reference(self, reference: Reference, written: Values) -> None:
        other, own = reference.table.rpartition(".")[2], self._table["name"]
        names = [own, other, *(name for pair in reference.pairs for name in pair)]
        if not all(map(_REFERABLE.fullmatch, names)) or not set(map(str.lower, reference.columns)) <= set(
            self._columns
        ):
            return self._custom("references", [written])
        to = [f"{other}.{key}" for _, key in reference.pairs]
        if len(to) == 1:
            holder, sides = self._columns[reference.columns[0].lower()], dict[str, Any](to=to[0])
        else:
            holder, sides = self._table, {"from": [f"{own}.{name}" for name in reference.columns], "to": to}
        entry = {"type": "foreignKey", **sides, **custom.entry(custom.TABLE, reference.table)}
        holder.setdefault("relationships", []).append(entry)
        return None

    def _write_freshness(self) -> None:
        if (rule := self._rules.freshness) is None:
            return
        minutes, rest = divmod(int(parse_age(rule.max_age).total_seconds()), 60)
        column = self._columns.get(rule.column.lower())
        if column and column["logicalType"] in ("date", "timestamp") and minutes and not rest:
            self.service_levels.append(latency(minutes, f"{self._table['name']}.{column['name']}"))
        else:
            self._custom("freshness", self._written["freshness"])


def latency(minutes: int, element: str) -> Values:
    size, unit = next(pair for pair in ((1440, "d"), (60, "h"), (1, "minutes")) if minutes % pair[0] == 0)
    return {"property": "latency", "value": minutes // size, "unit": unit, "element": element}
