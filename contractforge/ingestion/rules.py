"""A contract's row-level quality rules, written and implied, each as a condition that a good row meets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.quality import OnQualityFail, Severity
from contractforge.sql import build
from contractforge.sql.dialect import ParsedSql, parse_expression
from contractforge.sql.types import Schema


@dataclass(frozen=True)
class Rule:
    name: str
    path: KeyPath
    passes: exp.Expr
    severity: Severity
    reason: str
    binding: bool = False
    """A row that breaks it can't be written, whatever `on_quality_fail` says."""

    def effect(self, on_fail: OnQualityFail) -> OnQualityFail:
        if self.severity is not Severity.QUARANTINE:
            return OnQualityFail.FAIL if self.severity is Severity.ABORT else OnQualityFail.WARN
        return OnQualityFail.QUARANTINE if self.binding and on_fail is OnQualityFail.WARN else on_fail


def never_null(ingestion: Ingestion) -> list[str]:
    """The columns without which a row has no place in the table."""
    declared = [name for name, column in ingestion.columns.items() if not column.nullable]
    return [*ingestion.keys, *ingestion.version_columns, *ingestion.watermark_columns, *declared]


def row_rules(ingestion: Ingestion, schema: Schema) -> list[Rule]:
    return [*_not_null(ingestion, schema), *_accepted_values(ingestion, schema), *_expressions(ingestion)]


def _not_null(ingestion: Ingestion, schema: Schema) -> Iterator[Rule]:
    binding = [schema[name].name for name in never_null(ingestion) if name in schema]
    for name in dict.fromkeys([*(schema[name].name for name in ingestion.quality_rules.not_null), *binding]):
        present = build.negate(build.is_null(build.column(name)))
        path = ["quality_rules", "not_null"]
        yield Rule(f"{name}_not_null", path, present, Severity.QUARANTINE, f"{name} is null", name in binding)


def _accepted_values(ingestion: Ingestion, schema: Schema) -> Iterator[Rule]:
    for written, values in ingestion.quality_rules.accepted_values.items():
        name, value = schema[written].name, build.column(written)
        literals = (text.tree if isinstance(text, ParsedSql) else build.literal(text) for text in values)
        choices = [build.try_cast(literal, schema[written].type) for literal in literals]
        passes = build.any_of([build.is_null(value), exp.In(this=value, expressions=choices)])
        path = ["quality_rules", "accepted_values", written]
        yield Rule(f"{name}_accepted_values", path, passes, Severity.QUARANTINE, f"{name} is not an accepted value")


def _expressions(ingestion: Ingestion) -> Iterator[Rule]:
    for index, rule in enumerate(ingestion.quality_rules.expressions):
        path: KeyPath = ["quality_rules", "expressions", index, "expression"]
        reason = rule.message or f"not true: {rule.expression}"
        yield Rule(rule.name, path, parse_expression(rule.expression), rule.severity, reason)
