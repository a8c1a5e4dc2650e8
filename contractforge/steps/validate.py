"""Step 1: the bundle is well formed, and every column that it names will exist."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.fields import Finding
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.loading import Entry
from contractforge.contracts.project_file import Environment
from contractforge.errors import ConsumerBreakError, ContractError, Problem, QualityError, UsageError
from contractforge.impact.compatibility import judge
from contractforge.impact.gate import Gate
from contractforge.impact.publishing import declared_needs, published_by
from contractforge.ingestion.needed_columns import column_errors, row_mentions, source_mentions, table_mentions
from contractforge.ingestion.other_writers import SHARED_REMEDY
from contractforge.ingestion.progress.window import type_refusal
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.table_properties import property_errors
from contractforge.quality.registry import check_columns
from contractforge.results import ValidationResult
from contractforge.sources.window_parameters import in_some_window
from contractforge.sql.types import STRING, Schema
from contractforge.step_result import Status
from contractforge.steps.changed_source import name_the_source
from contractforge.steps.erasure_prediction import predict_erasure_stop
from contractforge.steps.needs_spark import needs_spark
from contractforge.steps.prediction import Prediction, Predictor, Writers
from contractforge.steps.recording import opening, recorded, reportable, require_runnable
from contractforge.steps.rule_prediction import RulePrediction
from contractforge.steps.usable_tables import check_tables
from contractforge.workspace import Workspace


def _no_writers(_: object) -> list[Bundle]:
    return []


def check(
    bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers = _no_writers
) -> ValidationResult:
    """Validate without writing evidence. `writers` finds the project's bundles that load a table."""
    result = ValidationResult(**opening(bundle, context))
    prediction = _predict(bundle, workspace, context, writers)
    if not workspace.capabilities.submits_jobs:  # a project for Databricks can be checked without a sign-in
        check_tables(bundle, workspace, context, prediction)
    _check(result, bundle, workspace, prediction)
    predict_erasure_stop(result, bundle, workspace, context)
    if bundle.consumers:
        result.warnings += _consumers_warnings(bundle, workspace, context, _certain_columns(bundle, prediction))
        if bundle.unchosen_environments:
            result.unchecked.append("whether a change since the last load breaks a consumer (no environment is chosen)")
    return result


def _consumers_warnings(
    bundle: Bundle, workspace: Workspace, context: RunContext, columns: dict[str, None] | None
) -> list[str]:
    if workspace.may_have_tables and not bundle.unchosen_environments:
        gate = Gate(bundle, workspace.ledger(bundle.evidence_home), workspace.store, context)
        return gate.enforce(gate.verdicts(columns))
    published = published_by(bundle.ingestion, columns)
    return [
        f"already incompatible: {needs.id} (owner: {needs.owner or 'unknown'}): {issue}"
        for needs in declared_needs(None, bundle.consumers)
        if needs.confirmed
        for issue in judge(published, published, needs).old
    ]


def validate(
    bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers = _no_writers
) -> ValidationResult:
    result = ValidationResult(**opening(bundle, context))
    ledger = workspace.ledger(bundle.evidence_home)
    if bundle.unchosen_environments:
        require_runnable(bundle, context)  # without an environment, the control tables' schema is unknown
    with recorded(result, ledger, workspace, context):
        record = RunRecord(bundle, context, workspace.engine_name, ledger)
        try:
            if context.full_refresh and (others := [b.stem for b in writers(bundle.target) if b.stem != bundle.stem]):
                raise UsageError(
                    f"a full refresh would also erase the rows that {', '.join(others)} loaded into {bundle.target}; "
                    f"{SHARED_REMEDY}"
                )
            prediction = _predict(bundle, workspace, context, writers)
            check_tables(bundle, workspace, context, prediction)
            names = prediction.produced.names if prediction.source.names and not prediction.errors else None
            if names:
                record.check(check_columns(bundle.ingestion, names))
            _check(result, bundle, workspace, prediction, is_judged=bool(names))
            result.warnings += _protected_inputs(bundle, workspace, writers, result.unchecked)
            gate = Gate(bundle, ledger, workspace.store, context)
            verdicts = gate.verdicts(_certain_columns(bundle, prediction))
            if gate.stops(verdicts):  # otherwise the load checks them against the real schema
                gate.record(verdicts, "validate")
                gate.enforce(verdicts)
        except (ContractError, QualityError, ConsumerBreakError) as error:
            name_the_source(error, bundle, ledger)
            # Record a failed run, so that the runs table shows that the load never started.
            record.close_failed(reportable(error, context), workspace.store)
            raise
    return result


def record_invalid(
    entry: Entry, environment: Environment | None, workspace: Workspace, context: RunContext, step: str = "validate"
) -> None:
    """Fail a step for an invalid bundle, and record the failure under its stem and, if known, its target."""
    result = replace(invalid_result(entry, context), step=step)
    with recorded(result, workspace.ledger((environment or Environment()).evidence_home), workspace, context):
        raise ContractError(entry.problems)


