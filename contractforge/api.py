"""The Python forms of a contract and of a query."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from contractforge.context import RunContext
from contractforge.contracts.loading import bundle_from_values, project_folder
from contractforge.contracts.project import Project
from contractforge.errors import ContractForgeError, QualityError, UsageError
from contractforge.results import IngestResult
from contractforge.settings import SPARK_CATALOG, Settings
from contractforge.step_result import Status
from contractforge.steps.accepting import acceptable, login_name, narrowed_to, require_known
from contractforge.steps.annotate import annotate
from contractforge.steps.ingest import ingest as load_rows
from contractforge.steps.recording import opening
from contractforge.steps.validate import validate
from contractforge.windows.reports import WindowReport
from contractforge.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import SparkSession


def _workspace(root: Path, settings: Settings, spark: SparkSession | None) -> Workspace:
    """With no engine or warehouse named, a notebook's active session and its catalog are used."""
    settings = settings.with_environment()
    if not (spark or settings.engine or settings.warehouse) and "pyspark.sql" in sys.modules:
        spark = sys.modules["pyspark.sql"].SparkSession.getActiveSession()
    if spark and (settings.engine or "spark") == "spark":
        settings = replace(settings, engine="spark", warehouse=settings.warehouse or SPARK_CATALOG)
    return Workspace(root, settings, spark)


def _as_text(moment: str | date | None) -> str | None:
    return None if moment is None else str(moment.replace(microsecond=0) if isinstance(moment, datetime) else moment)


def ingest(
    source: Any = None,
    *,
    source_table: str | None = None,
    source_options: Mapping[str, object] | None = None,
    target_catalog: str | None = None,
    target_schema: str | None = None,
    target_table: str | None = None,
    warehouse: str | Path | None = None,
    engine: str | None = None,
    spark: SparkSession | None = None,
    env: str | None = None,
    run_key: str | None = None,
    parameters: Mapping[str, object] | None = None,
    full_refresh: bool = False,
    discard_history: bool = False,
    accept: str | Sequence[str] = (),
    window_from: str | date | None = None,
    window_to: str | date | None = None,
    run_time: datetime | None = None,
    on_window: Callable[[WindowReport], None] | None = None,
    **contract: Any,
) -> IngestResult:
    """Validate, ingest and annotate, and return the load's result.

    :param source: a contract's source map, a table's name, or the rows: a Spark DataFrame or an Arrow table.
    :param source_table: a table's name, in place of `source`.
    :param source_options: the source's `options`, where `source` is the rows.
    :param warehouse: the folder of the tables; by default `.contractforge/warehouse` in the current project.
    :param engine: `embedded` or `spark`.
    :param spark: a session to run on. Without a warehouse, tables go by name in its catalog.
    :param env: a key of the project's environments, or the path of an environment file.
    :param run_key: names the work, so that repeating the call after a crash does it exactly once.
    :param parameters: the values of `{{ parameter:name }}` placeholders.
    :param full_refresh: reload from the start, replacing the rows.
    :param discard_history: lets a full refresh erase a historical table's history.
    :param accept: rules that this run may fail and go on. The evidence records them, with the user's login name.
    :param window_from: with `execution.window`, load the windows from this date or time again.
    :param window_to: and up to this one, which is not included.
    :param run_time: load the windows that have ended by this time; by default, now.
    :param on_window: called with a report after each window's load.
    :param contract: any other key of an ingestion contract, and `annotations` and `operations`.
    :raises ContractForgeError: when a step fails. Its `result` says how far the run got.
    """
    if (source is None) == (source_table is None):
        raise UsageError("give either source or source_table")
    frame = None if source is None or isinstance(source, str | Mapping) else source
    if source_options and frame is None:
        raise UsageError("source_options goes with rows as the source; a source map has options of its own")
    as_frame = {"type": "dataframe"} | ({"options": dict(source_options)} if source_options else {})
    contract["source"] = as_frame if frame is not None else source_table or source
    parts = {"catalog": target_catalog, "schema": target_schema, "table": target_table}
    if given := {key: part for key, part in parts.items() if part is not None}:
        contract["target"] = (
            {**stated, **given} if isinstance(stated := contract.get("target", {}), Mapping) else stated
        )

    project = Project(Path.cwd(), env)
    target = contract.get("target")
    bundle = bundle_from_values(
        str(target.get("table")).lower() if isinstance(target, Mapping) else "", contract, project
    )
    accepted = [accept] if isinstance(accept, str) else list(accept or ())
    require_known(accepted, {bundle.stem: bundle}, "accept")
    context = RunContext(
        run_key=run_key,
        parameters={k: str(v) for k, v in (parameters or {}).items()},
        frame=frame,
        full_refresh=full_refresh,
        discard_history=discard_history,
        accept=accepted,
        accepted_by=login_name() if accepted else None,
        window_from=_as_text(window_from),
        window_to=_as_text(window_to),
        run_time=run_time,
        on_window=on_window,
    )
    context = narrowed_to(bundle, context)
    spark = spark or (frame.sparkSession if type(frame).__module__.startswith("pyspark") else None)  # type: ignore[union-attr]
    workspace = _workspace(project.root, Settings(engine, warehouse).or_warehouse(project.default_warehouse), spark)
    workspace.expect([bundle.ingestion.source])
    result = IngestResult(**opening(bundle, context))
    try:
        with workspace:
            warnings = validate(bundle, workspace, context).warnings
            result = load_rows(bundle, workspace, context)
            warnings += result.warnings + annotate(bundle, workspace, context).warnings
    except ContractForgeError as error:
        if rules := acceptable(bundle, error.result or {}):
            error.add_note(f"To let one run pass anyway, call again with accept={[*accepted, *rules]!r}")
        if not isinstance(error.result, IngestResult):
            result.stopped_by = list(error.rules) if isinstance(error, QualityError) else []
            result.status, result.error_type, result.error_message = Status.FAILED, type(error).__name__, str(error)
            error.result = result
        raise
    result.warnings = list(dict.fromkeys(warnings))
    return result


def query(
    sql: str,
    *,
    project: str | Path = ".",
    env: str | None = None,
    warehouse: str | Path | None = None,
    engine: str | None = None,
    spark: SparkSession | None = None,
    principal: str | None = None,
) -> pa.Table:
    """Run what `contractforge query` runs, and return every row as an Arrow table.

    :param sql: read-only Spark SQL with three-part names, SHOW TABLES or DESCRIBE.
    :param project: the project's folder, or one inside it.
    :param principal: rehearse this principal's grants, row filters and masks.

    The other arguments are those of `ingest`.
    """
    from contractforge.querying.statements import run_statement

    if not Path(project).is_dir():
        raise UsageError(f"project: {project} is not a folder")
    opened = Project(project_folder(Path(project).resolve()), env)
    with _workspace(
        opened.root, Settings(engine, warehouse).or_warehouse(opened.default_warehouse), spark
    ) as workspace:
        return run_statement(sql, opened, workspace, principal).read_all()
