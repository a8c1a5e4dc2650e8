"""The entries of `quality`: library metrics, SQL, and the rules that an export wrote."""

from __future__ import annotations

import re
from decimal import Decimal
from textwrap import shorten
from typing import Any

from open_data_contract_standard.model import DataQuality
from pydantic import ValidationError

from contractforge.contracts.documents import merged
from contractforge.contracts.fields import findings_of
from contractforge.contracts.quality import QualityRules
from contractforge.odcs import custom
from contractforge.odcs.notes import UnenforceableError
from contractforge.odcs.read_constraints import Value, duplicates_query, is_one_of, require_one_of, require_pattern
from contractforge.odcs.read_sql import spark_query
from contractforge.odcs.rule_set import THIS_TABLE, RuleSet, literal, matches
from contractforge.odcs.yaml_text import plain
from contractforge.sql.types import BOOLEAN, DOUBLE, NUMBER_KINDS, Kind

EXPRESSION_FORM = ("SELECT count(*) FROM {object} WHERE NOT coalesce((\n", "\n), false)")
QUERY_FORM = ("SELECT count(*) FROM (\n", "\n) AS offending")
"""The SQL that an export puts around an expression or a query, to count the rows that fail it."""

_OPERATORS = {
    "mustBe": "observed = {}",
    "mustNotBe": "observed <> {}",
    "mustBeGreaterThan": "observed > {}",
    "mustBeGreaterOrEqualTo": "observed >= {}",
    "mustBeLessThan": "observed < {}",
    "mustBeLessOrEqualTo": "observed <= {}",
    "mustBeBetween": "observed >= {} AND observed <= {}",
    "mustNotBeBetween": "(observed < {} OR observed > {})",
}
_NAMES_BEFORE_3_1 = {
    "nullCheck": "nullValues",
    "nullCount": "nullValues",
    "missingCount": "missingValues",
    "validValues": "invalidValues",
    "invalidCount": "invalidValues",
    "duplicateCount": "duplicateValues",
    "uniqueCheck": "duplicateValues",
    "countCheck": "rowCount",
}
_METRICS = ("nullValues", "missingValues", "invalidValues", "duplicateValues", "rowCount")
_LABEL_CHARACTERS = 70
_WARNINGS = ("info", "information", "warn", "warning", "low", "minor")


