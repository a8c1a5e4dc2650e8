"""The `quality_rules` block of an ingestion contract."""

from __future__ import annotations

from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field

from contractforge.contracts.fields import (
    ByColumn,
    Count,
    Listed,
    Model,
    Name,
    Names,
    RowExpression,
    Text,
    Word,
    refused,
)


class Severity(StrEnum):
    QUARANTINE = "quarantine"
    WARN = "warn"
    ABORT = "abort"


class OnQualityFail(StrEnum):
    FAIL = "fail"
    QUARANTINE = "quarantine"
    WARN = "warn"


class ExpressionRule(Model):
    name: Name
    expression: RowExpression
    severity: Word[Severity] = Severity.QUARANTINE
    message: Text | None = None


class QualityRules(Model):
    required_columns: Names = ()
    min_rows: Count | None = None
    unique_key: Names = ()
    not_null: Names = ()
    accepted_values: ByColumn[Annotated[Listed[Text | None], Field(min_length=1)]] = {}
    max_null_ratio: ByColumn[Annotated[float, Field(ge=0, le=1)]] = {}
    expressions: tuple[ExpressionRule, ...] = ()
    custom: Annotated[Any, refused("custom quality rules are")] = None
