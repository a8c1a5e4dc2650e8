"""The rules on the table as a load would leave it: freshness and queries."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from contractforge.contracts.bounds import as_time
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.mentions import Mention
from contractforge.contracts.quality import Freshness, QueryRule, Severity, parse_age
from contractforge.contracts.rule_tables import bind_rule_query, parse_rule_query
from contractforge.durations import spoken
from contractforge.engines.base import Relation, total_rows
from contractforge.errors import DataError, SqlError
from contractforge.plurals import counted
from contractforge.quality.checks import Check
from contractforge.quality.rule import Condition, MissingTableError, PlannedLoad, Rule, UnfitRuleError
from contractforge.sql import build
from contractforge.sql.types import DATE, DATETIME_KINDS, STRING, TIMESTAMP, Kind, Schema

_DATE_ALONE = r"^\s*\d{4}-\d\d?-\d\d?\s*$"


class IsFresh(Rule[Freshness | None]):
    """The table's newest value in a column is at most this old."""

    key = "freshness"
    severity = Severity.ABORT
    is_repeatable = False

    def for_replay(self) -> None:
        return None

    def columns(self) -> list[Mention]:
        is_stored = self.setting and self.setting.column.lower() not in self.ingestion.mode.added_columns
        return [([*self.path, "column"], self.setting.column)] if self.setting and is_stored else []

    def conditions(self, schema: Schema) -> list[Condition]:
        if (
            self.setting
            and (column := schema.find(self.setting.column))
            and column.type.kind not in (*DATETIME_KINDS, Kind.STRING)
        ):
            raise UnfitRuleError([*self.path, "column"], f"{column.name} is {column.type}, and not a date or a time")
        return []

    def check_load(self, load: PlannedLoad) -> Iterator[Check]:
        if self.setting is None:
            return
        name, allowed = self.setting.column, f"at most {self.setting.max_age} is allowed"
        if (newest := _newest(load, name)) is None:
            yield self.result(self.key, 1, f"the table would have no date or time in {name}")
            return
        text, moment = newest
        age = max(load.as_of - moment, timedelta(0))
        shown = load.examples.value(name, text)
        is_withheld = shown != text
        since = " at the window's end" if load.is_as_of_a_window else ""
        how_old = "is too old" if is_withheld else f"({text}) is {spoken(age)} old{since}"
        message = f"the newest {name} {how_old}; {allowed}"
        is_stale = age > parse_age(self.setting.max_age)
        yield self.result(self.key, int(is_stale), message, None if is_withheld else age.total_seconds())


def _newest(load: PlannedLoad, name: str) -> tuple[str, datetime] | None:
    """A date counts until its day ends."""
    if (rows := load.after()) is None or name not in rows.schema:
        return None
    value, kind = build.column(name), rows.schema[name].type
    values = [value if kind == DATE else build.try_cast(value, TIMESTAMP)]
    if kind == STRING:  # as a time, a date would be the start of its day
        values.insert(0, build.case((build.matches(value, _DATE_ALONE), build.try_cast(value, DATE))))
    newest = {f"v{index}": build.cast(build.call("max", each), STRING) for index, each in enumerate(values)}
    [found] = load.engine.fetch(build.select(newest, rows.name))
    return max(((text, _moment(text)) for text in found.values() if text), key=lambda pair: pair[1], default=None)


def _moment(text: str) -> datetime:
    beyond_four_digits = datetime.min if text.startswith(("-", "0")) else datetime.max  # noqa: DTZ901
    return as_time(text, is_max=True) or beyond_four_digits.replace(tzinfo=UTC)


class Queries(Rule[tuple[QueryRule, ...]]):
    """Queries that must return no row."""

    key = "queries"
    severity = Severity.ABORT
    is_repeatable = False

    def columns(self) -> list[Mention]:
        return []

    def check_load(self, load: PlannedLoad) -> Iterator[Check]:
        if self.setting and (this := load.after()):
            for index, rule in enumerate(self.setting):
                yield self._check(load, this, rule, [*self.path, index, "query"])

    def _check(self, load: PlannedLoad, this: Relation, rule: QueryRule, path: KeyPath) -> Check:
        query = parse_rule_query(rule, load.resolve)
        try:
            bound = bind_rule_query(query, lambda parts: (load.table(parts) if parts else this).name)
            rows = load.engine.define(bound)
            count = total_rows(load.engine, rows)
            examples = load.examples.of_query(rows, query) if count else ""
        except MissingTableError as error:
            return self.result(rule.name, 1, f"not checked: {error}")
        except DataError as error:
            return self.result(rule.name, 1, f"not checked, since the query failed: {error}")
        except SqlError as error:
            raise UnfitRuleError(path, str(error)) from None
        found = f"the query returns {counted(count, 'row')}, and none is allowed{examples}"
        return self.result(rule.name, count, f"{rule.message.rstrip('.')}: {found}" if rule.message else found, count)
