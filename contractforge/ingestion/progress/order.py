"""How rows compare with a watermark. A watermark is the text of each of its columns' values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from contractforge.engines.base import Engine, Relation
from contractforge.quality.row_rules import has_no_order
from contractforge.sql import build
from contractforge.sql.fitting import fits
from contractforge.sql.types import STRING, Schema, SqlType


@dataclass(frozen=True)
class WatermarkOrder:
    names: Sequence[str]
    stored_types: Mapping[str, SqlType]
    """By column name in lower case, the types of the stored watermark."""

    def type_of(self, name: str, read_as: SqlType) -> SqlType:
        """One file's values may be inferred as a narrower type than the watermark needs."""
        stored = self.stored_types.get(name.lower(), read_as)
        return stored if fits(read_as, stored) else read_as

    def value(self, data: Schema, name: str, text: str) -> exp.Expr:
        return build.cast(build.literal(text), self.type_of(name, data[name].type))

    def _pairs(self, data: Schema, watermark: Sequence[str]) -> list[tuple[exp.Expr, exp.Expr]]:
        return [
            (build.column(name), self.value(data, name, text)) for name, text in zip(self.names, watermark, strict=True)
        ]

    def is_at(self, data: Schema, watermark: Sequence[str]) -> exp.Expr:
        return build.is_true(build.all_of(build.equals(*pair) for pair in self._pairs(data, watermark)))

    def is_past(self, data: Schema, watermark: Sequence[str]) -> exp.Expr:
        return build.is_true(build.lexicographic(exp.GT, self._pairs(data, watermark)))

    def is_unordered(self, data: Schema) -> exp.Expr:
        """Whether a row is neither before nor after any watermark."""
        return build.any_of(has_no_order(data[name]) for name in self.names)

    def greatest(self, engine: Engine, rows: Relation, where: exp.Expr) -> list[str] | None:
        """The watermark of the latest of these rows."""
        typed = (build.cast(build.column(name), self.type_of(name, rows.schema[name].type)) for name in self.names)
        texts = {f"text{index}": build.cast(value, STRING) for index, value in enumerate(typed)}
        placed = build.all_of([where, build.negate(self.is_unordered(rows.schema))])
        latest_first = (build.ordered(build.column(name), descending=True) for name in self.names)
        found = engine.fetch(build.select(texts, rows.name, where=placed).order_by(*latest_first).limit(1))
        return list(found[0].values()) if found else None
