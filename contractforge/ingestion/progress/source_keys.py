"""detect_deletes: reading all of the source's keys beside its new rows.

A key that was removed may come back with its old watermark, as when the source was only half delivered. So each
removed key is remembered, and its rows are loaded when it returns.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.placeholders import Resolve
from contractforge.engines.base import Engine, Relation, count_rows, total_rows
from contractforge.errors import DataError
from contractforge.ingestion import bad_values
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.fingerprints import as_fingerprint_rows, key_fingerprint, uncancelled
from contractforge.ingestion.progress.base import Checkpoint, Progress
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import Staged, load_again
from contractforge.ingestion.transforming.key_recipe import KeyRecipe
from contractforge.ingestion.transforming.pipeline import Pipeline
from contractforge.ledger.history import History
from contractforge.ledger.rows import FingerprintKind
from contractforge.sources.request import SourceRows, Wanted
from contractforge.sql import build
from contractforge.storage.base import Table

_RETURNS = f"{INTERNAL_PREFIX}returns"

Read = Callable[[Sequence[str]], SourceRows]
"""Reads the whole source. It is given the columns that are needed, or none to read them all."""


class SourceKeys(Progress):
    def __init__(
        self, bundle: Bundle, engine: Engine, history: History, table: Table, read: Read, resolve: Resolve
    ) -> None:
        self._engine, self._ingestion = engine, bundle.ingestion
        self._key = [table.schema[name] for name in bundle.ingestion.keys]
        self._fingerprint = partial(key_fingerprint, table.schema, bundle.ingestion.keys)
        recipe = KeyRecipe(bundle)
        source = read(recipe.source_columns)
        pipeline = recipe.applied(engine, source.rows, table.schema, resolve) if source.rows else None
        self._keys = self._distinct_keys(pipeline)
        self._since, self._lacks_keys = source.requested_since, False
        if pipeline and bad_values.REASON in pipeline.rows.schema:
            unreadable = bad_values.lacks(pipeline.rows.schema, bundle.ingestion.keys)
            self._lacks_keys = count_rows(engine, pipeline.rows, unreadable) != [0]
        source.require_unchanged()
        self._returned = self._returned_keys(history)

    def _distinct_keys(self, pipeline: Pipeline | None) -> Relation:
        typed = {c.name: build.try_cast(build.column(c.name) if pipeline else exp.Null(), c.type) for c in self._key}
        rows, names = (
            build.select(typed, pipeline.rows.name) if pipeline else build.no_rows(typed),
            build.columns(typed),
        )
        has_key = build.all_of(map(build.is_not_null, names.values()))
        keys = self._engine.materialize(build.distinct(names, rows, where=has_key))
        if not self._ingestion.allow_empty and not total_rows(self._engine, keys):
            raise DataError(
                "the source has no keys at all, so detect_deletes would remove every row; "
                "if that is right, set allow_empty: true"
            )
        return keys

    def _returned_keys(self, history: History) -> Relation | None:
        engine = self._engine
        removed = engine.materialize(uncancelled(history.fingerprints(engine, FingerprintKind.ABSENT)))
        if not total_rows(engine, removed):
            return None
        keys = build.select(build.columns(self._keys.schema.names, "k"), self._keys.name, alias="k")
        same = build.equals(build.column("row_fingerprint", "m"), self._fingerprint("k"))
        returned = engine.materialize(build.join(keys, removed.name, "m", same))
        return returned if total_rows(engine, returned) else None

    def narrow(self, wanted: Wanted) -> Wanted:
        if not self._returned:
            return wanted
        return replace(wanted, least=lambda schema: None, watermark=None, position=None, before_initial_value_too=True)

    def flag_loaded_rows(self, pipeline: Pipeline) -> None:
        if self._returned:
            aliases = {f"{_RETURNS}{at}": build.column(column.name) for at, column in enumerate(self._key)}
            same = (
                build.equals(build.column(alias), build.try_cast(build.column(column.name), column.type))
                for alias, column in zip(aliases, self._key, strict=True)
            )
            pipeline.join(build.select(aliases, self._returned.name), build.all_of(same))
            load_again(pipeline, "detect_deletes", self._has_returned)

    @property
    def _has_returned(self) -> exp.Expr:
        return build.is_not_null(build.column(f"{_RETURNS}0"))

    def advance(self, staged: Staged, checkpoint: Checkpoint) -> Checkpoint:
        """A key whose row is rejected still counts as removed, so that each load tries it again."""
        if not self._returned:
            return checkpoint
        keys = {column.name: build.column(f"{_RETURNS}{at}") for at, column in enumerate(self._key)}
        rejected = {_RETURNS: build.count_where(staged.is_rejected)}
        grouped = build.select(keys | rejected, staged.rows.name, where=self._has_returned, group_by=keys.values())
        settled = build.select(build.columns(keys), grouped, where=build.equals(build.column(_RETURNS), 0))
        cancelling = self._engine.materialize(
            as_fingerprint_rows(FingerprintKind.ABSENT, settled, self._fingerprint(), count=-1)
        )
        if not total_rows(self._engine, cancelling):
            return checkpoint
        return replace(checkpoint, fingerprint_rows=[*checkpoint.fingerprint_rows, cancelling])

    def extend(self, staged: Staged, scope: Scope) -> Scope:
        keys = None if self._lacks_keys else self._keys
        return replace(
            scope, source_keys=keys, keys_since=self._since, returned_keys=self._returned, lacks_keys=self._lacks_keys
        )

    def read_again(self, staged: Staged) -> exp.Expr | None:
        return self._has_returned if self._returned else None
