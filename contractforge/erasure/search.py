"""Finding the people's rows in a table and in its quarantine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from contractforge.engines.base import Relation, count_rows
from contractforge.erasure.targets import Subject, Target
from contractforge.errors import ErasureError, suggestion
from contractforge.ingestion import bad_values
from contractforge.ledger.predicates import matching
from contractforge.ledger.rows import QuarantineRow
from contractforge.sql import build
from contractforge.sql.types import INTEGER_DIGITS, STRING, Column, Kind, SqlType, parse_type, struct
from contractforge.storage.base import Table
from contractforge.subjects import bad_rows
from contractforge.subjects.keys import Form
from contractforge.subjects.matching import HASH, VALUE, Matcher, form_of, is_in, only

PAYLOAD = "record_payload"
_ANY_NUMBER = parse_type("decimal(38,9)")


@dataclass(frozen=True)
class Match:
    column: Column
    kind: str
    values: Relation
    """The column's values that identify one of the people."""

    @property
    def holds(self) -> exp.Expr:
        return is_in(build.column(self.column.name), only(VALUE, self.values))


@dataclass(frozen=True)
class Found:
    matcher: Matcher
    rows: Relation
    matches: Sequence[Match]

    @property
    def holds(self) -> exp.Expr:
        return build.any_of(match.holds for match in self.matches)

    def count_where(self, condition: exp.Expr) -> int:
        rows = build.select({"one": build.literal(1)}, self.rows.name, where=condition)
        return count_rows(self.matcher.engine, rows, build.literal(True))[0]

    @cached_property
    def hashes(self) -> set[str]:
        """The keyed hashes of the people who were found."""
        return {row[HASH] for match in self.matches for row in self.matcher.engine.fetch(only(HASH, match.values))}

    @cached_property
    def count(self) -> int:
        return self.count_where(self.holds) if self.hashes else 0

    def count_unnamed(self) -> int:
        """Count the rows without an identifier, such as rows from before the subject column was added."""
        return self.count_where(build.all_of(build.is_null(build.column(each.column.name)) for each in self.matches))

    def count_similar(self, named: Matcher) -> int:
        """Count the unmatched rows whose text differs from an identifier of `named` only in its spelling."""
        texts = [each for each in self.matches if each.column.type == STRING and each.column.name != PAYLOAD]
        similar = [_match(named, self.rows, each.column, each.kind, Form.SIMILAR) for each in texts]
        where = build.all_of([build.any_of(match.holds for match in similar), build.negate(self.holds)])
        return self.count_where(where) if Found(named, self.rows, similar).hashes else 0

    def count_under_their_keys(self, keys: Sequence[str]) -> int:
        """Count the unmatched rows that share a key with a matched row, as versions in a history may."""
        if not (self.count and keys and all(key in self.rows.schema for key in keys)):
            return 0
        values = build.columns(keys)
        theirs = build.select(values, self.rows.name, where=self.holds, group_by=values.values())
        others = build.select(values, self.rows.name, where=build.negate(self.holds))
        same = build.all_of(build.equals(build.column(key, "o"), build.column(key, "t")) for key in keys)
        both = build.join(build.select({"one": build.literal(1)}, others, alias="o"), theirs, "t", same)
        return count_rows(self.matcher.engine, both, build.literal(True))[0]


def _match(matcher: Matcher, rows: Relation, column: Column, kind: str, form: Form | None = None) -> Match:
    values = build.select({VALUE: build.column(column.name)}, rows.name)
    return Match(column, kind, matcher.values(kind, values, column.type, form))


def stored_column(table: Table | None, subject: Subject) -> Column | None:
    """The subject's column in the table. It has a former name if the load that renames it has not run yet."""
    if table is None:
        return None
    column = table.schema.find(subject.column) or next(
        (c for c in table.schema if c.name.lower() in subject.names), None
    )
    if column and form_of(column.type) is None:
        raise ErasureError(f"{table.info.name}: {column.name} is {column.type}, which can't identify a person")
    return column


