"""The commit protocol, which makes a run's data and its evidence land exactly once.

Loads of a table are numbered. A run records its intent under the next number, commits with that number as a Delta
transaction, and then publishes the evidence from the intent. Delta lets one commit have each number, so the commit
that lands also ensures that no rival intent ever can. Every run first publishes the last commit's intent, in case
the run that made it died. Where Delta can't keep the numbers, a redo log does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import Append, Engine, Relation, Write
from contractforge.errors import ConflictError, ContractForgeError, TerminalError
from contractforge.ledger.alignment import Alignment, align, own_marker, unrecorded_loads
from contractforge.ledger.commit_logs import DeltaLog, RedoLog, keep_rows
from contractforge.ledger.history import History
from contractforge.ledger.intents import Intent, intent_of, pending_table
from contractforge.ledger.ledger import Ledger
from contractforge.ledger.predicates import at_least
from contractforge.ledger.prefetch import prefetch_load
from contractforge.ledger.rows import (
    ContractRow,
    FingerprintRow,
    IntentRow,
    QualityRow,
    QuarantineRow,
    Row,
    RunRow,
    SchemaChangeRow,
    SchemaRow,
    StateRow,
    StepRow,
)
from contractforge.ledger.runs import finished
from contractforge.sql import build
from contractforge.step_result import Status
from contractforge.storage.base import Marker, Table, Transaction


@dataclass(frozen=True)
class Pinned:
    """The one snapshot that a run checks against, computes from and commits through."""

    table: Table | None
    sequence: int = 0
    undecided: Sequence[Intent] = ()
    """Intents that haven't landed, of runs that died, failed or are still at work."""
    alignment: Alignment = field(default_factory=Alignment)


