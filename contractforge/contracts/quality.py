"""The `quality_rules` block of an ingestion contract. Each key has its class in `contractforge.quality`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from contractforge.contracts.bounds import are_reversed
from contractforge.contracts.documents import KeyPath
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
    parse_unbound,
    parsed_by,
    refused,
)
from contractforge.contracts.lookback import parse_lookback
from contractforge.contracts.names import split_name
from contractforge.contracts.placeholders import PLACEHOLDER, faults, strings_in
from contractforge.contracts.whole_value import whole_value_pattern
from contractforge.sql.dialect import parse_query

THIS = re.compile(r"\{\{\s*this\s*\}\}")
"""In a rule's query, the table as the load would leave it."""
THIS_TABLE = "__cf_this"
_WHOLE_PERCENT = 100

_TAKES_PARAMETERS = object()
"""Annotates a key whose text values may hold parameters."""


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


class OnBadValue(StrEnum):
    FAIL = "fail"
    QUARANTINE = "quarantine"


class Bounds(Model):
    min: Name | None = None
    max: Name | None = None

    @property
    def in_words(self) -> str:
        if self.min is not None and self.max is not None:
            return f"{self.min} to {self.max}"
        return f"at least {self.min}" if self.max is None else f"at most {self.max}"

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and are_reversed(self.min, self.max):
            raise ValueError("min is above max, so no value could pass")
        return self


class Reference(Model):
    columns: Annotated[Names, Field(min_length=1)]
    table: Annotated[Name, parsed_by(split_name)]
    to: Names = ()
    name: Name | None = None

    @property
    def rule_name(self) -> str:
        return self.name or f"{'_'.join(self.columns)}_references"

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each column with the referenced table's, which by default has the same name."""
        return list(zip(self.columns, self.to or self.columns, strict=True))

    @model_validator(mode="after")
    def _has_pairs(self) -> Self:
        if self.to and len(self.to) != len(self.columns):
            raise ValueError(
                f"columns names {len(self.columns)} and to names {len(self.to)}; they are matched in order"
            )
        return self


def parse_age(text: str) -> timedelta:
    try:
        if isinstance(age := parse_lookback(text), timedelta) and age > timedelta(0):
            return age
    except ValueError:
        pass
    raise ValueError(f"'{text}' is not a duration such as '2 hours' or '3 days'")


class Freshness(Model):
    column: Name
    max_age: Annotated[Name, parsed_by(parse_age)]


def _parse_query(text: str) -> None:
    text = THIS.sub(THIS_TABLE, text)
    for fault in faults(text, ("parameter", "table_ref")):
        raise ValueError(fault.replace("; use {{ parameter:name }}", "; use {{ this }} or {{ parameter:name }}"))
    parse_unbound(PLACEHOLDER.sub(lambda found: "t" if found[1] == "table_ref" else found[0], text), parse_query)


class QueryRule(Model):
    name: Name
    query: Annotated[Name, parsed_by(_parse_query)]
    message: Text | None = None


def _percent_as_ratio(value: Any) -> Any:
    percent = re.fullmatch(r"(\d+(?:\.\d+)?)\s*%", value.strip()) if isinstance(value, str) else None
    if isinstance(value, int | float) and 1 < value <= _WHOLE_PERCENT:
        raise ValueError(f"a ratio is from 0 to 1; for a percentage, write {value}%")
    return float(f"{percent[1]}e-2") if percent else value


def _ratio(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number from 0 to 1")
    return _percent_as_ratio(value)


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


Ratio = Annotated[float, Field(ge=0, le=1), BeforeValidator(_ratio)]


class QualityRules(Model):
    required_columns: Names = ()
    min_rows: Count | None = None
    unique_key: Names = ()
    not_null: Names = ()
    accepted_values: Annotated[ByColumn[Annotated[Listed[Text | None], Field(min_length=1)]], _TAKES_PARAMETERS] = {}
    max_null_ratio: ByColumn[Annotated[float, Field(ge=0, le=1), BeforeValidator(_percent_as_ratio)]] = {}
    expressions: tuple[ExpressionRule, ...] = ()
    ranges: ByColumn[Bounds] = {}
    patterns: ByColumn[Annotated[Name, parsed_by(whole_value_pattern)]] = {}
    references: Annotated[tuple[Reference, ...], BeforeValidator(_one_or_more)] = ()
    freshness: Freshness | None = None
    max_drop_ratio: Ratio | None = None
    max_removed_ratio: Ratio | None = None
    max_quarantined_ratio: Ratio | None = None
    queries: Annotated[tuple[QueryRule, ...], BeforeValidator(_one_or_more)] = ()
    severities: ByColumn[Word[Severity]] = {}
    custom: Annotated[Any, refused("custom quality rules are")] = None

    def sql_conditions(self) -> Iterator[tuple[KeyPath, ExpressionRule]]:
        """Each named condition in SQL, under any key, with its path in the contract."""
        for key, setting in self:
            for index, entry in enumerate(setting if isinstance(setting, tuple) else ()):
                if isinstance(entry, ExpressionRule):
                    yield ["quality_rules", key, index], entry

    def values_taking_parameters(self) -> Iterator[tuple[KeyPath, str]]:
        for key, field in type(self).model_fields.items():
            if _TAKES_PARAMETERS in field.metadata:
                yield from strings_in(getattr(self, key), ("quality_rules", key))
