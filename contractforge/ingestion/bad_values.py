"""Bad rows under `on_bad_value: quarantine`: their internal columns, their rule, and their quarantine payload.

A bad row is one with a value that didn't convert to its type. `transforming.conversion_flags` finds them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.quality import OnQualityFail, Severity
from contractforge.engines.base import QueryEngine, Relation
from contractforge.quality.rule import Condition
from contractforge.sources import as_read
from contractforge.sources.as_read import PREFIX
from contractforge.sql import build
from contractforge.sql.types import STRING, Schema, SqlType

REASON, PLACE, AS_READ, FINGERPRINT = (f"{PREFIX}{name}" for name in ("reason", "place", "as_read", "print"))
"""A bad row's reason, its file and line, its source values as JSON, and their hash. Null in a good row."""
ELEMENT = f"{PREFIX}element"
"""The positions of the row in the arrays that were exploded, as in `0.3.`."""
UNFILTERED = f"{PREFIX}unfiltered"
"""True where the filter depends on a bad value."""
PAYLOAD_COLUMNS = (PLACE, AS_READ, FINGERPRINT, ELEMENT, UNFILTERED)
_MOST_CAUSES = 10

FILE_KEY, LINE_KEY, TEXT_KEY, ELEMENT_KEY = "__cf_file", "__cf_line", "__cf_text", "__cf_element"
UNFILTERED_KEY = "__cf_unfiltered"
TYPES_KEY, CONVERTED_KEY, KNOWN_KEY = "__cf_types", "__cf_converted_to", "__cf_known"
"""Payload keys beside the source's columns: the types as read, the target types, and the values that did convert."""
_BEFORE_KNOWN = f',"{KNOWN_KEY}":'
ORIGIN_KEYS = {FILE_KEY: as_read.FILE, LINE_KEY: as_read.LINE, TEXT_KEY: as_read.RECORD}


class AlwaysQuarantining(Condition):
    def effect(self, on_fail: OnQualityFail) -> OnQualityFail:
        return OnQualityFail.QUARANTINE


RULE = AlwaysQuarantining(
    "bad_value",
    ["on_bad_value"],
    build.is_null(build.column(REASON)),
    Severity.QUARANTINE,
    "a value doesn't convert",
    binding=True,
)


def is_bad(rows: Schema) -> exp.Expr:
    return build.is_not_null(build.column(REASON)) if REASON in rows else build.literal(False)


def lacks(rows: Schema, names: Iterable[str]) -> exp.Expr:
    """True if the row is bad and any of these columns is null."""
    return build.all_of([is_bad(rows), build.any_of(build.is_null(build.column(name)) for name in names)])


def is_unranked(rows: Schema, names: Iterable[str]) -> exp.Expr:
    """True if a bad value hides the row's rank in a deduplication by these columns."""
    return build.any_of([lacks(rows, names), build.column(UNFILTERED)])


def with_causes(engine: QueryEngine, rows: Relation, judged: exp.Expr) -> Condition:
    """`RULE` with a reason that names the failing columns and files, and never a row's values."""
    reason = build.column(REASON)
    place = build.call("min", build.column(PLACE) if PLACE in rows.schema else build.null(STRING))
    where = build.all_of([judged, is_bad(rows.schema)])
    query = build.select({"reason": reason, "place": place}, rows.name, where=where, group_by=[reason])
    found = engine.fetch(query.order_by(build.ordered(build.column("reason"))).limit(1000))
    causes = sorted({cause for row in found for cause in row["reason"].split("; ")})
    text = "; ".join(causes[:_MOST_CAUSES]) + "; and more" * (len(causes) > _MOST_CAUSES)
    if places := sorted({row["place"] for row in found if row["place"]}):
        text += f", as in {', '.join(places[:3])}"
    return replace(RULE, reason=text or RULE.reason)


def not_valid(name: str, to: SqlType) -> str:
    return f"{name} is not a valid {to.kind.name.lower() if to.is_nested else to}"


def _unclosed(json: exp.Expr) -> exp.Expr:
    return build.call("substring", json, 1, build.operator(exp.Sub, build.call("length", json), 1))


def payload(known: exp.Expr) -> exp.Expr:
    """A bad row's quarantine payload: its source values, with the ordinary payload `known` under `KNOWN_KEY`."""
    return build.call("concat", _unclosed(build.column(AS_READ)), _BEFORE_KNOWN, known, "}")


def is_of_a_bad_row(stored: exp.Expr) -> exp.Expr:
    """True for a bad row's payload. It starts with `FILE_KEY`, which no column may be named."""
    return build.call("startswith", stored, f'{{"{FILE_KEY}":')


def known_in(stored: exp.Expr) -> exp.Expr:
    """The ordinary payload: the part under `KNOWN_KEY` for a bad row, and the whole payload for any other row."""
    start = build.operator(exp.Add, build.call("instr", stored, _BEFORE_KNOWN), len(_BEFORE_KNOWN))
    return build.case((is_of_a_bad_row(stored), build.call("substring", _unclosed(stored), start)), otherwise=stored)
