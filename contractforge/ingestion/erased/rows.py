"""Leaves erased people's rows out of a load or a replay, and stops a load that can't recognize them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.engines.base import Relation, total_rows
from contractforge.errors import ConflictError, ContractError, ContractForgeError
from contractforge.ingestion import bad_values
from contractforge.ingestion.erased.stops import checked_register
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome
from contractforge.ingestion.writer import Writer
from contractforge.ledger.erasures import Action
from contractforge.ledger.rows import QuarantineRow
from contractforge.retries import on_conflict
from contractforge.sql import build
from contractforge.sql.types import Column
from contractforge.storage.base import Table
from contractforge.storage.properties import by_path
from contractforge.subjects import bad_rows
from contractforge.subjects.keys import find_key
from contractforge.subjects.matching import VALUE, Matcher, form_of, is_in, only

_ERASABLE = (Outcome.CHECKED, Outcome.DEDUPLICATED)
"""The outcomes that become ERASED if the row is an erased person's."""


class ErasedRows:
    """Create this after the table is pinned.

    An erasure records its people and then commits to the table. So a load that missed the record loses its commit to
    the erasure's, and starts again.
    """

    def __init__(self, writer: Writer, context: RunContext, table: Table | None) -> None:
        self._writer, self._engine = writer, writer.engine
        self._bundle, self._ingestion = writer.bundle, writer.bundle.ingestion
        self._matcher: Matcher | None = None
        self._slices: Relation | None = None
        self._has_written_rows = False
        register = self._register = checked_register(self._bundle, writer.record.ledger, writer.store, table)
        self._kinds = sorted(register.kinds.intersection(self._ingestion.subject_columns)) if register else []
        if register and self._kinds:
            key = register.require_key(find_key(context.secrets, self._bundle.root))
            self._matcher = Matcher(self._engine, key, register.people(self._engine, self._kinds))

    def leave_out(self, staged: Staged) -> Staged:
        """Give erased people's rows the outcome ERASED, which no rule judges."""
        self._require_comparable(staged)
        self._slices = None
        if not (matcher := self._matcher):
            return staged
        is_erasable = build.any_of(map(has_outcome, _ERASABLE))
        matches = [
            (name, found)
            for kind in self._kinds
            for column in self._ingestion.subject_columns[kind]
            for name, found in self._matches(matcher, staged, kind, staged.data[column], is_erasable)
            if found and total_rows(self._engine, found)
        ]
        if matches:
            is_erased = build.any_of(is_in(build.column(name), only(VALUE, found)) for name, found in matches)
            self._note_slices(staged, build.all_of([has_outcome(Outcome.CHECKED), is_erased]))
        erased = {**dict.fromkeys(staged.verdict_columns, True), OUTCOME: Outcome.ERASED.value}
        for name, found in matches:
            distinct = build.select(build.columns([VALUE]), found.name, group_by=[build.column(VALUE)])
            keys = (
                build.select({name: build.column(VALUE), OUTCOME: build.literal(o.value)}, distinct) for o in _ERASABLE
            )
            rows = self._engine.update(staged.rows, erased, self._engine.define(build.union_all(*keys)))
            staged = replace(staged, rows=rows)
        return staged

    def _note_slices(self, staged: Staged, is_erased: exp.Expr) -> None:
        if self._ingestion.mode.traits.replaces_slices and (values := build.columns(self._ingestion.replace_by)):
            where = build.all_of([is_erased, *map(build.is_not_null, values.values())])
            self._slices = self._engine.materialize(build.distinct(values, staged.rows.name, where=where))

    def _require_comparable(self, staged: Staged) -> None:
        for kind, names in self._ingestion.subject_columns.items():
            for column in (staged.data[name] for name in names if name in staged.data):
                if form_of(column.type) is None:
                    message = f"{column.name} is {column.type}, which can't identify a person; derive a plain column"
                    raise ContractError(self._bundle.problems([(["subjects", kind], message)]))

    def _matches(
        self, matcher: Matcher, staged: Staged, kind: str, column: Column, is_erasable: exp.Expr
    ) -> Iterator[tuple[str, Relation | None]]:
        """Pairs of a staged column's name and the values in that column that identify an erased person's row."""
        value, rows = build.column(column.name), staged.rows
        is_key = [key.lower() for key in self._ingestion.keys] == [column.name.lower()]
        read = build.select({VALUE: value}, rows.name, where=is_erasable)
        yield column.name, matcher.values(kind, read, column.type, may_repeat=not is_key)
        if bad_values.AS_READ not in rows.schema or not (form := form_of(column.type)):
            return
        is_unread = build.literal(True) if bad_rows.mixes_people(self._ingestion) else build.is_null(value)
        pair = build.columns([bad_values.FINGERPRINT, bad_values.AS_READ])
        where = build.all_of([is_erasable, bad_values.is_bad(rows.schema), is_unread])
        candidates = (
            (row[bad_values.FINGERPRINT], *candidate)
            for row in self._engine.fetch(build.select(pair, rows.name, where=where))
            for candidate in bad_rows.candidates(self._ingestion, column.name, form, row[bad_values.AS_READ])
        )
        yield bad_values.FINGERPRINT, matcher.labels(kind, candidates)

    def extend(self, scope: Scope) -> Scope:
        """Add the slices whose new rows are all erased people's. They were delivered, so their stored rows go."""
        if self._slices is None:
            return scope
        values = build.columns(self._ingestion.replace_by)
        parts = [build.select(values, self._slices.name)]
        parts += [build.select(values, scope.slices.name)] if scope.slices else []
        slices = build.distinct(values, build.union_all(*parts))
        return replace(scope, slices=self._engine.define(slices))

    def before_writing(self) -> None:
        """Check the register again: an erasure that found no table made no commit to conflict with this load's."""
        if self._register and self._register.has_moved():
            raise ConflictError(f"an erasure began while {self._bundle.target} was loaded")
        self._has_written_rows = True

    @contextmanager
    def removing_uncommitted_files(self) -> Iterator[None]:
        """If an erasure ran during the write, delete the write's uncommitted files, which may hold erased people."""
        try:
            yield
        except ContractForgeError:
            self._remove_unused_files()
            raise
        self._remove_unused_files()

    def _remove_unused_files(self) -> None:
        store, ledger = self._writer.store, self._writer.record.ledger
        if not (self._register and self._has_written_rows and store.capabilities.tables_by_path):
            return
        with suppress(ContractForgeError):  # the load's own outcome is the one to report
            since = ledger.erasures(self._bundle.environment.evidence_home).recorded[len(self._register.recorded) :]
            if any(row.action != Action.LIFT for row in since):
                for name in (self._bundle.target, ledger.tables.name(QuarantineRow.table)):
                    if table := store.open(name):
                        on_conflict(by_path(table).remove_unused_files)
