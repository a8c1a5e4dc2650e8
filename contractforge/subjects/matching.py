"""Finding people's rows by their keyed hashes. The salts reach the engine as data, since Spark logs its queries."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.sql import build
from contractforge.sql.types import BIGINT, FLOAT_KINDS, NUMBER_KINDS, STRING, Kind, SqlType, parse_type
from contractforge.subjects.keys import DIGITS, Form, Key, keyed_hash
from contractforge.subjects.people import NOT_SIGNIFICANT, spelled

_FORMS = {
    **dict.fromkeys((Kind.STRING, Kind.DATE, Kind.VOID), Form.TEXT),
    **dict.fromkeys(NUMBER_KINDS, Form.NUMBER),
    Kind.BINARY: Form.BINARY,
}
_DECIMALS = (parse_type("decimal(38,20)"), parse_type("decimal(38,0)"))
VALUE, HASH = "__cf_value", "__cf_hash"


def form_of(sql_type: SqlType) -> Form | None:
    """How a value of this type is compared with an identifier. None if it can't identify a person."""
    return _FORMS.get(sql_type.kind)


def _spelled(value: exp.Expr, sql_type: SqlType) -> exp.Expr:
    """The value as text. A double goes through a decimal, since its own text may have an exponent."""
    if sql_type.kind not in FLOAT_KINDS:
        return build.shortest_text(value, sql_type)
    text = build.cast(value, STRING)
    decimals = (build.shortest_text(build.try_cast(text, each), each) for each in _DECIMALS)
    whole = build.try_cast(value, BIGINT)
    is_whole = build.equals(whole, value)
    return build.call("coalesce", build.case((is_whole, build.cast(whole, STRING))), *decimals)


def is_in(value: exp.Expr, values: exp.Query) -> exp.Expr:
    return build.is_true(exp.In(this=value.copy(), query=exp.Subquery(this=values.copy())))


def only(column: str, rows: Relation) -> exp.Select:
    return build.select(build.columns([column]), rows.name)


class Matcher:
    def __init__(self, engine: Engine, key: Key, people: exp.Query) -> None:
        """`people` has the fields of `Person`."""
        self.engine, self.key, self.people = engine, key, people
        self._salts: dict[str, Relation] = {}

    def _salt(self, kind: str, form: Form) -> exp.Expr:
        if kind not in self._salts:
            self._salts[kind] = self.engine.readers.texts({each.value: [self.key.salt(kind, each)] for each in Form})
        return exp.Subquery(this=only(form.value, self._salts[kind]))

    def _hashes(self, kind: str, form: Form) -> exp.Select:
        column = build.column(form.value)
        is_wanted = build.all_of([build.equals(build.column("subject"), kind), build.is_not_null(column)])
        return build.select({HASH: column}, self.people, where=is_wanted)

    def values(
        self, kind: str, values: exp.Query, sql_type: SqlType, form: Form | None = None, *, may_repeat: bool = True
    ) -> Relation:
        """The distinct values of the query's `VALUE` column that identify one of the people, each with its `HASH`."""
        form, value = form or form_of(sql_type), build.column(VALUE)
        assert form
        text = _spelled(value, sql_type)
        if form is Form.SIMILAR:
            text = build.call("regexp_replace", build.call("lower", text), NOT_SIGNIFICANT, "")
        hashed = build.call("sha2", build.call("concat", self._salt(kind, form), text), 256)
        distinct = build.select({VALUE: value}, values, group_by=[value]) if may_repeat else values
        both = build.select({VALUE: value, HASH: build.call("substring", hashed, 1, DIGITS)}, distinct)
        pair = build.columns([VALUE, HASH], "v")
        found = build.select(pair, both, alias="v", group_by=pair.values())
        same = build.equals(build.column(HASH, "v"), build.column(HASH, "p"))
        return self.engine.materialize(build.join(found, self._hashes(kind, form), "p", same))

    def labels(self, kind: str, candidates: Iterable[tuple[str, str, Form]]) -> Relation | None:
        """Each candidate is a label, a text and its form.

        Returns as `VALUE` the labels whose text identifies a person.
        """
        salts = {form: self.key.salt(kind, form) for form in Form}
        found = {
            (label, keyed_hash(salts[form], spelling), form)
            for label, text, form in candidates
            if (spelling := spelled(text, form))
        }
        if not found:
            return None
        labels, hashes, forms = zip(*found, strict=True)
        rows = self.engine.readers.texts({VALUE: labels, HASH: hashes})
        wanted = build.union_all(*(self._hashes(kind, form) for form in set(forms)))
        where = is_in(build.column(HASH), wanted)
        return self.engine.materialize(build.select(build.columns([VALUE, HASH]), rows.name, where=where))
