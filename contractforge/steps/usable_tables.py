"""Whether the chosen engine can write a bundle's existing target, and read its source tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from contractforge.backends.base import in_databricks_runtime
from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError, PrivilegeError, SchemaError, SqlError
from contractforge.sources.reading import filled_source
from contractforge.steps.column_checks import require_changeable
from contractforge.steps.prediction import Prediction
from contractforge.storage import features
from contractforge.storage.base import Table
from contractforge.storage.capabilities import Capabilities
from contractforge.storage.named import by_name
from contractforge.workspace import Workspace

_IDENTITY_REFUSAL = "DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED"


def require_writable(table: Table, capabilities: Capabilities) -> None:
    info = table.info
    if features.IDENTITY in info.features and _always_generates_an_identity(table):
        raise SchemaError(
            f"{features.uses(info.name, [features.IDENTITY])} for a column that is GENERATED ALWAYS, which no engine "
            "can load, since a load writes every column. Load into a table without it"
        )
    if not capabilities.runs_spark:
        if refusal := features.beyond_the_embedded_engine(info.name, info.features, "write"):
            raise SchemaError(refusal)
    elif not (capabilities.has_newest_delta or in_databricks_runtime()) and (
        unknown := features.beyond(features.IN_SPARK, info.features)
    ):
        raise SchemaError(f"{features.uses(info.name, unknown)}, which the spark engine can't write. Databricks may")
    if column := next((column for column in info.schema if not column.type.is_supported), None):
        raise SchemaError(f"{info.name} has the column {column.name} of type {column.type}, which no engine can load")


def _always_generates_an_identity(table: Table) -> bool:
    """A catalog hides identity columns in the schema, so for a catalog's table Spark is asked to explain a MERGE."""
    if table.location:
        return table.info.always_generates_an_identity
    name = by_name(table).in_catalog.quoted
    merge = f"MERGE INTO {name} AS t USING {name} AS s ON false WHEN NOT MATCHED THEN INSERT *"
    try:
        return _IDENTITY_REFUSAL in by_name(table).explain(merge)
    except (SqlError, PrivilegeError) as error:
        return _IDENTITY_REFUSAL in str(error)


def _check_target(bundle: Bundle, workspace: Workspace, context: RunContext, found: Prediction) -> None:
    if (table := workspace.store.open(name := bundle.target)) is None:
        return
    require_writable(table, workspace.capabilities)
    require_changeable(bundle, table, workspace, context)
    if table.location and (lacking := features.beyond(features.IN_DELTA_RS, table.info.features)):
        limit = "so in a folder warehouse its rows can be loaded, but no column, property or annotation can be added"
        found.warnings.append((["target"], f"{features.uses(name, lacking)}, {limit}"))


def _require_readable_by_delta_rs(table: Table | None, name: object) -> None:
    if table and (refusal := features.beyond_the_embedded_engine(name, table.info.reader_features, "read")):
        raise SchemaError(refusal)


def _check_source(name: TableName, workspace: Workspace) -> None:
    table = workspace.store.open(name)
    if not workspace.capabilities.runs_spark:
        _require_readable_by_delta_rs(table, name)
    elif table:
        _ = table.schema  # Spark refuses to describe a table that it can't read


def _check_path(bundle: Bundle, context: RunContext) -> None:
    """Check a local Delta source. A table in an object store is first reached by the load, like other sources."""
    from contractforge.delta.store import open_at
    from contractforge.sources.files.listing import location_of

    if isinstance(path := location_of(filled_source(bundle, context), bundle.root), Path):
        _require_readable_by_delta_rs(open_at(path, TableName("source", "delta", path.name)), path)


def _checks(
    bundle: Bundle, workspace: Workspace, context: RunContext, found: Prediction
) -> Iterator[tuple[KeyPath, Callable[[], None]]]:
    if workspace.may_have_tables and not bundle.unchosen_environments:
        yield ["target"], partial(_check_target, bundle, workspace, context, found)
        for name in () if workspace.capabilities.submits_jobs else bundle.reads:
            yield ["source"], partial(_check_source, name, workspace)
        for name in () if workspace.capabilities.submits_jobs else bundle.consults:
            yield ["source" if name == bundle.item_table else "quality_rules"], partial(_check_source, name, workspace)
    if bundle.ingestion.source.file_format == "delta" and not workspace.capabilities.runs_spark:
        yield ["source"], partial(_check_path, bundle, context.with_defaults(bundle.environment.default_parameters))


def check_tables(bundle: Bundle, workspace: Workspace, context: RunContext, found: Prediction) -> None:
    """Add the refusals to `found`. A table that can't be reached is left to the load."""
    for path, check in _checks(bundle, workspace, context, found):
        try:
            check()
        except SchemaError as error:
            found.errors += bundle.problems([(path, str(error))])
        except ContractForgeError as error:
            found.unchecked.append(f"the Delta features of the {path[0]} ({context.secrets.redact(str(error))})")
