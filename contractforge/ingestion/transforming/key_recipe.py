"""The part of a contract's transforms that makes the keys, so that a source's keys can be read alone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.mentions import in_expression
from contractforge.contracts.placeholders import Resolve
from contractforge.engines.base import Engine, Relation
from contractforge.errors import ContractError
from contractforge.ingestion.columns import absent, follow_transforms, rename_columns, storable
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ingestion.transforming.shape import ExistingTable, apply_shape, is_blank
from contractforge.ingestion.transforming.transforms import renamed, transform
from contractforge.sql.types import Schema


class KeyRecipe:
    def __init__(self, bundle: Bundle) -> None:
        ingestion, steps = bundle.ingestion, bundle.ingestion.transform
        needed = {key.lower() for key in ingestion.keys}
        made: dict[str, dict[str, object]] = {"composite_keys": {}, "derive": {}}
        inputs = [("composite_keys", name, list(parts)) for name, parts in steps.composite_keys.items()]
        inputs = [("derive", n, [c for _, c in in_expression([], text)]) for n, text in steps.derive.items()] + inputs
        for block, name, columns in reversed(inputs):
            if name.lower() in needed:
                made[block] = {name: getattr(steps, block)[name]} | made[block]
                needed = needed - {name.lower()} | set(map(str.lower, columns))
        for block in ("cast", "standardize"):
            made[block] = {name: value for name, value in getattr(steps, block).items() if name.lower() in needed}
        changes = {"transform": steps.model_copy(update=made), "filter_expression": None, "delete_when": None}
        self._bundle, self._needed = replace(bundle, ingestion=ingestion.model_copy(update=changes)), needed

    @property
    def source_columns(self) -> list[str]:
        """The source columns to read, or none for all: a shape may use any, and files must be typed as the load types
        them.
        """
        ingestion = self._bundle.ingestion
        if ingestion.reshaping or ingestion.source.file_format or ingestion.source.is_in_memory:
            return []
        return self.needed_columns

    @property
    def needed_columns(self) -> list[str]:
        """The columns that the keys are computed from, under the source's names. A shape may create some of them."""
        ingestion = self._bundle.ingestion
        old_names = {new.lower(): old for old, new in ingestion.column_mapping.items()}
        return sorted(old_names.get(name, name) for name in self._needed)

    def applied(self, engine: Engine, source: Relation, table: Schema, resolve: Resolve) -> Pipeline:
        """The source's rows, transformed just far enough to have the keys."""
        bundle, ingestion, names = self._bundle, self._bundle.ingestion, source.schema.names
        if not ingestion.reshaping:
            mapping = {old.lower(): new for old, new in ingestion.column_mapping.items()}
            selected = set(map(str.lower, ingestion.select_columns or names))
            kept = [
                n
                for n in names
                if n.lower() in selected and storable(mapping.get(n.lower(), n)).lower() in self._needed
            ]
            mapping = {name: mapping[name.lower()] for name in kept if name.lower() in mapping}
            ingestion = ingestion.model_copy(update={"select_columns": tuple(kept), "column_mapping": mapping})
            bundle = replace(bundle, ingestion=ingestion)
        if (naming := rename_columns(ingestion, names)).errors:
            raise ContractError(bundle.problems(naming.errors))
        pipeline = renamed(bundle, engine, source, naming)
        apply_shape(pipeline, ExistingTable(table, partial(is_blank, engine)))
        produced, errors = follow_transforms(ingestion, pipeline.data.names)
        if errors := errors or list(
            absent(((["detect_deletes"], key) for key in ingestion.keys), produced, "the source")
        ):
            raise ContractError(bundle.problems(errors))
        transform(pipeline, resolve)
        return pipeline