class Journal:
    def __init__(self, bundle: Bundle, engine: Engine, ledger: Ledger) -> None:
        self._bundle, self._target, self._stem = bundle, bundle.target, bundle.stem
        self._engine = engine
        self._ledger, self._tables, self._store = ledger, ledger.tables, ledger.tables.store
        self._log = (DeltaLog if self._store.capabilities.has_commit_markers else RedoLog)(engine, self._tables)
        self.warnings = self._log.warnings
        """Warnings about earlier runs' writes that were voided."""
        self.landed: RunRow | None = None
        """The run, from the moment that its commit is known to be in the table."""

    def pin(self, run: RunRow | None = None) -> Pinned:
        """Open the table, and finish what earlier runs left unfinished. With `run`, also prefetch a load's reads."""
        table = self._store.open(self._target)
        if table is None:
            self._tables.refresh()
            return Pinned(None)
        table, last = self._log.settled(table)
        # The control tables are read after the table, so they have the intent of every commit in it.
        self._tables.refresh()
        self._tables.open_ahead([IntentRow, StateRow, RunRow, ContractRow, SchemaRow], [QualityRow])
        history = History(self._tables, str(self._target), table.info.incarnation, self._stem)
        marker = own_marker(history, table, last)
        self._tables.read_ahead(lambda: self._prefetch(history, table, marker, run))
        if not self._log.is_still(table, last):
            return self.pin(run)
        intents = self._intents(history, since=marker.sequence) if marker.is_exact else []
        if history.last_sequence() < marker.sequence:  # another run may have published between two of those reads
            self._tables.refresh(StateRow)
        is_on_record = self._finish_last_load(history, marker, intents)
        recorded = history.last_sequence()
        if recorded > marker.sequence:
            if (latest := self._store.open(self._target)) is None or self._log.marker(latest) != last:
                return self.pin(run)  # another run has loaded the table in the meantime
            self._finish_lost_load(history, recorded, intents)
        has_marker = marker.is_exact and self._store.capabilities.has_commit_markers
        alignment = align(history, table, marker if has_marker else None, recorded)
        if not is_on_record and not alignment.doubt:
            alignment = unrecorded_loads(table)
        if not marker.is_exact and self._may_have_landed(history, recorded, oldest_version=marker.sequence):
            alignment = Alignment(
                doubt=f"the log of {self._target} no longer shows whether an unfinished run loaded it"
            )
        if alignment.put_back_to and (latest := self._store.open(self._target)) and latest.version != table.version:
            return self.pin(run)  # the snapshot is behind the control tables only because it is old
        # A number is never used twice, even where the table has forgotten it.
        sequence = max(last.sequence, recorded)
        undecided = [intent for intent in intents if intent.sequence > sequence]
        return Pinned(table, sequence, [*self._voided(marker, intents), *undecided], alignment)

    def _voided(self, marker: Marker, intents: Sequence[Intent]) -> list[Intent]:
        """The intents under the last number, if the redo log voided its write. The columns that they added remain."""
        numbered = [intent for intent in intents if marker.intent_id == "" and intent.sequence == marker.sequence]
        return [] if any(map(self._is_published, numbered)) else numbered

    def _prefetch(self, history: History, table: Table, marker: Marker, run: RunRow | None) -> None:
        self._log.is_still(table, marker)
        self._intents(history, since=marker.sequence)
        self._has_run(marker.intent_id)
        history.last_sequence()
        if marker.table_version != table.version or not self._store.capabilities.has_commit_markers:
            history.last_commit()
        if run:
            prefetch_load(self._ledger, history, self._bundle, run)

    def _intents(self, history: History, since: int) -> list[Intent]:
        return list(map(intent_of, self._tables.read(IntentRow, history.of_the_table(), at_least("sequence", since))))

    def _finish_last_load(self, history: History, marker: Marker, intents: Sequence[Intent]) -> bool:
        """Publish the last load's evidence if it is missing. False if another load is recorded under its number."""
        decided = [intent for intent in intents if intent.sequence == marker.sequence]
        winners = [intent for intent in decided if marker.intent_id in (None, intent.id)]
        is_on_record = bool(winners) or not (decided and marker.intent_id)
        if winners and not any(map(self._is_published, winners)):
            if len(winners) > 1:
                return False
            self._publish(winners[0], marker)
            is_on_record = _has_state(history, winners[0])  # the run's own row may have been cleaned away
        self._discard(decided)
        return is_on_record

    def _finish_lost_load(self, history: History, recorded: int, intents: Sequence[Intent]) -> None:
        """Finish the evidence of a run that died while publishing it, and whose commit a backup then undid."""
        begun = [intent for intent in intents if intent.sequence == recorded and _has_state(history, intent)]
        if begun and not any(map(self._is_published, begun)):
            self._publish(begun[-1], Marker(recorded))
            self._discard(begun)

    def _may_have_landed(self, history: History, recorded: int, oldest_version: int) -> bool:
        """Whether an unpublished intent is so old that its commit would have expired from the log."""
        unpublished = self._intents(history, since=recorded + 1)
        return any((intent.run.table_version_before or 0) + 1 < oldest_version for intent in unpublished)

    def commit(
        self,
        pinned: Pinned,
        intent: Intent,
        rejected: Relation | None,
        fingerprints: Sequence[Relation],
        alter: Callable[[], Table],
        write: Write,
    ) -> RunRow:
        """`alter` makes the table ready for the write, and returns the snapshot to write through."""
        needed = {QuarantineRow: rejected, QualityRow: intent.quality, SchemaChangeRow: intent.schema_changes}
        for kind in (StepRow, RunRow, *filter(needed.get, needed)):
            self._tables.open(kind)  # a table of a newer release is refused before the data is written
        self._ledger.publish(intent.as_row())
        if rejected:
            self._keep_rejected_rows(intent, rejected)
        self.keep_fingerprints(intent.run, fingerprints)
        marker = Marker(intent.sequence, intent.id, evidence=self._tables.home, bundle=self._stem)
        failure: ContractForgeError = ConflictError(f"another run loaded {self._target} first")
        is_certain = False
        try:
            is_certain = self._log.commit(alter(), write, marker, intent.run)
        except ContractForgeError as error:
            failure = error
        # The log decides. Spark passes over a taken number in silence, and an error may follow a commit that landed.
        table = self._store.open(self._target)
        if table and is_certain:
            found = replace(marker, table_version=table.version)
        else:
            found = self._log.marker(table, at_most=intent.sequence) if table else Marker(0)
        if found.intent_id != intent.id:
            if isinstance(failure, ConflictError | TerminalError) or found.sequence == intent.sequence:
                self._discard([intent])
            # The winner drops the losers' staged rows, which fails one that is still staging in any of many ways.
            is_own_void = not found.intent_id and isinstance(failure, TerminalError)
            if found.sequence == intent.sequence and found.intent_id is not None and not is_own_void:
                raise ConflictError(f"another run loaded {self._target} first")
            raise failure
        self.landed = _committed(intent, found)
        run = self._publish(intent, found)
        self._discard([intent, *pinned.undecided])
        return run

    def keep_fingerprints(self, run: RunRow, fingerprints: Sequence[Relation]) -> None:
        for rows in fingerprints:
            self._copy(rows, FingerprintRow, run, None)

    def _keep_rejected_rows(self, intent: Intent, rejected: Relation) -> None:
        try:
            keep_rows(self._engine, self._store, pending_table(self._tables, intent.id), rejected)
        except ContractForgeError:
            self._discard([intent])
            table = self._store.open(self._target)
            if table and self._log.marker(table).sequence >= intent.sequence:  # the winner dropped the pending table
                raise ConflictError(f"another run loaded {self._target} first") from None
            raise

    def _discard(self, intents: Sequence[Intent]) -> None:
        for intent in intents:
            self._log.discard(intent.id)
            if intent.has_rejected_rows:
                self._store.drop(pending_table(self._tables, intent.id))

    def _is_published(self, intent: Intent) -> bool:
        return self._has_run(intent.id)

    def _has_run(self, intent_id: str | None) -> bool:
        target = str(self._target)
        return bool(self._tables.read(RunRow, target_table=target, intent_id=intent_id or "", write_committed=True))

    def _publish(self, intent: Intent, marker: Marker) -> RunRow:
        """Safe to repeat, even concurrently.

        The state is written first and the run's row last, to show the progress.
        """
        run = _committed(intent, marker)
        run = finished(run, Status.SUCCESS) if self.landed and self.landed.run_id == run.run_id else run
        once = Transaction(f"contractforge/{run.target_table}/{run.table_incarnation}", intent.sequence)
        self._tables.append([intent.state, *intent.other_states], once)
        if intent.has_rejected_rows and not self._quarantine(intent, once):
            run = replace(run, error_message="its rejected rows were removed before they reached the quarantine")
        self._tables.append([*intent.quality, *intent.schema_changes, run], once)
        return run

    def _quarantine(self, intent: Intent, once: Transaction) -> bool:
        """Returns False if the pending rows are gone, as after `maintain --quarantine-days`."""
        failure = None
        try:
            if pending := self._store.open(pending_table(self._tables, intent.id)):
                self._copy(self._engine.scan(pending), QuarantineRow, intent.run, once)
                return True
        except ContractForgeError as error:
            failure = error
        self._tables.refresh()  # another run may have finished the work, and dropped the pending rows
        if failure and not self._is_published(intent):
            raise failure
        return self._is_published(intent)

    def _copy(self, rows: Relation, kind: type[Row], run: RunRow, once: Transaction | None) -> None:
        """Append rows to a control table through the engine, taking the columns that they lack from the run."""
        constants = vars(run) | {"quarantined_at_utc": run.run_ts_utc}

        def append(table: Table) -> None:
            values = {name: build.literal(constants.get(name)) for name in table.schema.names}
            values |= build.columns(rows.schema.names)
            outputs = {column.name: build.cast(values[column.name], column.type) for column in table.schema}
            self._engine.commit(table, Append(self._engine.define(build.select(outputs, rows.name))), once)

        self._tables.write(kind, append)
        self._tables.refresh(kind)


def _has_state(history: History, intent: Intent) -> bool:
    return bool(history.successful_states(run_id=intent.run.run_id, sequence=intent.sequence))


def _committed(intent: Intent, marker: Marker) -> RunRow:
    return replace(intent.run, write_committed=True, sequence=intent.sequence, table_version_after=marker.table_version)
