"""Deleting the people's rows from a table, its quarantine and its pending rows. No identifier appears in any SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace

from sqlglot import exp

from contractforge.context import RunContext, new_id
from contractforge.engines.base import REMOVES, Append, Engine, Merge, Write
from contractforge.erasure import search
from contractforge.erasure.search import Found
from contractforge.erasure.targets import Target
from contractforge.errors import DataError
from contractforge.ingestion.modes.timeline import deletion_fingerprint
from contractforge.ingestion.realigning import aligned
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.writer import Writer
from contractforge.ledger.erasures import Action
from contractforge.ledger.intents import Intent
from contractforge.ledger.journal import Journal
from contractforge.ledger.predicates import among, matching
from contractforge.ledger.rows import FingerprintRow, IntentRow, QuarantineRow, Row
from contractforge.ledger.runs import finished
from contractforge.quality.examples import Examples
from contractforge.retries import on_conflict
from contractforge.sql import build
from contractforge.sql.types import STRING
from contractforge.step_result import Status
from contractforge.storage.base import ListingStore, Table
from contractforge.subjects.keys import Form
from contractforge.subjects.matching import VALUE, Matcher, form_of, is_in, only

_PENDING = re.compile(r"ctrl_ingestion_pending_([0-9a-f]{32})(_write)?")
_FINGERPRINT = "row_fingerprint"


def deletion(engine: Engine, table: Table, keys: Mapping[str, exp.Expr], rows: str) -> Merge:
    """A merge that deletes each row of the table whose key columns equal `keys`, as computed over `rows`."""
    distinct = build.select(keys, rows, group_by=keys.values())
    values = {c.name: build.cast(build.column(c.name) if c.name in keys else exp.Null(), c.type) for c in table.schema}
    flagged = engine.materialize(build.select(values | {REMOVES: build.literal(True)}, distinct))
    return Merge(flagged, tuple(keys), (), is_flagged=True)


class Removal:
    def __init__(self, target: Target, matcher: Matcher, context: RunContext, engine_name: str, erasure: str) -> None:
        self._target, self._matcher, self._context = target, matcher, context
        self._engine_name, self._erasure_id = engine_name, erasure
        self._engine, self._tables = matcher.engine, target.ledger.tables
        self._store = self._tables.store

    def of_rows(self) -> Iterator[int]:
        """Delete the people's rows, and yield each commit's count.

        A table without such rows gets an empty commit, so that a concurrent load conflicts with it.
        """
        is_done = False
        while not is_done:
            count, is_done = on_conflict(self._commit, Action.ERASE)
            yield count

    def note_the_lift(self) -> None:
        """Make an empty commit, so that the next load doesn't skip its source or its slices as unchanged."""
        on_conflict(self._commit, Action.LIFT)

    def of_pending_rows(self) -> None:
        """Drop the pending tables of loads that are published or can never commit, and those that have no intent."""
        assert isinstance(self._store, ListingStore)
        listed = filter(None, map(_PENDING.fullmatch, self._store.tables(*self._target.bundle.evidence_home)))
        if not (intent_of := {found[0]: found[1] for found in listed}):
            return
        pinned = on_conflict(self._writer(Action.ERASE).journal.pin)
        incarnation = pinned.table.info.incarnation if pinned.table else None
        in_use = {
            row.intent_id
            for row in self._tables.read(IntentRow, among("intent_id", intent_of.values()))
            if row.target_table != str(self._target.name)
            or (row.table_incarnation == incarnation and row.sequence > pinned.sequence)
        }
        for name in (name for name, intent in intent_of.items() if intent not in in_use):
            self._store.drop(replace(self._tables.name(IntentRow.table), table=name))

    def _writer(self, action: Action) -> Writer:
        bundle, ledger, engine = self._target.bundle, self._target.ledger, self._engine
        record = RunRecord(bundle, RunContext(task=self._context.task), self._engine_name, ledger)
        record.run = replace(
            record.run, mode=action.value, dry_run=False, slice_columns_json=None, parent_run_id=self._erasure_id
        )
        examples = Examples(engine, lambda name, query: True, lambda: True, str)
        return Writer(bundle, engine, self._store, record, Journal(bundle, engine, ledger), {}, lambda _: [], examples)

    def _commit(self, action: Action) -> tuple[int, bool]:
        """Delete by one subject column, in a numbered commit.

        Returns the row count, and whether this was the last column.
        """
        writer = self._writer(action)
        record, pinned = writer.record, writer.journal.pin()
        record.at_table(pinned.table)
        try:
            pinned = aligned(writer, pinned)
        except DataError:
            if not (pinned.table and pinned.table.location):  # in a catalog, a restore could still undo it
                raise
            return self._commit_without_a_number(pinned.table, action)
        if (table := pinned.table) is None:
            return 0, True
        write, count, is_last = (
            self._next_write(table) if action is Action.ERASE else (self._empty_append(table), 0, True)
        )
        intent_id, sequence, last = new_id(), pinned.sequence + 1, record.starting_state()
        run = replace(finished(record.run, Status.SUCCESS), intent_id=intent_id, rows_read=count, rows_erased=count)
        state = replace(
            record.next_state(Status.SUCCESS), sequence=sequence, last_success_at_utc=last.last_success_at_utc
        )
        # The erasure's own step covers one schema of control tables. A shadow's ledger needs its own step.
        with self._target.ledger.step() if self._tables.appended is None else nullcontext():
            record.store_contract()
            writer.journal.commit(pinned, Intent(intent_id, sequence, run, state), None, [], lambda: table, write)
        return count, is_last

    def _commit_without_a_number(self, table: Table, action: Action) -> tuple[int, bool]:
        """For a table that disagrees with its control tables. A numbered commit would hide that from the next load."""
        write, count, is_last = self._next_write(table) if action is Action.ERASE else (None, 0, True)
        if write and count:
            self._engine.commit(table, write, None)
        return count, is_last

    def _empty_append(self, table: Table) -> Write:
        return Append(
            self._engine.define(build.no_rows({c.name: build.cast(exp.Null(), c.type) for c in table.schema}))
        )

    def _next_write(self, table: Table) -> tuple[Write, int, bool]:
        found = search.in_table(self._matcher, self._target, table)
        by_column = (replace(found, matches=[match]) for match in found.matches)
        if not (waiting := [each for each in by_column if each.hashes]):
            return self._empty_append(table), 0, True
        first, [match] = waiting[0], waiting[0].matches
        self._delete_history_tombstones(first)
        write = deletion(self._engine, table, {match.column.name: build.column(VALUE)}, match.values.name)
        return write, first.count, len(waiting) == 1

    def of_rejected_rows(self) -> int:
        counts = [0]

        def remove(quarantine: Table) -> None:
            rejected = search.in_quarantine(self._matcher, self._target, self._store.open(self._target.name))
            if rejected and (found := rejected.found).count:
                rows = build.select(build.columns([search.PAYLOAD]), found.rows.name, where=found.holds)
                self._delete(quarantine, search.PAYLOAD, rows)
                counts.append(found.count)

        self._change_control_table(QuarantineRow, remove)
        return counts[-1]

    def of_fingerprints(self) -> None:
        """Delete the people's tombstones. They are unkeyed hashes, from which a short identifier can be guessed."""
        table, keys = self._store.open(self._target.name), [key.lower() for key in self._target.bundle.ingestion.keys]

        def remove(fingerprints: Table) -> None:
            own = matching(build.is_not_null(build.column("kind")), target_table=str(self._target.name))
            tombstones = build.select(
                {VALUE: build.column(_FINGERPRINT)}, self._engine.scan(fingerprints).name, where=own
            )
            found = (self._matcher.values(kind, tombstones, STRING, form) for kind, form in forms)
            self._delete_fingerprints(fingerprints, build.union_all(*(only(VALUE, each) for each in found)))

        columns = [(each, search.stored_column(table, each)) for each in self._target.subjects]
        forms = {
            (subject.kind, Form.NUMBER_KEY if form_of(column.type) is Form.NUMBER else Form.TEXT_KEY)
            for subject, column in columns
            if column and [subject.column.lower()] in (keys, [n.lower() for n in subject.bundle.ingestion.replace_by])
        }
        if forms:
            self._change_control_table(FingerprintRow, remove)

    def _delete_history_tombstones(self, found: Found) -> None:
        """Delete a history's tombstones for these rows.

        Each hashes a key and a time that only the closed version has.
        """
        ingestion, schema = self._target.bundle.ingestion, found.rows.schema
        if not (ingestion.sequence_column and all(name in schema for name in (*ingestion.keys, "valid_to"))):
            return
        hashed = deletion_fingerprint(schema, ingestion.keys, "valid_to")
        theirs = build.select({VALUE: hashed}, found.rows.name, where=found.holds)
        self._change_control_table(FingerprintRow, lambda fingerprints: self._delete_fingerprints(fingerprints, theirs))

    def _delete_fingerprints(self, fingerprints: Table, values: exp.Query) -> None:
        where = matching(is_in(build.column(_FINGERPRINT), values), target_table=str(self._target.name))
        rows = build.select(build.columns([_FINGERPRINT]), self._engine.scan(fingerprints).name, where=where)
        if self._engine.fetch(rows.limit(1)):
            self._delete(fingerprints, _FINGERPRINT, rows)

    def _delete(self, control_table: Table, column: str, rows: exp.Select) -> None:
        """Delete the target's rows in a control table whose `column` has one of the values in `rows`."""
        own = self._engine.define(rows.select(exp.alias_(build.literal(str(self._target.name)), "target_table")))
        keys = build.columns(["target_table", column])
        self._engine.commit(control_table, deletion(self._engine, control_table, keys, own.name), None)

    def _change_control_table(self, kind: type[Row], action: Callable[[Table], None]) -> None:
        self._tables.refresh(kind)
        if self._tables.open(kind):
            self._tables.write(kind, action)
            self._tables.refresh(kind)
