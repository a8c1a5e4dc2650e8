"""The `quality_rules` of one imported table, as they are collected."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from sqlglot import exp

from contractforge.contracts.fields import as_text
from contractforge.contracts.placeholders import ANY_TEMPLATE
from contractforge.contracts.quality import THIS, QualityRules
from contractforge.contracts.rule_names import name_for_column
from contractforge.contracts.whole_value import whole_value_pattern
from contractforge.engines.embedded.planner import SchemaPlanner
from contractforge.errors import SqlError
from contractforge.odcs.notes import Notes, UnenforceableError
from contractforge.odcs.patterns import as_whole
from contractforge.odcs.standard import NUMBER
from contractforge.odcs.tables import Table
from contractforge.sql import build
from contractforge.sql.dialect import VerbatimSpark, parse_expression, parse_query, spark_sql
from contractforge.sql.tables import bind_tables
from contractforge.sql.types import DATETIME_KINDS, NUMBER_KINDS, Kind, Schema, SqlType
from contractforge.unique_names import claim_name

THIS_TABLE = "{{ this }}"
STAND_IN = "contractforge_this"
"""A name for `{{ this }}` while a query is parsed."""


@cache
def quoted(name: str) -> str:
    is_word = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.upper() not in VerbatimSpark.Tokenizer.KEYWORDS
    return name if is_word and name.lower() not in ("user", "cast", "if") else spark_sql(build.identifier(name))


def literal(value: Any, of: SqlType) -> str:
    """The value in SQL, to be compared with a column of that type. Raises UnenforceableError."""
    text = str(as_text(value))
    if of.kind in NUMBER_KINDS and NUMBER.fullmatch(text) and math.isfinite(float(text)):
        digits = format(Decimal(text), "f")
        if of.kind is Kind.FLOAT:
            return f"CAST({digits} AS FLOAT)"
        return digits if len(digits) < 38 else f"{float(text):E}"
    if of.kind is Kind.BOOLEAN and text.lower() in ("true", "false"):
        return text.upper()
    if of.kind in DATETIME_KINDS:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise UnenforceableError(f"'{text}' is not a date or time in ISO form") from None
        is_day = of.kind is Kind.DATE and moment.time() == datetime.min.time()
        shown = date.isoformat(moment) if is_day else moment.isoformat(" ")
        return f"{'DATE' if is_day else 'TIMESTAMP_NTZ' if of.kind is Kind.TIMESTAMP_NTZ else 'TIMESTAMP'} '{shown}'"
    if of.kind is Kind.STRING:
        return spark_sql(build.literal(text))
    raise UnenforceableError(f"'{text}' is not a value of the type {of}")


def matches(value: str, of: SqlType, search: str) -> str:
    text = value if of.kind is Kind.STRING else f"CAST({value} AS STRING)"
    return f"{text} RLIKE {spark_sql(build.literal(whole_value_pattern(as_whole(search))))}"


def _require_no_template(text: str) -> None:
    if found := ANY_TEMPLATE.search(text):
        raise UnenforceableError(f"{found[0]} would be read as a placeholder")


class RuleSet:
    """Each method raises UnenforceableError, or an error of SQL, for a rule that would not run."""

    def __init__(self, table: Table, tables: Sequence[Table], notes: Notes) -> None:
        self.table, self.tables, self.notes = table, tables, notes
        self.values: dict[str, Any] = {}
        self._names = set(QualityRules.model_fields)  # in `severities`, a key would choose all of its rules

    @contextmanager
    def or_listed(self, what: str) -> Iterator[None]:
        """If the block can't add its rule, list the rule as not enforced."""
        try:
            yield
        except (UnenforceableError, SqlError, ValueError) as error:
            self.notes.not_enforced.append(f"{what}: {error}")

    def name(self, wanted: str) -> str:
        return claim_name(re.sub(r"\W+", "_", wanted).strip("_")[:100] or "rule", self._names)

    def set_severity(self, name: str, severity: str | None) -> None:
        if severity:
            self.values.setdefault("severities", {})[name] = severity

    def add_for_column(self, key: str, column: str, setting: Any, severity: str | None = None) -> bool:
        """Add a column's rule under `key`. Returns False, and adds nothing, if the column already has one there."""
        if column in self.values.get(key, ()):
            return False
        if not self.table.remainder:
            _require_no_template(str(setting))
        if key == "not_null":
            self.values.setdefault(key, []).append(column)
        else:
            self.values.setdefault(key, {})[column] = setting
        self._names.add(name_for_column(key, column).lower())
        self.set_severity(name_for_column(key, column), severity)
        return True

    def add_named(self, key: str, entry: dict[str, Any], severity: str | None = None) -> None:
        """Add an entry of `expressions` or `queries` without checking it."""
        self._names.add(entry["name"].lower())
        if key == "expressions" and severity:
            entry = {**entry, "severity": severity}
        else:
            self.set_severity(entry["name"], severity)
        message = entry.pop("message", None)
        said = {"message": re.sub(r"\{(?=\{)", "{ ", message)} if message else {}
        self.values.setdefault(key, []).append(entry | said)

    def add_expression(self, name: str, text: str, severity: str | None = None, message: str | None = None) -> None:
        _require_no_template(text)
        planner = SchemaPlanner()
        planner.define(build.select({"passes": parse_expression(text)}, planner.declare(self.table.schema).name))
        self.add_named("expressions", {"name": self.name(name), "expression": text, "message": message}, severity)

    def add_query(self, name: str, text: str, severity: str | None = None, message: str | None = None) -> None:
        _require_no_template(THIS.sub("", text))
        self.read(*self.plan(text)[1])
        self.add_named("queries", {"name": self.name(name), "query": text, "message": message}, severity)

    def plan(self, text: str) -> tuple[Schema, list[Table]]:
        """The query's columns, and the other tables that it reads."""
        planner, others = SchemaPlanner(), []

        def relation(parts: tuple[str, ...]) -> str:
            table = next((each for each in self.tables if each.target.parts == parts), self.table)
            others.append(table)
            return planner.declare(table.schema).name

        bound = bind_tables(parse_query(THIS.sub(STAND_IN, text)), relation)
        assert isinstance(bound, exp.Query)
        return planner.define(bound).schema, [each for each in others if each is not self.table]

    def read(self, *others: Table) -> None:
        """Record that a rule reads these tables, which must then be loaded first."""
        if first := next((each for each in others if each.depends_on(self.table)), None):
            raise UnenforceableError(f"{first.name} depends on {self.table.name}, so neither could be loaded first")
        self.table.upstream += others
