"""A load whose inputs are those of the last load repeats that load's findings, and reads no rows.

The inputs are the contract, its parameters, the source's content, the release, the engine, the table and those
that it references. A load records their digest only if a second load of the same inputs is certain to change nothing
and to find the same.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property

from contractforge.context import RunContext
from contractforge.contracts.bundle import digest_of
from contractforge.contracts.documents import outline
from contractforge.contracts.expressions import parameters_of_rows
from contractforge.contracts.folder_filter import folder_conditions
from contractforge.contracts.ingestion import RUN_LABELS
from contractforge.contracts.quality import OnQualityFail, Severity
from contractforge.engines.base import Relation, total_rows
from contractforge.ingestion import quarantine
from contractforge.ingestion.consulted import Consulted
from contractforge.ingestion.missing_columns import MISSING
from contractforge.ingestion.volatility import depends_only_on_rows
from contractforge.ingestion.writer import Planned, Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import Counts, QualityRow, RunRow
from contractforge.quality import registry
from contractforge.quality.checks import Check
from contractforge.sources.reading import source_version
from contractforge.sources.request import SourceVersion
from contractforge.sql import build
from contractforge.sql.types import Schema
from contractforge.storage.base import Table, other_writers_commit
from contractforge.storage.properties import by_path

_RUN_COLUMNS = ("ingestion_ts_utc", "__run_id")


class UnchangedSource:
    def __init__(self, writer: Writer, context: RunContext, consulted: Consulted) -> None:
        self._writer, self._context = writer, context
        self._record, self._ingestion = writer.record, writer.bundle.ingestion
        self._warnings_before = len(self._record.warnings)
        ingestion, traits = self._ingestion, self._ingestion.mode.traits
        is_repeatable = not (traits.only_adds_rows or ingestion.watermark_columns or ingestion.window_columns)
        is_repeatable = is_repeatable and not ingestion.detect_deletes  # it counts keys that it didn't read
        skips_folders = folder_conditions(ingestion, context.placeholder)  # a digest would read them
        is_wanted = is_repeatable and not (self._record.run.dry_run or skips_folders)
        is_wanted = is_wanted and registry.are_repeatable(ingestion) and not context.accept
        with self._record.timed("read"):
            self._consulted = consulted.versions() if is_wanted else None
            self._source = None if self._consulted is None else source_version(writer.bundle, context)

    @cached_property
    def _parameters(self) -> dict[str, str | None]:
        return {name: self._context.parameters.get(name) for name in parameters_of_rows(self._ingestion)}

    def _digest(self, source: SourceVersion, schema: Schema, table: Table | None) -> str:
        """`table` is None if this load's own commit will be the last."""
        run, columns = self._record.run, [(column.name, str(column.type)) for column in schema]
        bundle = self._writer.bundle
        contract = {key: value for key, value in bundle.resolved.items() if key not in RUN_LABELS}
        places = [bundle.locator.file, outline(bundle.locator.data)]  # warnings cite file and line
        release = [run.framework_version, run.engine]
        # A table restored from a backup may reuse a version number. A load's own commit is known by its load number.
        origin = other_writers_commit(table.history()) if table and table.location else None
        return digest_of(
            [source.digest, contract, places, self._parameters, release, columns, origin, *(self._consulted or ())]
        )

    def remember(self, planned: Planned, table: Table | None, rejected: Relation | None) -> None:
        """Record the digest of this load's inputs, if the next load may repeat its result.

        Call after a full comparison.
        """
        record, run = self._record, self._record.run
        if self._source and self._would_repeat(planned) and self._source.is_current():
            will_commit = planned.change.write or rejected
            run.inputs_digest = self._digest(self._source, planned.schema.table, None if will_commit else table)
            others = (*record.gate_warnings, *record.warnings_of_this_load)
            own = [each for each in record.warnings[self._warnings_before :] if each not in others]
            run.input_warnings_json = json.dumps(list(map(self._context.secrets.redact, own))) if own else None

    def _would_repeat(self, planned: Planned) -> bool:
        run, table = self._record.run, planned.schema.table
        # In a history, a deletion or a late row may count otherwise once the load's other rows are stored.
        is_settled = not (run.rows_written and (run.rows_deleted or run.rows_late_ignored))
        if self._ingestion.mode.traits.replaces_slices and run.rows_quarantined:
            return False  # each delivery of a slice makes the rejected rows of the last one obsolete
        stamps_rows = not self._ingestion.keys and any(name in table for name in _RUN_COLUMNS)
        warns_once = any(change.change_type == MISSING for change in self._record.schema_changes)
        is_timeless = depends_only_on_rows(self._ingestion, table.names, self._context.placeholder)
        warns_once |= registry.fails_only_once(self._ingestion, self._record.checks)
        # The next load would find this one's rows to refer to.
        may_find_more = bool(run.rows_written) and self._writer.bundle.target in self._writer.bundle.referenced
        return is_settled and is_timeless and not (stamps_rows or warns_once or may_find_more)

    def repeat(self, pinned: Pinned, *, is_rerun: bool) -> RunRow | None:
        """The finished run, or None if the rows have to be read. A rerun has the run key of an earlier run."""
        record, table = self._record, pinned.table
        if not table or not (last := self._last_load_of_these_inputs(table)):
            return None
        quality, schema = record.ledger.quality_of(last), record.ledger.schema(last)
        if schema is None or (not quality and last.quality_status != "NOT_CONFIGURED"):
            return None
        rejected = self._rejected_rows(last) if last.rows_quarantined and not is_rerun else None
        if last.rows_quarantined and not rejected:
            return None
        run = record.run
        run.repeated_run_id, run.inputs_digest = last.repeated_run_id or last.run_id, last.inputs_digest
        run.schema_digest, run.input_warnings_json = last.schema_digest, last.input_warnings_json
        record.schema = table.schema
        record.count(_repeated_counts(last))
        record.check(registry.when_repeated(self._ingestion, _checks(quality)))
        record.warnings += json.loads(last.input_warnings_json or "[]")
        supplied = [field["name"] for field in schema["fields"] if field["metadata"].get("supplied", True)]
        record.warnings += self._writer.gate({name: table.schema[name].type for name in supplied})
        return self._writer.write_no_rows(pinned, table, rejected)

    def _last_load_of_these_inputs(self, table: Table) -> RunRow | None:
        if self._source is None or self._record.run.full_refresh:
            return None
        last = self._writer.last_load_that_left(table)
        if last is None or last.inputs_digest != self._digest(self._source, table.schema, table):
            return None
        return last if not table.location or by_path(table).has_whole_files() else None

    def _rejected_rows(self, last: RunRow) -> Relation | None:
        """The last load's rejected rows, to quarantine again. None if the quarantine no longer has them all."""
        engine = self._writer.engine
        held = self._record.history.quarantined_by(engine, [last])
        rows = engine.materialize(build.select(build.columns(quarantine.COLUMNS), held))
        return rows if total_rows(engine, rows) == last.rows_quarantined else None


def _repeated_counts(last: RunRow) -> Counts:
    return Counts(
        rows_read=last.rows_read,
        rows_filtered=last.rows_filtered,
        rows_deduplicated=last.rows_deduplicated,
        rows_erased=last.rows_erased,
        rows_quarantined=last.rows_quarantined,
        rows_late_ignored=last.rows_late_ignored,
        rows_unchanged=last.rows_unchanged + last.rows_written,
    )


def _checks(rows: Sequence[QualityRow]) -> list[Check]:
    """In a load that succeeded, a rule that failed has quarantined its rows."""
    return [
        Check(
            row.rule_name,
            Severity(row.severity),
            OnQualityFail.WARN if row.status == "WARNED" else OnQualityFail.QUARANTINE,
            row.failed_count,
            row.message or "",
            row.observed_value,
        )
        for row in rows
    ]