def invalid_result(entry: Entry, context: RunContext) -> ValidationResult:
    target = str(entry.target or "")
    return ValidationResult(
        status=Status.FAILED, bundle=entry.stem, target_table=target, run_id=context.run_id, contract_digest=None
    )


def _predict(bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers) -> Prediction:
    # The window's parameters get values of the right form. The context has no window, so no window's path is read.
    sample = replace(in_some_window(bundle, context), window=None)
    predictor = Predictor(workspace, sample, writers)
    prediction = predictor.predict(bundle)
    if not prediction.errors:
        shape_of = partial(predictor.table, bundle)
        RulePrediction(bundle, prediction, shape_of, runs_spark=workspace.capabilities.runs_spark).check()
    prediction.errors += bundle.problems(_window_type_errors(bundle.ingestion, prediction.produced.typed))
    if not workspace.capabilities.runs_spark:
        prediction.errors += bundle.problems(needs_spark(bundle))
    if bundle.ingestion.extensions.databricks.delta_properties:
        table = workspace.store.open(bundle.target) if workspace.may_have_tables else None
        prediction.errors += bundle.problems(
            property_errors(bundle, table, in_folder=workspace.capabilities.tables_by_path)
        )
    return prediction


def _window_type_errors(ingestion: Ingestion, produced: Schema | None) -> Iterator[Finding]:
    """A string column is left to the load to check, since every column of an empty file is a string."""
    windowing = ingestion.execution.windowing
    for name in ingestion.window_columns:
        column = produced[name] if produced and name in produced else None
        if windowing and column and column.type != STRING and (refusal := type_refusal(column, windowing)):
            yield [*ingestion.execution.path, "column"], refusal


def _protected_inputs(bundle: Bundle, workspace: Workspace, writers: Writers, unchecked: list[str]) -> Iterator[str]:
    for name in dict.fromkeys([*bundle.reads, *bundle.consults]) if workspace.capabilities.enforces_access else ():
        is_exempt = any(writer.access and writer.access.writer_exempt for writer in writers(name))
        if not is_exempt and workspace.catalog.protections(name):
            yield f"{name} has a filter or mask, so this load reads only what the loading principal may see of it"
        policies = workspace.catalog.tag_policies(name)
        for each in policies.matches:
            yield f"{each}, so this load reads only what the loading principal may see of {name}"
        if policies.unchecked and workspace.store.open(name):
            unchecked.append(f"whether a tag-driven policy filters or masks {name} ({policies.unchecked})")


def _certain_columns(bundle: Bundle, prediction: Prediction) -> dict[str, None] | None:
    """The predicted column names, without types. Undeclared types and the fields of JSON records depend on the rows."""
    source = bundle.ingestion.source
    is_sampled = source.file_format in ("json", "jsonl", "ndjson", "xml") and not source.read.ddl
    return None if is_sampled or prediction.produced.names is None else dict.fromkeys(prediction.produced.names)


def _check(
    result: ValidationResult, bundle: Bundle, workspace: Workspace, prediction: Prediction, *, is_judged: bool = False
) -> None:
    result.warnings = [str(problem) for problem in (*bundle.warnings, *bundle.problems(prediction.warnings))]
    result.warnings += workspace.cautions
    produced, errors = prediction.produced.names, list(prediction.errors)
    if produced is not None:
        result.column_count = len(produced)
        if column_errors(bundle, produced, is_judged=is_judged):
            table = workspace.store.open(bundle.target)
            errors += bundle.problems(
                column_errors(bundle, produced, table.schema.names if table else (), is_judged=is_judged)
            )
    if errors:
        raise ContractError([*errors, *_stale_upstream_note(prediction, errors)])
    if prediction.source.names is None or produced is None:
        mentions = source_mentions(bundle.ingestion)
        mentions += [*row_mentions(bundle.ingestion), *table_mentions(bundle)] if produced is None else []
        names = ", ".join(dict.fromkeys(name for _, name in mentions))
        subject = f"that these columns exist: {names}" if names else "the source's columns"
        result.unchecked = [f"{subject} ({prediction.source.unknown_because or prediction.produced.unknown_because})"]
    result.unchecked += prediction.unchecked
    if bundle.consumers and bundle.consumers.consumers and not bundle.ingestion.columns:
        result.unchecked.append("what the consumers need of the columns' types (the contract declares no columns)")


def _stale_upstream_note(prediction: Prediction, errors: list[Problem]) -> list[Problem]:
    if not (stems := ", ".join(prediction.source.as_last_loaded)):
        return []
    note = f"what it reads was judged by the last load of {stems}; if that source has changed since, run {stems} first"
    return [Problem(note, errors[0].file)]
