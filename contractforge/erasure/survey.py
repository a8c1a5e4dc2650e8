"""An erasure's read-only survey: the rows that it would remove, and what it can't reach."""

from __future__ import annotations

import json
from functools import cached_property
from itertools import product

from contractforge.context import RunContext
from contractforge.engines.base import Engine
from contractforge.erasure import limits, messages, search
from contractforge.erasure.request import Findings, Request, TableReport
from contractforge.erasure.targets import Ledgers, Target, targets_of
from contractforge.errors import ErasureError
from contractforge.ledger.erasures import PERSON_COLUMNS, Action, Progress, Register, beside_erasures
from contractforge.ledger.rows import FingerprintRow, QuarantineRow, Row
from contractforge.retries import on_conflict
from contractforge.sql import build
from contractforge.storage.base import Store, Table
from contractforge.subjects.matching import Matcher
from contractforge.subjects.stamps import stamp_in

HOLDING_VALUES: tuple[type[Row], ...] = (QuarantineRow, FingerprintRow, *messages.COLUMNS)
Home = tuple[str, str]


class Survey:
    def __init__(self, request: Request, context: RunContext, store: Store, ledgers: Ledgers, engine: Engine) -> None:
        self._request, self._context, self._store, self._ledgers = request, context, store, ledgers
        self._engine = engine
        self.registers: dict[Home, Register] = {}

    @cached_property
    def targets(self) -> list[Target]:
        return targets_of(self._request.bundles, self._request.kinds, self._store, self._ledgers)

    @cached_property
    def quoting(self) -> list[Target]:
        return targets_of(self._request.quoting, (), self._store, self._ledgers)

    def read_registers(self) -> None:
        self.registers = {home: self._ledgers(home).erasures() for home in self._request.homes}

    @cached_property
    def _named(self) -> Matcher | None:
        if not (people := self._request.people):
            return None
        rows = self._engine.readers.texts({name: [getattr(each, name) for each in people] for name in PERSON_COLUMNS})
        return Matcher(self._engine, self._request.key, build.select(build.columns(PERSON_COLUMNS), rows.name))

    def matchers(self, *, with_the_request: bool) -> dict[Home, Matcher]:
        """For each register, a matcher of everyone on it and, if `with_the_request`, of the request's people."""
        request, matchers = self._request, {}
        for home, register in self.registers.items():
            if with_the_request and request.starts_over:
                register.in_force = []
            named = [self._named.people] if with_the_request and self._named else []
            people = build.union_all(register.people(self._engine, request.kinds), *named)
            matchers[home] = Matcher(self._engine, request.key, people)
        return matchers

    def run(self, erasure_id: str | None = None) -> Findings:
        """Survey without changing anything. `erasure_id` is the running erasure's id, or None for a plan."""
        tables = self._ledgers(self._request.homes[0]).tables
        return on_conflict(beside_erasures(tables, erasure_id)(self._survey))

    def _survey(self) -> Findings:
        request, findings = self._request, Findings()
        self.read_registers()
        for register in () if request.starts_over else self.registers.values():
            register.require_key(request.key)
        if request.action is Action.LIFT:
            return self._survey_a_lift()
        if request.action is Action.VERIFY:
            self._require_recorded_everywhere()
        findings.warnings += self._lost_by_starting_over() if request.starts_over else []
        matchers, found_hashes = self.matchers(with_the_request=True), set[str]()
        for target in self.targets:
            target.ledger.tables.refresh()
            table, matcher = self._store.open(target.name), matchers[target.register_home]
            search.require_columns(target, table)
            found = search.in_table(matcher, target, table) if table else None
            rejected = search.in_quarantine(matcher, target, table)
            report = self._report(target, table)
            report.rows, report.rejected_rows = found.count if found else 0, rejected.found.count if rejected else 0
            report.loses_history = self._needs_work(target, table, report)
            findings.tables.append(report)
            findings.unreached += limits.in_a_table(target, found, rejected, self._named)
            found_hashes.update(found.hashes if found else (), rejected.found.hashes if rejected else ())
        for home in request.homes:
            findings.unreached += limits.outside_the_project(request, self._ledgers(home))
        findings.unreached += () if self._context.task.dag_id else limits.in_airflow(self.targets, self.quoting)
        absent = sum(found_hashes.isdisjoint(vars(person).values()) for person in request.people)
        if absent and not self._is_resumed():
            who = self._identifiers_phrase(absent)
            findings.warnings.append(f"{who} in no row now. Earlier versions go all the same, and later rows stay out")
        return findings

    def _identifiers_phrase(self, count: int) -> str:
        if len(self._request.people) == 1:
            return "the identifier is"
        return f"{count:,} of the identifiers {'is' if count == 1 else 'are'}"

    def _is_resumed(self) -> bool:
        unfinished = (row for register in self.registers.values() for row in register.unfinished)
        return self._request.people_digest in {row.people_digest for row in unfinished}

    def _report(self, target: Target, table: Table | None) -> TableReport:
        columns = list(dict.fromkeys(subject.column for subject in target.subjects))
        return TableReport(str(target.name), columns, table.info.incarnation if table else None)

    def _needs_work(self, target: Target, table: Table | None, report: TableReport) -> bool:
        """Whether the table must be erased and purged. A verification skips a table that is already clean."""
        register, stamp = self.registers[target.register_home], stamp_in(table.info.properties) if table else None
        if not self._request.starts_over:
            register.require_knows(target.name, stamp)
        if report.rows and table and table.info.properties.get("delta.appendOnly", "").lower() == "true":
            raise ErasureError(f"{target.name} has delta.appendOnly, so no row can leave it; turn that off first")
        if self._request.action is Action.ERASE or report.rows or report.rejected_rows:
            return True
        if not register.kinds & {subject.kind for subject in target.subjects}:
            return False
        unfinished = (row for row in register.unfinished if row.action != Action.LIFT)
        if any(register.status_of(row.erasure_id) != Progress.PENDING for row in unfinished):
            return True
        last = register.last_stamp(str(target.name), table.info.incarnation) if table else None
        return (bool(table) and (stamp is None or stamp.at != last)) or self._has_a_restored_control_table(target)

    def _has_a_restored_control_table(self, target: Target) -> bool:
        register = self.registers[target.register_home]
        for table in filter(None, map(target.ledger.tables.open, HOLDING_VALUES)):
            last = register.last_stamp(str(table.info.name), table.info.incarnation)
            if last and ((stamp := stamp_in(table.info.properties)) is None or stamp.at < last):
                return True
        return False

    def _require_recorded_everywhere(self) -> None:
        """Refuse to verify an erasure that was killed after it wrote to one register and before it wrote to another."""
        stopped = (
            row
            for register in self.registers.values()
            for row in register.unfinished
            if register.status_of(row.erasure_id) != Progress.PENDING
        )
        for row, target in product(stopped, self.targets):
            register, kinds = self.registers[target.register_home], json.loads(row.people_json)
            is_missing = all(each.erasure_id != row.erasure_id for each in register.recorded)
            if is_missing and any(subject.kind in kinds for subject in target.subjects):
                raise ErasureError(
                    f"erasure {row.erasure_id} was stopped before {register.name} had its people, so a verification "
                    "can't finish it. Run it again with the same identifiers"
                )

    def _survey_a_lift(self) -> Findings:
        on_record: set[str] = set()
        for matcher in self.matchers(with_the_request=False).values():
            hashes = self._engine.fetch(build.select(build.columns(["text_hash"]), matcher.people))
            on_record.update(row["text_hash"] for row in hashes)
        request = self._request
        if (unknown := sum(person.text_hash not in on_record for person in request.people)) and not self._is_resumed():
            who = self._identifiers_phrase(unknown)
            raise ErasureError(f"{who} not on record as erased, so nothing was lifted. Spell each as it was erased")
        return Findings([self._report(target, self._store.open(target.name)) for target in self.targets])

    def _lost_by_starting_over(self) -> list[str]:
        erasures = max(sum(row.action == Action.ERASE for row in each.in_force) for each in self.registers.values())
        return [
            f"earlier erasures ({erasures:,} on record) no longer count: whoever this list lacks can be loaded again"
        ]
