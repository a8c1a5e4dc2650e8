"""The evidence of one load, gathered as it goes, so that a failure at any point can still be recorded."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import TypedDict

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.evidence.rows import (
    ContractRow,
    Counts,
    QualityRow,
    RunRow,
    SchemaChangeRow,
    SchemaRow,
    StateRow,
    now,
)
from contractforge.evidence.tables import Evidence, matching
from contractforge.ingestion.journal import finished
from contractforge.ingestion.quality import Check, enforce, quality_status
from contractforge.ingestion.schema_policy import SchemaChange
from contractforge.sql.types import Schema, struct, type_to_json
from contractforge.storage.base import Table
from contractforge.version import __version__


class RowIdentity(TypedDict):
    target_table: str
    run_id: str
    bundle: str


def identity(bundle: Bundle, context: RunContext) -> RowIdentity:
    return {"target_table": str(bundle.target), "run_id": context.run_id, "bundle": bundle.stem}


def _opening_row(bundle: Bundle, context: RunContext, engine: str) -> RunRow:
    ingestion, source = bundle.ingestion, bundle.ingestion.source
    return RunRow(
        **identity(bundle, context),
        **asdict(context.task),
        **ingestion.model_dump(include={"parent_run_id", "run_group_id", "master_job_id", "master_run_id"}),
        status="FAILED",
        run_key=context.run_key,
        contract_digest=bundle.digest,
        engine=engine,
        framework_version=__version__,
        layer=ingestion.layer,
        mode=ingestion.mode.value,
        source_type=source.type,
        source_connector=source.kind,
        source_system=source.system,
        source_name=source.name,
        source_table=", ".join(map(str, bundle.reads)) or source.table,
        source_path=source.path,
        source_options_json=json.dumps(source.options, default=str),
        source_read_json=source.read.model_dump_json(exclude_defaults=True),
    )


class RunRecord:
    def __init__(self, bundle: Bundle, context: RunContext, engine: str, evidence: Evidence) -> None:
        self._bundle = bundle
        self._evidence = evidence
        self._identity = identity(bundle, context)
        self._durations: dict[str, float] = {}
        self.run = _opening_row(bundle, context, engine)
        self.checks: list[Check] = []
        self.schema_changes: Sequence[SchemaChange] = ()
        self.warnings: list[str] = []

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._durations[stage] = round(self._durations.get(stage, 0) + time.monotonic() - start, 3)
            self.run.stage_durations_json = json.dumps(self._durations)

    def at_table(self, table: Table | None) -> None:
        if table:
            info = table.info
            self.run.table_incarnation, self.run.table_version_before = info.incarnation, info.version

    def start_attempt(self) -> None:
        self.run = replace(self.run, **asdict(Counts()), quality_status=None)
        self.checks, self.schema_changes, self.warnings = [], (), []

    def count(self, counts: Counts) -> None:
        for name, count in asdict(counts).items():
            setattr(self.run, name, getattr(self.run, name) + count)
        self.run.rows_written = self.run.rows_inserted + self.run.rows_updated + self.run.rows_deleted

    def check(self, checks: Sequence[Check]) -> None:
        """Keep the results, and stop the run if one of them says so."""
        self.checks += checks
        self.run.quality_status = quality_status(self.checks)
        self.warnings += [f"{check.name}: {check.message}" for check in checks if check.status == "WARNED"]
        enforce(checks)

    def quality_rows(self) -> list[QualityRow]:
        return [
            QualityRow(
                **self._identity,
                rule_name=check.name,
                status=check.status,
                severity=check.severity.value,
                failed_count=check.failed_count,
                observed_value=None if check.observed is None else float(check.observed),
                message=check.message if check.failed_count else None,
            )
            for check in self.checks
        ]

    def schema_change_rows(self, *, applied: bool) -> list[SchemaChangeRow]:
        return [
            SchemaChangeRow(
                **self._identity,
                change_type=change.change_type,
                column_name=change.column,
                source_type=str(change.source_type),
                target_type=str(change.target_type) if change.target_type else None,
                applied=applied,
            )
            for change in self.schema_changes
        ]

    def last_state(self) -> StateRow | None:
        mine = matching(
            target_table=self.run.target_table, bundle=self.run.bundle, table_incarnation=self.run.table_incarnation
        )
        return next(iter(self._evidence.read(StateRow, mine, newest_by=("sequence", "updated_at_utc"))), None)

    def next_state(self, status: str) -> StateRow:
        """The last state, with this run as its latest. It keeps that state's number, so it can't hide a newer one."""
        blank = StateRow(**self._identity, table_incarnation=self.run.table_incarnation, last_run_id="", last_status="")
        state = replace(self.last_state() or blank, run_id=self.run.run_id, last_run_id=self.run.run_id)
        success = now() if status == "SUCCESS" else state.last_success_at_utc
        return replace(state, last_status=status, last_success_at_utc=success, updated_at_utc=now())

    def store_contract(self) -> None:
        digest = self._bundle.digest
        if not self._evidence.read(ContractRow, matching(contract_digest=digest)):
            content = json.dumps(self._bundle.resolved, ensure_ascii=False, default=str)
            self._evidence.append([ContractRow(**self._identity, contract_digest=digest, contract_json=content)])

    def store_schema(self, schema: Schema) -> None:
        content = type_to_json(struct(schema))
        digest = self.run.schema_digest = digest_of(content)
        if not self._evidence.read(SchemaRow, matching(target_table=self.run.target_table, schema_digest=digest)):
            self._evidence.append([SchemaRow(**self._identity, schema_digest=digest, schema_json=json.dumps(content))])

    def close_without_commit(self, status: str) -> RunRow:
        """Record a run that left the table as it was: it failed, was skipped, or found nothing to change."""
        self.run = replace(finished(self.run, status), table_version_after=self.run.table_version_before)
        if status == "FAILED":
            unwritten = (
                "inserted",
                "updated",
                "deleted",
                "written",
                "quarantined",
                "expired",
                "deactivated",
                "overwritten",
            )
            for name in unwritten:
                setattr(self.run, f"rows_{name}", 0)
        self.store_contract()
        self._evidence.append(self.quality_rows())
        self._evidence.append(self.schema_change_rows(applied=False))
        if status != "SKIPPED":
            self._evidence.append([self.next_state(status)])
        self._evidence.append([self.run])
        return self.run
