"""The columns that an export lists: declared, or else predicted, stored, or only mentioned in the bundle."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.column_changes import retired_names
from contractforge.contracts.ingestion import RESERVED_COLUMNS
from contractforge.errors import ContractForgeError
from contractforge.sources.base import Shape
from contractforge.sources.window_parameters import in_some_window
from contractforge.sql.types import Kind, Schema, SqlType, parse_type
from contractforge.steps.prediction import Predictor, Writers
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class PublishedColumns:
    types: dict[str, SqlType | None]
    """Column name to type. None if the type is unknown until a load."""
    are_all_named: bool = True

    @property
    def is_complete(self) -> bool:
        return self.are_all_named and None not in self.types.values()


def published_columns(bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers) -> PublishedColumns:
    ingestion = bundle.ingestion
    if ingestion.columns:
        return PublishedColumns({name: parse_type(column.type) for name, column in ingestion.columns.items()})
    predicted, stored = Shape(), Schema(())
    # If a source, a secret or the warehouse is unreachable, the export goes on with fewer known types.
    with suppress(ContractForgeError):
        sample = replace(in_some_window(bundle, context), window=None)
        prediction = Predictor(workspace, sample, writers).predict(bundle)
        predicted = predicted if prediction.errors else prediction.produced
    with suppress(ContractForgeError):
        if workspace.may_have_tables and not bundle.unchosen_environments:
            stored = table.schema if (table := workspace.store.open(bundle.target)) else stored
    gone = {*RESERVED_COLUMNS, *ingestion.mode.added_columns, *retired_names(ingestion)}
    names = predicted.names or stored.names
    known = {column.name.lower(): column.type for column in predicted.typed or ()}
    # The table keeps its types, whatever today's rows look like, unless the contract casts.
    known |= {column.name.lower(): column.type for column in stored}
    known |= {name.lower(): parse_type(text) for name, text in ingestion.transform.cast.items()}
    usable = {name: each for name, each in known.items() if each.is_supported and not each.contains(Kind.VOID)}
    types = {name: usable.get(name.lower()) for name in names or _named_by(bundle) if name.lower() not in gone}
    return PublishedColumns(types, are_all_named=bool(names))


def _named_by(bundle: Bundle) -> list[str]:
    ingestion, rules = bundle.ingestion, bundle.ingestion.quality_rules
    names = [
        *ingestion.identifying_columns,
        *ingestion.grain,
        *ingestion.transform.cast,
        *ingestion.transform.derive,
        *ingestion.extensions.databricks.partition_columns,
        *rules.required_columns,
        *rules.unique_key,
        *rules.not_null,
        *rules.accepted_values,
        *rules.max_null_ratio,
        *rules.ranges,
        *rules.patterns,
        *(name for reference in rules.references for name in reference.columns),
        *(bundle.annotations.columns if bundle.annotations else ()),
    ]
    return list({name.lower(): name for name in names}.values())
