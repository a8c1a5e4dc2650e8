"""A feed that has renamed a column: its earlier files have the old name, and its later ones the new.

Both are read under the old name, so that `column_mapping` finds its column whichever files a load reads.
"""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.column_changes import retired_names
from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, Relation
from contractforge.sources.as_read import text_of
from contractforge.sources.base import Shape
from contractforge.sources.request import Attempt, SourceRows, Wanted
from contractforge.sql import build
from contractforge.sql.types import Column, Schema


class LaterNames:
    def __init__(self, ingestion: Ingestion) -> None:
        """A column is handled if both `column_mapping` and `renamed_from` map its old name to its new name."""
        retired, mapping = retired_names(ingestion), ingestion.column_mapping
        in_use = {name.lower() for name in (*mapping, *ingestion.source.read.path_schema.names)}
        self._old_names = {
            new.lower(): old
            for old, new in mapping.items()
            if (retired.get(old.lower()) or "").lower() == new.lower() and new.lower() not in in_use
        }

    def wanted(self, wanted: Wanted) -> Wanted:
        def with_both(schema: Schema | None) -> Schema | None:
            if not (schema and self._old_names):
                return schema
            pairs = [(new, old) for new, old in self._old_names.items() if old in schema and new not in schema]
            return Schema.of([*schema, *(Column(new, schema[old].type) for new, old in pairs)])

        return replace(
            wanted,
            stored=with_both(wanted.stored),
            published=with_both(wanted.published),
            columns=(*wanted.columns, *self._old_names) if wanted.columns else (),
            former_names=self._old_names,
        )

    def rows(self, found: SourceRows, engine: Engine) -> SourceRows:
        if not (found.rows and self._old_names):
            return found

        def locate(attempt: Attempt) -> str | None:
            return found.locate(lambda some: attempt(self._under_old_names(some, engine)))

        return replace(found, rows=self._under_old_names(found.rows, engine), locate=locate)

    def _under_old_names(self, rows: Relation, engine: Engine) -> Relation:
        rows = self._with_both_texts(rows, engine)
        schema = rows.schema
        outputs: dict[str, exp.Expr] = {}
        old_names = self._old_names | {text_of(new): text_of(old) for new, old in self._old_names.items()}
        for name in schema.names:
            old = old_names.get(name.lower())
            if old and old in schema:
                outputs[schema[old].name] = build.call("coalesce", build.column(schema[old].name), build.column(name))
            else:
                outputs.setdefault(old or name, build.column(name))
        return engine.define(build.select(outputs, rows.name))

    def _with_both_texts(self, rows: Relation, engine: Engine) -> Relation:
        """Add the missing raw-text column, if only one of a column's two names needed converting and so has one."""
        schema, texts = rows.schema, {}
        for pair in self._old_names.items():
            for name, other in (pair, pair[::-1]):
                if name in schema and text_of(other) in schema and text_of(name) not in schema:
                    texts[text_of(name)] = build.cast(build.column(name), schema[text_of(other)].type)
        return engine.define(build.select(build.columns(schema.names) | texts, rows.name)) if texts else rows

    def shape(self, shape: Shape) -> Shape:
        """The shape under the old names. If any file has a new name, the types are left for the load to find."""
        if not any(name.lower() in self._old_names for name in shape.names or ()):
            return shape
        names = (self._old_names.get(name.lower(), name) for name in shape.names or ())
        return Shape(list({name.lower(): name for name in names}.values()))
