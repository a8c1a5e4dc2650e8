"""The file and line of the row on which a contract's shape or transforms fail."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.placeholders import Resolve
from contractforge.engines.base import Engine, Relation
from contractforge.errors import ContractError, DataError, SchemaError
from contractforge.ingestion.columns import rename_columns
from contractforge.ingestion.transforming.shape import apply_shape
from contractforge.ingestion.transforming.transforms import renamed, transform
from contractforge.sources.request import SourceRows


@contextmanager
def locating_misfits(source: SourceRows | None) -> Iterator[None]:
    """If the table refuses an inferred type, add the file and line of a value that caused that inference."""
    try:
        yield
    except SchemaError as refusal:
        try:
            if source:
                source.find_misfit()
        except DataError as error:
            raise SchemaError(f"{refusal}\n  {error}") from None
        raise


def place_of_failure(bundle: Bundle, engine: Engine, source: SourceRows, resolve: Resolve, error: str) -> str | None:
    """The file and line. None unless the source is files, and a single row reproduces `error`."""

    def attempt(rows: Relation) -> None:
        pipeline = renamed(bundle, engine, rows, rename_columns(bundle.ingestion, rows.schema.names))
        apply_shape(pipeline)
        transform(pipeline, resolve)
        try:
            pipeline.find_fault(engine)
        except DataError as found:
            if str(found) == error:
                raise

    try:
        return source.locate(attempt)
    except ContractError:  # a subset of the rows may lack a path that the shape names
        return None
