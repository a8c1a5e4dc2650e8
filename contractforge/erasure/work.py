"""An erasure's work, in a process that can load.

The people are recorded first. Every later step removes everyone on record, so that it can be repeated, and finishes
what a killed erasure left.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from contractforge.context import RunContext
from contractforge.contracts.names import TableName
from contractforge.engines.base import Engine
from contractforge.erasure import messages, old_files, search
from contractforge.erasure.removal import Removal
from contractforge.erasure.request import Findings, Request, TableReport
from contractforge.erasure.survey import HOLDING_VALUES, Survey
from contractforge.erasure.targets import Ledgers, Target
from contractforge.errors import ContractForgeError
from contractforge.ledger.erasures import Action, beside_erasures
from contractforge.ledger.rows import ErasureRow
from contractforge.retries import on_conflict
from contractforge.storage import scratch
from contractforge.storage.base import Store
from contractforge.subjects.matching import Matcher


class Work:
    def __init__(
        self,
        request: Request,
        context: RunContext,
        store: Store,
        ledgers: Ledgers,
        engine: Engine,
        remove_abandoned_rows: Callable[[datetime], bool],
    ) -> None:
        self._request, self._context, self._store, self._ledgers = request, context, store, ledgers
        self._engine, self._remove_abandoned_rows = engine, remove_abandoned_rows
        self._survey = Survey(request, context, store, ledgers, engine)
        self._erasure_id: str | None = None

    def survey(self) -> Findings:
        return self._survey.run()

    def carry_out(self, opening: ErasureRow, engine_name: str) -> Findings:
        """`opening` is the register row that opens the erasure.

        If a table fails, it is reported and the others go on.
        """
        self._erasure_id = opening.erasure_id
        request, survey = self._request, self._survey
        findings = survey.run(opening.erasure_id)
        if request.action is not Action.VERIFY or any(report.loses_history for report in findings.tables):
            planned = [row_for(opening, report) for report in findings.tables]
            for register in survey.registers.values():
                register.record(opening, request.people, planned)
            survey.read_registers()
        matchers = survey.matchers(with_the_request=False)
        has_a_lift = any(row.action == Action.LIFT for each in survey.registers.values() for row in each.unfinished)
        for target, report in zip(survey.targets, findings.tables, strict=True):
            removal = Removal(target, matchers[target.register_home], self._context, engine_name, opening.erasure_id)
            if request.action is Action.LIFT or (request.action is Action.VERIFY and has_a_lift):
                self._run_or_report_error(target, report, removal.note_the_lift)
            if request.action is not Action.LIFT:
                report.rows = report.rejected_rows = 0
                self._run_or_report_error(target, report, partial(self._erase, target, removal, report))
        if request.action is not Action.LIFT:
            for target, report in zip(survey.targets, findings.tables, strict=True):
                self._run_or_report_error(
                    target, report, partial(self._search, target, matchers[target.register_home], report)
                )
            findings.tables += list(self._purge_control_tables(findings.tables))
            scratch.remove_abandoned()
            self._engine.release()  # removes this engine's own scratch folders
            findings.tables += filter(None, [old_files.of_other_runs(self._remove_abandoned_rows)])
        return findings

    def _run_or_report_error(self, target: Target, report: TableReport, action: Callable[[], None]) -> None:
        try:
            on_conflict(beside_erasures(self._ledgers(target.register_home).tables, self._erasure_id)(action))
        except ContractForgeError as error:
            report.error = report.error or self._context.secrets.redact(str(error))

    def _last_erasure(self, target: Target) -> str:
        return self._survey.registers[target.register_home].recorded[-1].erasure_id

    def _erase(self, target: Target, removal: Removal, report: TableReport) -> None:
        if not report.loses_history:
            removal.of_pending_rows()
            if table := self._store.open(target.name):
                old_files.purge_again(self._engine, table, report)
            return
        for count in removal.of_rows():
            report.rows += count
        removal.of_pending_rows()
        report.rejected_rows += removal.of_rejected_rows()
        removal.of_fingerprints()
        messages.clean_messages(self._engine, target)
        kinds = {subject.kind for subject in target.subjects}
        old_files.purge(self._store, self._engine, target.name, report, self._last_erasure(target), kinds)

    def _search(self, target: Target, matcher: Matcher, report: TableReport) -> None:
        target.ledger.tables.refresh()
        table = self._store.open(target.name)
        rows = search.in_table(matcher, target, table).count if table else 0
        rejected = search.in_quarantine(matcher, target, table)
        report.found_afterwards = (report.found_afterwards or 0) + rows + (rejected.found.count if rejected else 0)
        if table:
            report.incarnation = table.info.incarnation
            old_files.check(self._store, self._engine, table, report)

    def _purge_control_tables(self, reports: Sequence[TableReport]) -> Iterator[TableReport]:
        targets, quoting = self._survey.targets, self._survey.quoting
        erased = [(each, report) for each, report in zip(targets, reports, strict=True) if report.loses_history]
        changed = {target.bundle.evidence_home for target, _ in erased}
        for target in quoting if erased else ():
            self._run_or_report_error(target, erased[0][1], partial(messages.clean_messages, self._engine, target))
            changed.add(target.bundle.evidence_home)
        for home, target in {each.bundle.evidence_home: each for each in (*quoting, *targets)}.items():
            for name in (target.ledger.tables.name(kind.table) for kind in HOLDING_VALUES):
                report = TableReport(str(name), loses_history=home in changed)
                self._run_or_report_error(target, report, partial(self._purge_control_table, target, name, report))
                if report.incarnation or report.error:
                    yield report
            target.ledger.tables.refresh()

    def _purge_control_table(self, target: Target, name: TableName, report: TableReport) -> None:
        if report.loses_history:
            old_files.purge(self._store, self._engine, name, report, self._last_erasure(target), set())
        if table := self._store.open(name):
            report.incarnation = table.info.incarnation
            if not report.loses_history:
                old_files.purge_again(self._engine, table, report)
            old_files.check(self._store, self._engine, table, report)


def row_for(whole: ErasureRow, report: TableReport) -> ErasureRow:
    return replace(
        whole,
        target_table=report.table,
        table_incarnation=report.incarnation,
        rows_removed=report.rows,
        rejected_rows_removed=report.rejected_rows,
        files_removed=report.files_removed,
        found_afterwards=report.found_afterwards,
        stamped_at_utc=None if report.error else report.stamped_at,
        note=report.error or report.waits_for,
    )
