"""The evidence of one load, gathered as it goes, so that a failure at any point can still be recorded."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.ingestion import RUN_LABELS
from contractforge.contracts.rule_names import accepted_names
from contractforge.errors import EvidenceError, SchemaError
from contractforge.ingestion.modes.batch import SliceCounts
from contractforge.ingestion.other_writers import OtherWriters
from contractforge.ingestion.schema_policy import SchemaChange, SchemaPlan
from contractforge.ledger.history import History
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.rows import (
    DRY_RUN,
    ContractRow,
    Counts,
    QualityRow,
    RunRow,
    SchemaChangeRow,
    SchemaRow,
    StateRow,
    now,
)
from contractforge.ledger.runs import finished, identity, replaces_all_rows
from contractforge.quality.checks import Check, accepting, enforce, quality_status
from contractforge.quality.examples import WITHHELD
from contractforge.sql.types import Schema, struct, type_to_json
from contractforge.step_result import Status
from contractforge.storage.base import INCARNATION_PROPERTY, Store, Table
from contractforge.storage.locations import shown_path
from contractforge.version import __version__

_EFFECTS = ("inserted", "updated", "deleted", "written", "quarantined", "expired", "deactivated", "overwritten")
_DRY_RUN_WORDING = {
    "add_column": "would add {} {}",
    "add_field": "would extend {} to {}",
    "type_widening": "would widen {} to {}",
    "type_change": "would change {} to {}",
    "drop_column": "would drop {}",
    "rename_column": "would rename {2} to {0}",
}
_APPLIED_WORDING = {"drop_column": "dropped {}", "rename_column": "renamed {2} to {0}"}


def _opening_row(bundle: Bundle, context: RunContext, engine: str) -> RunRow:
    ingestion, source = bundle.ingestion, bundle.ingestion.source
    return RunRow(
        **identity(bundle, context),
        **asdict(context.task),
        **ingestion.model_dump(include=set(RUN_LABELS)),
        status=Status.FAILED,
        run_ts_utc=context.started_at or now(),
        run_key=context.run_key,
        dry_run=context.dry_run or ingestion.dry_run,
        full_refresh=context.full_refresh,
        contract_digest=bundle.digest,
        engine=engine,
        framework_version=__version__,
        project=bundle.project,
        layer=ingestion.layer,
        mode=ingestion.mode.value,
        slice_columns_json=json.dumps(ingestion.slice_columns) if ingestion.slice_columns else None,
        source_type=source.type,
        source_connector=source.kind,
        source_system=source.system,
        source_name=source.name,
        source_table=", ".join(map(str, bundle.reads)) or source.table,
        source_path=shown_path(source.path or "") or re.split(r"[?;]", source.address)[0] or None,
        source_options_json=json.dumps(source.options, default=str),
        source_read_json=source.read.model_dump_json(exclude_defaults=True),
    )


class RunRecord:
    def __init__(self, bundle: Bundle, context: RunContext, engine: str, ledger: Ledger) -> None:
        self._bundle, self._context, self._secrets = bundle, context, context.secrets
        self.ledger = ledger
        self._is_adopted = False
        self._durations: dict[str, float] = {}
        self.may_discard_history = context.discard_history
        self.overwrite_refusal = context.overwrite_refusal
        self.run = _opening_row(bundle, context, engine)
        self.checks: list[Check] = []
        self.schema_changes: Sequence[SchemaChange] = ()
        self.warnings: list[str] = []
        self.lasting_warnings: list[str] = []
        """The warnings that stay when the load starts another attempt."""
        self.gate_warnings: list[str] = []
        """The subset of `warnings` that is about consumers."""
        self.warnings_of_this_load: list[str] = []
        """The subset of `warnings` that a second load of the same inputs would not repeat."""
        self.alterations: list[str] = []
        self.attempts = 0
        self.resumes_position = False
        """The source goes on from a position that it saved, and so gives only new rows."""
        self.schema = Schema(())
        self.with_new_names: Callable[[StateRow], StateRow] = lambda state: state
        """Translates a stored state's watermark and windows to this load's column names."""

    @property
    def history(self) -> History:
        return self.ledger.history(self.run)

    @cached_property
    def accepted(self) -> frozenset[str]:
        """The lower-case names of the results that this run may fail."""
        return accepted_names(self._bundle.ingestion, self._context.accept)

    def other_writers(self) -> OtherWriters:
        return OtherWriters(self._bundle, self._context, self.history)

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
            self._is_adopted = INCARNATION_PROPERTY not in info.properties
            self.run.table_incarnation, self.run.table_version_before = info.incarnation, table.version

    def start_attempt(self) -> None:
        self.attempts += 1
        self.run = replace(self.run, **asdict(Counts()), quality_status=None, intent_id=None)
        self.run.inputs_digest = self.run.input_warnings_json = self.run.repeated_run_id = None
        self.run.slices_replaced = self.run.slices_json = None
        self.run.accepted_rules_json = self.run.accepted_by = None
        self.checks, self.schema_changes, self.warnings = [], (), list(self.lasting_warnings)

    def count(self, counts: Counts) -> None:
        for name, count in asdict(counts).items():
            setattr(self.run, name, getattr(self.run, name) + count)
        self.run.rows_written = self.run.rows_inserted + self.run.rows_updated + self.run.rows_deleted

    def list_slices(self, slices: SliceCounts, withheld: Set[str]) -> None:
        """`withheld` has the lower-case names of the columns whose values must stay out of the evidence."""

        def shown(name: str, text: str | None) -> str | None:
            return WITHHELD if name.lower() in withheld else text and self._secrets.redact(text)[:200]

        listed = [
            {
                "slice": {name: shown(name, text) for name, text in values.items()},
                "rows_before": before,
                "rows_after": after,
            }
            for values, before, after in slices.listed
        ]
        self.run.slices_replaced, self.run.slices_json = slices.replaced, json.dumps(listed, ensure_ascii=False)

    def check(self, checks: Sequence[Check]) -> None:
        """Keep the results, and stop the run if one of them says so."""
        checks = [replace(accepting(c, self.accepted), message=self._secrets.redact(c.message)) for c in checks]
        self.checks += checks
        self.run.quality_status = quality_status(self.checks)
        if accepted := [check.name for check in self.checks if check.is_accepted]:
            self.run.accepted_rules_json = json.dumps(accepted, ensure_ascii=False)
            self.run.accepted_by = self._context.accepted_by
        self.warnings += [f"{check.name}: {check.message}" for check in checks if check.status == "WARNED"]
        by = f" by {self.run.accepted_by}" if self.run.accepted_by else ""
        self.warnings += [f"{check.name}, accepted{by}: {check.message}" for check in checks if check.is_accepted]
        enforce(checks)

    def quality_rows(self) -> list[QualityRow]:
        return [
            QualityRow(
                **self.run.identity,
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
                **self.run.identity,
                change_type=change.change_type,
                column_name=change.column,
                source_type=str(change.source_type) if change.source_type else None,
                target_type=str(change.target_type) if change.target_type else None,
                applied=applied,
                previous_name=change.previous_name,
            )
            for change in self.schema_changes
        ]

    def _last_state(self) -> StateRow:
        if state := self.history.state():
            return state
        blank = StateRow(
            **self.run.identity, table_incarnation=self.run.table_incarnation, last_run_id="", last_status=""
        )
        adopted = (self.history.adopted_state() if self._is_adopted else None) or blank
        return replace(blank, watermark_column=adopted.watermark_column, watermark_value=adopted.watermark_value)

    def starting_state(self) -> StateRow:
        state = self._last_state()
        return state.without_progress() if replaces_all_rows(self.run) else self.with_new_names(state)

    def next_state(self, status: Status, moved: StateRow | None = None) -> StateRow:
        """The state with this run as its latest. The load number stays, so a concurrent later load sorts after it."""
        state = moved or (self.starting_state() if status == Status.SUCCESS else self._last_state())
        return replace(
            state,
            run_id=self.run.run_id,
            table_incarnation=self.run.table_incarnation,
            last_run_id=self.run.run_id,
            last_status=status,
            last_success_at_utc=now() if status == Status.SUCCESS else state.last_success_at_utc,
            updated_at_utc=now(),
        )

    def store_contract(self) -> None:
        content = json.dumps(self._bundle.resolved, ensure_ascii=False, default=str)
        self.ledger.add_once(
            ContractRow(**self.run.identity, contract_digest=self._bundle.digest, contract_json=content)
        )

    def store_schema(self, plan: SchemaPlan) -> None:
        self.schema, content = plan.table, type_to_json(struct(plan.table))
        for field in content["fields"]:
            field["metadata"] = {} if field["name"] in plan.supplied else {"supplied": False}
            if lacks := [path for path in plan.missing if path.startswith(f"{field['name']}.")]:
                field["metadata"]["lacks"] = lacks
        digest = self.run.schema_digest = digest_of(content)
        self.ledger.add_once(SchemaRow(**self.run.identity, schema_digest=digest, schema_json=json.dumps(content)))

    def close_without_commit(self, status: Status, moved: StateRow | None = None) -> RunRow:
        """Record a run that left the table as it was: it failed, was skipped, or found nothing to change."""
        self.run = replace(finished(self.run, status), table_version_after=self.run.table_version_before)
        if status != Status.SUCCESS:
            for name in _EFFECTS:
                setattr(self.run, f"rows_{name}", 0)
            self.run.slices_replaced = self.run.slices_json = None
        self.store_contract()
        self.ledger.add([*self.quality_rows(), *self.schema_change_rows(applied=status == Status.SUCCESS)])
        if status != Status.SKIPPED and not self.run.dry_run:
            self.ledger.add([self.next_state(status, moved)])
        self.ledger.publish(self.run)
        return self.run

    def close_failed(self, cause: Exception, store: Store | None = None) -> RunRow:
        """Record a failure. If the run never opened its table, pass `store`, so that it joins the table's history."""
        self.run.error_message = str(cause)
        with suppress(EvidenceError):  # the first error is the one to report
            with suppress(SchemaError):  # a table whose features keep it from being opened
                self.at_table(store.open(self._bundle.target) if store else None)
            try:
                self.ledger.publish()  # separately, so that an error here doesn't lose the run's row
            finally:
                self.close_without_commit(Status.FAILED)
        return self.run

    def _described(self, wording: dict[str, str]) -> list[str]:
        return [
            wording[change.change_type].format(change.column, change.source_type, change.previous_name)
            for change in self.schema_changes
            if change.change_type in wording
        ]

    def alterations_of(self, run: RunRow) -> list[str]:
        """What a dry run would do to the table's columns, or which of them a load has renamed and dropped."""
        return self._described(_APPLIED_WORDING) if run.status == Status.SUCCESS else self.alterations

    def close_dry_run(self, *, creates: bool) -> RunRow:
        """The returned row has the counts that a real run would have. The recorded row has zero for each effect."""
        self.alterations = ["would create the table"] * creates + self._described(_DRY_RUN_WORDING)
        would = {f"rows_{name}": getattr(self.run, f"rows_{name}") for name in _EFFECTS}
        would |= {"slices_replaced": self.run.slices_replaced, "slices_json": self.run.slices_json}
        self.run.skip_reason = DRY_RUN
        return replace(self.close_without_commit(Status.SKIPPED), **would)
