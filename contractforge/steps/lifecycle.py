"""The four steps for each bundle of a graph, in one process."""

from __future__ import annotations

import time
from collections.abc import Generator
from dataclasses import dataclass, field, replace

from contractforge.context import RunContext, new_id
from contractforge.contracts.graph import Graph
from contractforge.contracts.loading import Entry, Loader
from contractforge.errors import ContractForgeError
from contractforge.governance.local_catalog import ACCESS_TABLE
from contractforge.ledger.ledger import usual_tables
from contractforge.results import IngestResult, StepResult
from contractforge.steps.accepting import narrowed_to
from contractforge.steps.annotate import annotate
from contractforge.steps.ingest import ingest
from contractforge.steps.validate import record_invalid, validate
from contractforge.steps.validate_access import validate_access
from contractforge.workspace import Workspace

_CHANGES = ("rows_written", "rows_overwritten", "rows_expired", "rows_deactivated")


@dataclass
class BundleRun:
    entry: Entry
    steps: list[StepResult] = field(default_factory=list)
    error: ContractForgeError | None = None
    waits_for: list[str] = field(default_factory=list)
    """The upstream bundles whose failure kept this one from starting."""
    needs_loaded: list[str] = field(default_factory=list)
    """In a dry run, the tables that it reads and that only a real run would create."""
    tried_before: list[str] = field(default_factory=list)
    """In a dry run, the upstream bundles whose changes it didn't see, and a real run would."""
    seconds: float = 0

    @property
    def status(self) -> str:
        if self.error or self.waits_for:
            return "FAILED" if self.error else "UPSTREAM_FAILED"
        return "SKIPPED" if self.needs_loaded else "SUCCESS"

    @property
    def leaves_changes_unmade(self) -> bool:
        """Whether it was a dry run, and a real one might change the table."""
        loads = (step for step in self.steps if isinstance(step, IngestResult) and step.dry_run)
        return any(self.tried_before or load.alterations or any(load[name] for name in _CHANGES) for load in loads)

    @property
    def holds_up_dependants(self) -> bool:
        """They need its data and annotations, and not its access check."""
        return "FAILED" in self.status and not any(step.step == "validate_access" for step in self.steps)


class Dependencies:
    """What the bundles that have ended mean for those that depend on them."""

    def __init__(self, graph: Graph, context: RunContext) -> None:
        self._graph, self._is_dry_run = graph, context.dry_run
        self._held_up: set[str] = set()
        self._unmade: set[str] = set()

    def begin(self, stem: str) -> BundleRun:
        return BundleRun(self._graph.entries[stem], waits_for=sorted(self._graph.upstream[stem] & self._held_up))

    def end(self, run: BundleRun) -> BundleRun:
        stem = run.entry.stem
        if self._is_dry_run and run.status == "SUCCESS":
            run.tried_before = sorted(self._graph.upstream[stem] & self._unmade)
        if run.leaves_changes_unmade:
            self._unmade.add(stem)
        if run.holds_up_dependants:
            self._held_up.add(stem)
        return run


def run_bundles(loader: Loader, graph: Graph, workspace: Workspace, context: RunContext) -> Generator[BundleRun]:
    """The workspace stays open until this is closed, which must not be left to the garbage collector."""
    dependencies = Dependencies(graph, context)
    workspace.expect(entry.bundle.ingestion.source for entry in graph.entries.values() if entry.bundle)
    with workspace:
        for stem in graph.entries:
            if not (run := dependencies.begin(stem)).waits_for:
                run_steps(run, loader, workspace, context)
            yield dependencies.end(run)


def run_steps(run: BundleRun, loader: Loader, workspace: Workspace, context: RunContext) -> None:
    """Fills in `run`. Each bundle gets a run id of its own."""
    context, started = replace(context, run_id=new_id()), time.monotonic()
    try:
        if (bundle := run.entry.bundle) is None:
            return record_invalid(run.entry, loader.project.environment, workspace, context)
        context = narrowed_to(bundle, context)
        workspace.prefetch([*usual_tables(bundle), bundle.target, ACCESS_TABLE])
        run.steps.append(validate(bundle, workspace, context, loader.writers_of))
        if context.dry_run:
            needed = dict.fromkeys([*bundle.reads, *bundle.consults])
            unloaded = (name for name in needed if loader.writers_of(name) and not workspace.store.open(name))
            run.needs_loaded = [str(name) for name in unloaded]
        for step in () if run.needs_loaded else (ingest, annotate, validate_access):
            run.steps.append(step(bundle, workspace, context))
    except ContractForgeError as error:
        if error.result is None:
            raise
        run.error = error
        run.steps.append(error.result)
    finally:
        run.seconds = time.monotonic() - started
