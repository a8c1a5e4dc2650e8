"""A few of the rows that fail a rule, for its message, with PII withheld."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.sql import build
from contractforge.sql.types import STRING

WITHHELD = "<value withheld>"
_MOST_ROWS, _MOST_COLUMNS, _LONGEST = 3, 6, 60
_PLAIN = re.compile(r"[\w.:+/-]+( [\w.:+/-]+)*")
_ADDRESS = re.compile(r"[^@\s]@[^@\s]")
OPENING = ", such as "
_CLAUSE = re.compile(rf"{OPENING}[^=\n]+=.*")

IsPersonal = Callable[[str, exp.Query | None], bool]
"""Whether a column may hold PII: one of the rows being loaded, or one that this rule's query returns."""


def without_examples(message: str) -> str:
    """The message without its example rows, which run to the end of their line."""
    return _CLAUSE.sub("", message)


@dataclass(frozen=True)
class Examples:
    engine: Engine
    is_personal: IsPersonal
    has_personal: Callable[[], bool]
    redact: Callable[[str], str]

    def value(self, name: str, text: str | None, query: exp.Query | None = None) -> str:
        if text is None:
            return "null"
        if self.is_personal(name, query) or _ADDRESS.search(text):
            return WITHHELD
        text = self.redact(text)
        text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
        return text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)

    def of_rows(
        self, rows: Relation, names: Sequence[str], where: exp.Expr | None, query: exp.Query | None = None
    ) -> str:
        """A clause that starts with `OPENING`. A nested value is left out, since any of its fields may be PII."""
        columns = [column for name in dict.fromkeys(names) if not (column := rows.schema[name]).type.is_nested]
        if not (columns := list(dict.fromkeys(columns))[:_MOST_COLUMNS]):
            return ""
        values = {f"v{index}": build.column(column.name) for index, column in enumerate(columns)}
        distinct = build.distinct(values, rows.name, where=where)
        texts = {f"t{index}": build.as_text(build.column(f"v{index}"), c.type) for index, c in enumerate(columns)}
        first = build.select(texts, distinct).order_by(*(build.ordered(build.column(name)) for name in values))
        shown = (
            ", ".join(
                f"{c.name}={self.value(c.name, text, query)}" for c, text in zip(columns, row.values(), strict=True)
            )
            for row in self.engine.fetch(first.limit(_MOST_ROWS))
        )
        return f"{OPENING}{'; '.join(dict.fromkeys(shown))}"

    def of_failures(self, rows: Relation, keys: Sequence[str], judged: Sequence[str], where: exp.Expr) -> str:
        """If the table has PII, failing text values are left out: they may be PII that landed in the wrong column."""
        safe = [name for name in judged if rows.schema[name].type != STRING or not self.has_personal()]
        return self.of_rows(rows, [*keys, *safe], where)

    def of_query(self, rows: Relation, query: exp.Query) -> str:
        return self.of_rows(rows, rows.schema.names, None, query)
