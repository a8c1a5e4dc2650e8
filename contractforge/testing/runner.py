"""Running a test: one real load, into a scratch warehouse of its own."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.errors import ContractError, ContractForgeError
from contractforge.results import IngestResult
from contractforge.sql import build
from contractforge.steps.ingest import load_here
from contractforge.testing import judging, scratch
from contractforge.testing.columns import Upstreams
from contractforge.testing.diff import Diff, compare, unknown_columns
from contractforge.testing.model import Row
from contractforge.testing.outcome import Outcome
from contractforge.testing.resolving import Test
from contractforge.testing.scratch_engine import SharedDatabase
from contractforge.testing.setting_up import set_up
from contractforge.workspace import Workspace


@dataclass(frozen=True)
class Runner:
    engine: str
    parameters: Mapping[str, str]
    shared: SharedDatabase
    upstreams: Upstreams

    def run(self, bundle: Bundle, test: Test) -> Outcome:
        began, context = time.monotonic(), RunContext(parameters={**self.parameters, **test.parameters})
        with scratch.scratch_workspace(self.engine, self.shared) as workspace:
            outcome = _run(bundle, test, workspace, context, self.upstreams)
        return replace(outcome, seconds=time.monotonic() - began)


@contextmanager
def open_runner(loader: Loader, engine: str, parameters: Mapping[str, str]) -> Iterator[Runner]:
    with scratch.shared_database() as shared, scratch.scratch_workspace("embedded", shared) as empty:
        yield Runner(engine, parameters, shared, Upstreams(loader, empty))


def _run(bundle: Bundle, test: Test, workspace: Workspace, context: RunContext, upstreams: Upstreams) -> Outcome:
    expect, outcome = test.case.expect, Outcome(bundle.stem, test.case.name, test.place.file, test.place.line)
    try:
        bundle, context = set_up(bundle, test, workspace, context, upstreams)
    except ContractError as error:
        return replace(outcome, problems=error.problems)
    except OSError as error:
        return replace(outcome, problems=[replace(test.place, message=f"its files can't be set up: {error.strerror}")])
    except ContractForgeError as error:
        return replace(outcome, problems=[replace(test.place, message=str(error))])
    result, failure = _load(bundle, workspace, context)
    faults, diff = list(judging.faults(expect, bundle.ingestion, result, failure)), Diff()
    if expect.rows is not None and judging.is_as_expected(expect, failure):
        unknown, diff = _compare_rows(bundle, workspace, expect.rows)
        faults += unknown
    return replace(outcome, faults=faults, diff=diff, notes=list(judging.notes(result, failure)))


def _load(
    bundle: Bundle, workspace: Workspace, context: RunContext
) -> tuple[IngestResult | None, ContractForgeError | None]:
    try:
        return load_here("ingest", bundle, workspace, context, guarded={}), None
    except ContractForgeError as error:
        return error.result if isinstance(error.result, IngestResult) else None, error


def _compare_rows(bundle: Bundle, workspace: Workspace, expected: Sequence[Row]) -> tuple[list[str], Diff]:
    """The columns that the table lacks, or else the difference."""
    if (table := workspace.store.open(bundle.target)) is None:
        return [], Diff(missing=expected)
    if unknown := unknown_columns(expected, table.schema):
        return unknown, Diff()
    engine, ingestion = workspace.quick_engine, bundle.ingestion
    found = engine.fetch(build.select(build.columns(table.schema.names), engine.scan(table).name))
    keys = ingestion.keys or ingestion.grain or ingestion.quality_rules.unique_key
    return [], compare(expected, found, table.schema, keys)
