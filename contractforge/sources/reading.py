"""Reading a bundle's source, whatever its kind."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import ValidationError

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import findings_of
from contractforge.contracts.file_options import option_errors
from contractforge.contracts.ingestion import SchemaPolicy
from contractforge.contracts.placeholders import Resolve, fill
from contractforge.contracts.quality import OnBadValue
from contractforge.contracts.source_kinds import blaming_plugin
from contractforge.contracts.sources import Source, parse_source
from contractforge.errors import ContractError, SourceUnavailableError, UsageError
from contractforge.extras import require_extras
from contractforge.sources.base import SourceKind
from contractforge.sources.connected import connected
from contractforge.sources.request import Reading, SourceRows, SourceVersion, Wanted
from contractforge.sources.unsupported_columns import selected_unsupported
from contractforge.sources.window_parameters import for_a_path, window_names_in
from contractforge.sql import build

if TYPE_CHECKING:
    from contractforge.engines.base import Engine, Relation
    from contractforge.storage.base import Store


def filled(source: Source, context: RunContext, in_path: Resolve | None = None) -> SourceKind:
    """The source with its secrets, parameters and connection filled in. Those in `query` are bound when it is parsed.

    Raises pydantic's ValidationError if a value doesn't suit its key.
    """
    if source.is_in_memory and isinstance(source, SourceKind):
        return source
    written = source.model_dump(exclude_defaults=True)
    values = fill({key: value for key, value in written.items() if key not in ("query", "path")}, context.placeholder)
    values |= {"path": fill(written["path"], in_path or context.placeholder)} if "path" in written else {}
    result = connected(parse_source(written | values), context.secrets)
    assert isinstance(result, SourceKind)
    return result


def filled_source(bundle: Bundle, context: RunContext) -> SourceKind:
    try:
        source = filled(bundle.ingestion.source, context, for_a_path(bundle, context))
        findings = list(option_errors(source)) if source.file_format else []
    except ValidationError as error:
        findings = findings_of(error)
    if findings:
        raise ContractError(
            bundle.problems((["source", *path], "its placeholder's value is not valid here") for path, _ in findings)
        )
    return source


def source_version(bundle: Bundle, context: RunContext) -> SourceVersion | None:
    source = filled_source(bundle, context)
    require_extras(*source.extras)
    with blaming_plugin(source.kind):
        return source.content_version(bundle.root)


def read_source(bundle: Bundle, engine: Engine, store: Store, context: RunContext, wanted: Wanted) -> SourceRows:
    source, ingestion = filled_source(bundle, context), bundle.ingestion
    require_extras(*source.extras)
    if wanted.in_place_of_source:
        return SourceRows(_without_unsupported(bundle, engine, wanted.in_place_of_source))
    may_widen = (
        ingestion.extensions.databricks.allow_type_widening and ingestion.schema_policy is not SchemaPolicy.STRICT
    )
    wanted = replace(wanted, keeps_bad_rows=ingestion.on_bad_value is OnBadValue.QUARANTINE, may_widen=may_widen)
    with blaming_plugin(source.kind):
        try:
            found = source.read_rows(Reading(bundle, engine, store, context, wanted))
        except SourceUnavailableError as error:
            if not (error.is_absent and context.window and window_names_in(bundle.ingestion.source.path)):
                raise
            if not bundle.ingestion.allow_empty:
                raise SourceUnavailableError(f"{error}. If a window may have no file, set allow_empty: true") from None
            return SourceRows(None, warnings=["no file matches the window's path, so it loads as empty"])
        if not isinstance(found, SourceRows):
            raise UsageError(f"read_rows of {source.kind} sources must return SourceRows, as read_batches does")
    return replace(found, rows=_without_unsupported(bundle, engine, found.rows)) if found.rows else found


def _without_unsupported(bundle: Bundle, engine: Engine, rows: Relation) -> Relation:
    if findings := list(selected_unsupported(bundle.ingestion, rows.schema)):
        raise ContractError(bundle.problems(findings))
    kept = [column.name for column in rows.schema if column.type.is_supported]
    is_whole = len(kept) in (0, len(rows.schema.columns))  # with none left, select_columns names an absent column
    return rows if is_whole else engine.define(build.select(build.columns(kept), rows.name))
