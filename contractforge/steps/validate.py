"""Step 1: the bundle is well formed, and every column that it names will exist."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.documents import KeyPath
from contractforge.contracts.fields import Finding
from contractforge.contracts.loading import Entry
from contractforge.contracts.placeholders import parse_filled
from contractforge.contracts.project_file import Environment
from contractforge.contracts.sources import SPARK_FORMATS, Family, Source
from contractforge.engines.embedded.translation import refusals
from contractforge.errors import ConsumerBreakError, ContractError, EvidenceError, QualityError, UsageError
from contractforge.impact.gate import Gate
from contractforge.ingestion.columns import column_errors, row_mentions, source_mentions, table_mentions
from contractforge.ingestion.quality import required_columns
from contractforge.ingestion.run_record import RunRecord
from contractforge.results import ValidationResult
from contractforge.sql.dialect import parse_expression, parse_query
from contractforge.sql.tables import bind_tables
from contractforge.steps.prediction import Prediction, Predictor, Writers
from contractforge.steps.recording import opening, recorded, reportable, require_runnable
from contractforge.workspace import Workspace


def _no_writers(_: object) -> list[Bundle]:
    return []


def check(
    bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers = _no_writers
) -> ValidationResult:
    """The step without its evidence: it writes nothing. `writers` finds the project's bundles that load a table."""
    result = ValidationResult(**opening(bundle, context))
    prediction = _predict(bundle, workspace, context, writers)
    _check(result, bundle, workspace, prediction)
    if bundle.consumers and workspace.may_have_tables and not bundle.unchosen_environments:
        gate = Gate(bundle, workspace.evidence(bundle.evidence_home), context)
        result.warnings += gate.enforce(gate.verdicts(_certain_columns(bundle, prediction)))
    return result


def validate(
    bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers = _no_writers
) -> ValidationResult:
    result = ValidationResult(**opening(bundle, context))
    evidence = workspace.evidence(bundle.evidence_home)
    if bundle.unchosen_environments:
        require_runnable(bundle, context)  # without an environment, the evidence has no home
    with recorded(result, evidence, workspace, context):
        record = RunRecord(bundle, context, workspace.engine_name, evidence)
        try:
            if context.full_refresh and (others := [b.stem for b in writers(bundle.target) if b.stem != bundle.stem]):
                raise UsageError(
                    f"a full refresh would also erase the rows that {', '.join(others)} loaded into {bundle.target}"
                )
            prediction = _predict(bundle, workspace, context, writers)
            if prediction.source.names and prediction.produced.names and not prediction.errors:
                record.check(required_columns(bundle.ingestion, prediction.produced.names))
            _check(result, bundle, workspace, prediction)
            result.warnings += _protected_inputs(bundle, workspace, writers)
            gate = Gate(bundle, evidence, context)
            verdicts = gate.verdicts(_certain_columns(bundle, prediction))
            if gate.stops(verdicts):  # otherwise the load has the last word, on the real schema
                gate.record(verdicts, "validate")
                gate.enforce(verdicts)
        except (ContractError, QualityError, ConsumerBreakError) as error:
            # The load won't start, and whoever watches the runs must see that it didn't.
            record.run.error_message = str(reportable(error, context))
            with suppress(EvidenceError):
                record.at_table(workspace.store.open(bundle.target))
                record.close_without_commit("FAILED")
            raise
    return result


def record_invalid(
    entry: Entry, environment: Environment | None, workspace: Workspace, context: RunContext, step: str = "validate"
) -> None:
    """Fail a step for files that don't load as a bundle, leaving evidence as far as it is known whose it is."""
    result = replace(invalid_result(entry, context), step=step)
    with recorded(result, workspace.evidence((environment or Environment()).evidence_home), workspace, context):
        raise ContractError(entry.problems)


def invalid_result(entry: Entry, context: RunContext) -> ValidationResult:
    target = str(entry.target or "")
    return ValidationResult(
        status="FAILED", bundle=entry.stem, target_table=target, run_id=context.run_id, contract_digest=None
    )