def require_columns(target: Target, table: Table | None) -> None:
    for subject in target.subjects:
        if table and not stored_column(table, subject):
            hint = suggestion(subject.column, table.schema.names) or " If the column is new, run a full refresh first."
            raise ErasureError(
                f"{subject.bundle.stem} names a {subject.kind} by {subject.column}, and {target.name} has no such "
                f"column, so nothing was erased.{hint}"
            )


def in_table(matcher: Matcher, target: Target, table: Table) -> Found:
    rows = matcher.engine.scan(table)
    columns = {(column, each.kind): None for each in target.subjects if (column := stored_column(table, each))}
    return Found(matcher, rows, [_match(matcher, rows, column, kind) for column, kind in columns])


@dataclass(frozen=True)
class Rejected:
    found: Found
    unsearchable: int
    """The number of rejected rows that lack every subject column, as rows from before it was added do."""


def in_quarantine(matcher: Matcher, target: Target, table: Table | None) -> Rejected | None:
    """Search the target's rejected rows, including those of earlier tables with the same name."""
    engine = matcher.engine
    if (quarantine := target.ledger.tables.open(QuarantineRow)) is None:
        return None
    payload, own = build.column(PAYLOAD), matching(target_table=str(target.name))
    payloads = engine.define(build.select({PAYLOAD: payload}, engine.scan(quarantine).name, where=own))
    known = bad_values.known_in(payload)
    keys = build.call("json_object_keys", known)
    layouts = engine.fetch(build.select({"names": keys, "n": build.count_rows()}, payloads.name, group_by=[keys]))
    if not layouts:
        return None
    written = sorted({name for layout in layouts for name in layout["names"] or ()})
    values: dict[str, exp.Expr] = {}
    columns: list[tuple[Subject, Column]] = []
    for subject in target.subjects:
        texts = [_text_in(known, name) for name in written if name.lower() in subject.names]
        text = build.call("coalesce", *texts, build.cast(exp.Null(), STRING))
        for sql_type in _compared_as(stored_column(table, subject)):
            values[name := f"v{len(values)}"] = _typed(text, sql_type)
            columns.append((subject, Column(name, sql_type)))
    rows = engine.materialize(build.select({PAYLOAD: payload, **values}, payloads.name))
    matches = [each for subject, column in columns for each in _in_payloads(matcher, rows, subject, column)]
    named = target.identifying_names
    lacking = sum(each["n"] for each in layouts if named.isdisjoint(map(str.lower, each["names"] or ())))
    return Rejected(Found(matcher, rows, matches), lacking)


def _text_in(payload: exp.Expr, name: str) -> exp.Expr:
    return build.field(build.call("from_json", payload, str(struct([Column(name, STRING)]))), name)


def _compared_as(column: Column | None) -> list[SqlType]:
    """The types to compare a rejected value as.

    An integer column may have been widened since the row was rejected, and without a table the type is unknown.
    """
    if column is None:
        return [STRING, _ANY_NUMBER]
    return [_ANY_NUMBER if column.type.kind in INTEGER_DIGITS else column.type]


def _typed(text: exp.Expr, sql_type: SqlType) -> exp.Expr:
    return build.call("unbase64", text) if sql_type.kind is Kind.BINARY else build.try_cast(text, sql_type)


def _in_payloads(matcher: Matcher, rows: Relation, subject: Subject, column: Column) -> Iterator[Match]:
    yield _match(matcher, rows, column, subject.kind)
    ingestion, payload, form = subject.bundle.ingestion, build.column(PAYLOAD), form_of(column.type)
    assert form
    is_unread = build.literal(True) if bad_rows.mixes_people(ingestion) else build.is_null(build.column(column.name))
    where = build.all_of([bad_values.is_of_a_bad_row(payload), is_unread])
    candidates = (
        (row[PAYLOAD], *candidate)
        for row in matcher.engine.fetch(build.select({PAYLOAD: payload}, rows.name, where=where, group_by=[payload]))
        for candidate in bad_rows.candidates(ingestion, subject.column, form, row[PAYLOAD])
    )
    if labels := matcher.labels(subject.kind, candidates):
        yield Match(rows.schema[PAYLOAD], subject.kind, labels)
