"""The rules that each row passes or fails. A row that fails one can be quarantined."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot import exp

from contractforge.contracts.mentions import Mention, in_expression
from contractforge.contracts.quality import ExpressionRule, OnQualityFail, Severity
from contractforge.contracts.rule_names import name_for_column
from contractforge.quality.rule import Condition, Rule
from contractforge.sql import build
from contractforge.sql.dialect import ParsedSql, parse_expression
from contractforge.sql.types import FLOAT_KINDS, Column, Schema


class NotNull(Rule[tuple[str, ...]]):
    """The listed columns have a value, and so do the key, version, watermark and non-nullable columns."""

    key = "not_null"
    severity = Severity.QUARANTINE

    def conditions(self, schema: Schema) -> Iterator[Condition]:
        required = [schema[name] for name in self._required() if name in schema]
        ingestion = self.ingestion
        ordering = {
            n.lower() for n in (*ingestion.watermark_columns, *ingestion.version_columns, *ingestion.change_order)
        }
        for column in dict.fromkeys([*(schema[name] for name in self.setting), *required]):
            name, binding = column.name, column in required
            fails, reason = build.is_null(build.column(name)), f"{name} is null"
            if name.lower() in ordering and column.type.kind in FLOAT_KINDS:
                fails, reason = has_no_order(column), f"{name} is null, NaN or infinite"
            severity = self.severity_of(rule_name := name_for_column(self.key, name))
            severity = self.severity if binding and severity is Severity.WARN else severity
            yield Condition(rule_name, self.path, build.negate(fails), severity, reason, binding)

    def guaranteed(self) -> list[str]:
        """The columns in which no load writes a null."""
        lets_rows_pass = {Severity.WARN} | (
            {self.severity} if self.ingestion.on_quality_fail is OnQualityFail.WARN else set()
        )
        listed = (n for n in self.setting if self.severity_of(name_for_column(self.key, n)) not in lets_rows_pass)
        return [*self._required(), *listed]

    def _required(self) -> list[str]:
        """The columns without which a row can't be written."""
        ingestion = self.ingestion
        declared = [name for name, column in ingestion.columns.items() if not column.nullable]
        return [*ingestion.identifying_columns, *declared]


def has_no_order(column: Column) -> exp.Expr:
    """Whether a value is no use as a watermark or a sequence: null, NaN or infinite."""
    value = build.column(column.name)
    if column.type.kind not in FLOAT_KINDS:
        return build.is_null(value)
    return build.negate(build.is_true(build.operator(exp.LT, build.call("abs", value), float("inf"))))


class AcceptedValues(Rule[dict[str, tuple[str | None, ...]]]):
    """Each listed column holds one of its listed values, or null."""

    key = "accepted_values"
    severity = Severity.QUARANTINE

    def conditions(self, schema: Schema) -> Iterator[Condition]:
        for written, values in self.setting.items():
            name, value = schema[written].name, build.column(written)
            literals = (text.tree if isinstance(text, ParsedSql) else build.literal(text) for text in values)
            choices = [build.try_cast(literal, schema[written].type) for literal in literals]
            passes = build.any_of([build.is_null(value), exp.In(this=value, expressions=choices)])
            reason = f"{name} is not an accepted value"
            yield self.condition(name_for_column(self.key, name), [*self.path, written], passes, reason)


class Expressions(Rule[tuple[ExpressionRule, ...]]):
    """Conditions in SQL, each with its own name, severity and message."""

    key = "expressions"

    def columns(self) -> list[Mention]:
        return [
            mention
            for index, entry in enumerate(self.setting)
            for mention in in_expression([*self.path, index, "expression"], entry.expression)
        ]

    def conditions(self, schema: Schema) -> Iterator[Condition]:
        for index, entry in enumerate(self.setting):
            path, reason = [*self.path, index, "expression"], entry.message or f"not true: {entry.expression}"
            severity = self.severity_of(entry.name, entry.severity)
            yield Condition(entry.name, path, parse_expression(entry.expression), severity, reason)