def _predict(bundle: Bundle, workspace: Workspace, context: RunContext, writers: Writers) -> Prediction:
    prediction = Predictor(workspace, context, writers).predict(bundle)
    if workspace.engine_name == "embedded":
        prediction.errors += bundle.problems(_beyond_the_embedded_engine(bundle))
    return prediction


def _protected_inputs(bundle: Bundle, workspace: Workspace, writers: Writers) -> Iterator[str]:
    for name in bundle.reads if workspace.submits_jobs else ():
        is_exempt = any(writer.access and writer.access.writer_exempt for writer in writers(name))
        if not is_exempt and workspace.catalog.protections(name):
            yield f"{name} has a filter or mask, so this load reads only what the loading principal may see of it"


def _certain_columns(bundle: Bundle, prediction: Prediction) -> dict[str, None] | None:
    """By name alone: types that aren't declared, and the fields of JSON records, depend on the rows that are read."""
    source = bundle.ingestion.source
    is_sampled = source.file_format in ("json", "jsonl", "ndjson", "xml") and not source.read.ddl
    return None if is_sampled or prediction.produced.names is None else dict.fromkeys(prediction.produced.names)


def _check(result: ValidationResult, bundle: Bundle, workspace: Workspace, prediction: Prediction) -> None:
    result.warnings = [str(problem) for problem in (*bundle.warnings, *bundle.problems(prediction.warnings))]
    result.warnings += workspace.cautions
    produced, errors = prediction.produced.names, list(prediction.errors)
    if produced is not None:
        result.column_count = len(produced)
        if column_errors(bundle, produced):
            table = workspace.store.open(bundle.target)
            errors += bundle.problems(column_errors(bundle, produced, table.schema.names if table else ()))
    if errors:
        raise ContractError(errors)
    if prediction.source.names is None or produced is None:
        mentions = source_mentions(bundle.ingestion)
        mentions += [*row_mentions(bundle.ingestion), *table_mentions(bundle)] if produced is None else []
        names = ", ".join(dict.fromkeys(name for _, name in mentions))
        subject = f"that these columns exist: {names}" if names else "the source's columns"
        result.unchecked = [f"{subject} ({prediction.source.unknown_because or prediction.produced.unknown_because})"]


def _beyond_the_embedded_engine(bundle: Bundle) -> Iterator[Finding]:
    ingestion, source = bundle.ingestion, bundle.ingestion.source
    if source.file_format in SPARK_FORMATS or (source.family is Family.DATABASE and not _may_be_postgres(source)):
        key = "format" if source.format else "connector" if source.connector else "type"
        yield ["source", key], f"{source.file_format or source.kind} sources need the spark engine"
    texts: list[tuple[KeyPath, str | None]] = [
        (["filter_expression"], ingestion.filter_expression),
        (["scd2_apply_as_deletes"], ingestion.scd2_apply_as_deletes),
        *((["transform", "derive", name], text) for name, text in ingestion.transform.derive.items()),
    ]
    for index, rule in enumerate(ingestion.quality_rules.expressions):
        texts.append((["quality_rules", "expressions", index, "expression"], rule.expression))
    if ingestion.reshaping:
        at, shape = ingestion.reshaping
        texts += [([*at, "columns", path], column.expression) for path, column in shape.columns.items()]
    if deduplicate := ingestion.transform.deduplicate:
        texts += [(["transform", "deduplicate", "order_by"], ordering.expression) for ordering in deduplicate.order_by]
    trees: list[tuple[KeyPath, exp.Expr]] = [
        (path, parse_filled(text, parse_expression)) for path, text in texts if text
    ]
    if source.family is Family.SQL and source.query:
        trees.append(
            (
                ["source", "query"],
                bind_tables(parse_filled(source.query, parse_query), lambda parts: parts[-1]),
            )
        )
    yield from ((path, refusal) for path, tree in trees for refusal in refusals(tree))


def _may_be_postgres(source: Source) -> bool:
    return source.is_postgres or (source.kind == "jdbc" and source.address.startswith("{{"))