class _Check:
    """One `quality` entry of a table or a column."""

    def __init__(self, rules: RuleSet, written: DataQuality, value: Value | None) -> None:
        self.rules, self.written, self.value = rules, written, value
        self.metric = written.metric or _NAMES_BEFORE_3_1.get(written.rule or "", written.rule)
        self.limits = {key: limit for key in _OPERATORS if (limit := getattr(written, key)) is not None}
        self.arguments = written.arguments or {}
        self.severity = "warn" if (written.severity or "").lower() in _WARNINGS else None
        self.unit = (written.unit or "rows").lower()
        self.is_percent = self.unit in ("percent", "percentage", "%")
        self.kind = written.type or ("library" if self.metric else "text")
        self.name = (
            written.name
            or written.id
            or "_".join(filter(None, [value.label if value else "", self.metric or self.kind]))
        )

    @property
    def requires_zero(self) -> bool:
        none = [{"mustBe": 0}, {"mustBeLessOrEqualTo": 0}, *([] if self.is_percent else [{"mustBeLessThan": 1}])]
        return self.limits in none or (not self.limits and self.written.rule is not None)

    def add(self) -> None:
        written = self.written
        if self.kind == "custom" and written.engine == custom.ENGINE and isinstance(written.implementation, dict):
            self._add_keys(written.implementation)
        elif self.kind in ("custom", "text"):
            raise UnenforceableError(f"it is for {written.engine}" if self.kind == "custom" else "it is only a text")
        elif self._add_as_exported(custom.value_of(written, custom.RULE)):
            return
        elif self.value and self.value.is_repeated and not self._is_row_rule():
            raise UnenforceableError("it counts values inside an array or a map")
        elif self.kind == "sql":
            self._add_sql()
        elif self.metric not in _METRICS:
            raise UnenforceableError(f"{self.metric} is not a metric of the standard")
        elif self._is_row_rule():
            self._add_for_rows()
        else:
            self._add_for_table()

    def _is_row_rule(self) -> bool:
        return self.metric in _METRICS[:3] and self.requires_zero

    def _add_keys(self, keys: dict[str, Any]) -> None:
        try:
            keys = QualityRules.model_validate(keys).model_dump(mode="json", exclude_defaults=True)
        except ValidationError as error:
            path, message = findings_of(error)[0]
            raise UnenforceableError(f"{'.'.join(map(str, path))}: {message}") from None
        values = self.rules.values
        joined = {key: [*values.get(key, ()), *items] for key, items in keys.items() if isinstance(items, list)}
        self.rules.values = plain(merged(values, keys | joined))

    def _add_as_exported(self, key: Any) -> bool:
        """Restore an exported rule under its key. False if the entry was not exported, or no longer fits that key."""
        rules, limits, written, column = self.rules, self.limits, self.written, self.value and self.value.column
        if key in ("expressions", "queries") and self.kind == "sql" and self.requires_zero:
            form = EXPRESSION_FORM if key == "expressions" else QUERY_FORM
            before, after = (r"\s*".join(map(re.escape, part.split())) for part in form)
            if not (found := re.fullmatch(rf"\s*{before}\s*(.*?)\s*{after}\s*", written.query or "", re.DOTALL)):
                return False
            text = (
                {"expression": found[1]}
                if key == "expressions"
                else {"query": found[1].replace("{object}", THIS_TABLE)}
            )
            rules.add_named(key, {"name": self.name, **text, "message": written.description}, self.severity)
            return True
        if key == "max_null_ratio" and column and self.is_percent and list(limits) == ["mustBeLessOrEqualTo"]:
            ratio = float(Decimal(str(limits["mustBeLessOrEqualTo"])) / 100)
            return self.metric == "nullValues" and rules.add_for_column(
                key, column, ratio, None if self.severity else "abort"
            )
        if key == "min_rows" and self.metric == "rowCount" and list(limits) == ["mustBeGreaterOrEqualTo"]:
            rules.values[key] = limits["mustBeGreaterOrEqualTo"]
        elif key in ("unique_key", "grain") and self.metric == "duplicateValues" and self.requires_zero:
            rules.values[key] = [each.column for each in self._key()]
        else:
            return False
        rules.set_severity(key, None if key == "grain" else self.severity)
        return True

    def _column(self) -> Value:
        if self.value is None:
            raise UnenforceableError(f"{self.metric} belongs on a column")
        return self.value

    def _key(self) -> list[Value]:
        if self.value:
            return [self.value]
        table, names = self.rules.table, self._listed("properties")
        fields = [table.find(str(name)) for name in names] if names else list(table.fields)
        if None in fields or not fields:
            raise UnenforceableError(f"{table.name} lacks one of the columns {', '.join(map(str, names))}")
        return [Value.of(each) for each in fields if each]

    def _listed(self, argument: str) -> list[Any]:
        given = self.arguments.get(argument, [])
        return given if isinstance(given, list) else [given]

    def _counted_condition(self) -> str:
        """The SQL condition that is true of each value that the metric counts."""
        value = self._column()
        if self.metric == "nullValues":
            return f"{value.sql} IS NULL"
        if self.metric == "missingValues":
            missing = self._listed("missingValues") or [None, ""]
            terms = [f"{value.sql} IS NULL"] if None in missing else []
            if possible := [each for each in missing if each is not None and _can_hold(value, each)]:
                terms.append(f"coalesce({is_one_of(value, possible)}, FALSE)")
            return " OR ".join(terms) or "FALSE"
        return f"{value.sql} IS NOT NULL AND NOT ({' AND '.join(self._validity())})"

    def _validity(self) -> list[str]:
        value, terms = self._column(), []
        if "validValues" in self.arguments:
            terms.append(is_one_of(value, self._listed("validValues")))
        if "pattern" in self.arguments:
            terms.append(matches(value.sql, value.type, str(self.arguments["pattern"])))
        if not terms:
            raise UnenforceableError("its arguments have neither validValues nor pattern")
        return terms

    def _add_for_rows(self) -> None:
        rules, value, severity = self.rules, self._column(), self.severity
        if self.metric == "invalidValues" and self.arguments.keys() & {"validValues", "pattern"}:
            if "validValues" in self.arguments:
                require_one_of(rules, value, self._listed("validValues"), severity)
            if "pattern" in self.arguments:
                require_pattern(rules, value, str(self.arguments["pattern"]), severity)
        elif not (
            self.metric == "nullValues"
            and value.column
            and rules.add_for_column("not_null", value.column, None, severity)
        ):
            rules.add_expression(
                self.name, value.on_the_row(f"NOT ({self._counted_condition()})"), severity, self.written.description
            )

    def _add_for_table(self) -> None:
        if not self.is_percent and self.unit not in ("rows", "row", "count"):
            raise UnenforceableError(f"its unit, {self.unit}, is neither rows nor percent")
        if self.metric == "rowCount":
            if self.is_percent:
                raise UnenforceableError("a row count in percent has nothing to be a share of")
            return self._compare(f"SELECT count(*) FROM {THIS_TABLE}")
        if self.metric == "duplicateValues":
            repeats = duplicates_query([each.sql for each in self._key()])
            if self.requires_zero:
                return self.rules.add_query(self.name, repeats, self.severity, self.written.description)
            count = f"SELECT coalesce(sum(copies - 1), 0) FROM ({repeats}) AS repeats"
        else:
            count = f"SELECT count(*) FROM {THIS_TABLE} WHERE {self._counted_condition()}"
        share = f"SELECT 100 * ({count}) / (SELECT greatest(count(*), 1) FROM {THIS_TABLE})"
        return self._compare(share if self.is_percent else count)

    def _add_sql(self) -> None:
        query = spark_query(self.rules, self.written.query or "", self.value.sql if self.value else None)
        kinds = [column.type.kind for column in self.rules.plan(query)[0]]
        if len(kinds) != 1 or kinds[0] not in (*NUMBER_KINDS, Kind.BOOLEAN):
            raise UnenforceableError("its query must give one number, or true or false")
        self._compare(query, is_boolean=kinds[0] is Kind.BOOLEAN)

    def _compare(self, query: str, *, is_boolean: bool = False) -> None:
        """Add a query that returns the observed value if it breaks a limit, or is null."""
        if not self.limits:
            raise UnenforceableError("it has no operator, such as mustBe")
        terms = []
        for key, limit in self.limits.items():
            limits = sorted(limit) if isinstance(limit, list) and "Between" in key else [limit]
            as_flag = is_boolean and str(limit).lower() in ("true", "false")
            term = _OPERATORS[key].format(*(literal(each, BOOLEAN if as_flag else DOUBLE) for each in limits))
            terms.append(term.replace("observed", "CAST(observed AS INT)") if is_boolean and not as_flag else term)
        allowed = " AND ".join(terms)
        text = f"SELECT observed FROM (SELECT (\n{query}\n) AS observed) AS measured"
        text += f"\nWHERE observed IS NULL OR NOT ({allowed})"
        said = f"{self.metric or 'the query'}{' in percent' if self.is_percent else ''} must give {allowed}"
        message = f"{self.written.description.strip()} ({said})" if self.written.description else said
        self.rules.add_query(self.name, text, self.severity, message)


def _can_hold(value: Value, item: Any) -> bool:
    try:
        return bool(literal(item, value.type))
    except UnenforceableError:
        return False


def add_quality(rules: RuleSet, entries: list[DataQuality] | None, value: Value | None = None) -> None:
    for written in entries or ():
        check = _Check(rules, written, value)
        place = ".".join(filter(None, [rules.table.name, value.label if value else ""]))
        label = written.name or written.id or written.metric or written.rule or written.description
        label = shorten(label or written.query or check.kind, _LABEL_CHARACTERS, placeholder=" ...")
        with rules.or_listed(f"{place}: the rule '{label}'"):
            check.add()
        if written.schedule:
            rules.notes.leave("a rule's schedule (rules run with each load)", place)
