"""The commit protocol, which makes a run's data and its evidence land exactly once.

Loads of a table are numbered. A run records its intent under the next number, commits with that number as a Delta
transaction, and then publishes the evidence from the intent. Delta lets one commit have each number, so the commit
that lands also ensures that no rival intent ever can. Every run first publishes the last commit's intent, in case
the run that made it died. Where Delta can't keep the numbers, a redo log does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, partial

from pydantic import TypeAdapter
from sqlglot import exp

from contractforge.contracts.names import TableName
from contractforge.engines.base import Append, Engine, Relation, Write
from contractforge.errors import ConflictError, ContractForgeError, EvidenceError
from contractforge.evidence.rows import (
    FingerprintRow,
    IntentRow,
    QualityRow,
    QuarantineRow,
    RunRow,
    SchemaChangeRow,
    StateRow,
    now,
)
from contractforge.evidence.tables import Evidence, matching
from contractforge.ingestion.commit_logs import DeltaLog, RedoLog
from contractforge.sql import build
from contractforge.storage.base import Mark, Table, Transaction

INTENT_FORMAT = 1


@dataclass
class Intent:
    """All the evidence of a run, fixed before its commit."""

    id: str
    sequence: int
    run: RunRow
    state: StateRow
    quality: list[QualityRow] = field(default_factory=list)
    schema_changes: list[SchemaChangeRow] = field(default_factory=list)
    has_rejected_rows: bool = False
    other_states: list[StateRow] = field(default_factory=list)
    """In a restore, those of the other bundles that load the table."""
    format: int = INTENT_FORMAT


@cache
def _codec() -> TypeAdapter[Intent]:
    return TypeAdapter(Intent)


@dataclass(frozen=True)
class Pinned:
    """The one snapshot that a run checks against, computes from and commits through."""

    table: Table | None
    sequence: int = 0
    undecided: Sequence[Intent] = ()
    """Intents for the next number, of runs that died or are still at work."""


def finished(run: RunRow, status: str) -> RunRow:
    moment = now()
    seconds = round((moment - run.started_at_utc).total_seconds(), 3)
    return replace(run, status=status, finished_at_utc=moment, duration_seconds=seconds)


class Journal:
    def __init__(self, target: TableName, engine: Engine, evidence: Evidence) -> None:
        self._target = target
        self._engine = engine
        self._evidence = evidence
        self._store = evidence.store
        self._log = (RedoLog if self._store.on_databricks else DeltaLog)(engine, evidence)
        self.landed: RunRow | None = None
        """The run, from the moment that its commit is known to be in the table."""

    def pin(self) -> Pinned:
        """Open the table, and settle what earlier runs left unfinished."""
        table = self._store.open(self._target)
        if table is None:
            return Pinned(None)
        table = self._log.settled(table)
        mark = self._log.mark(table)
        recent = build.operator(exp.GTE, build.column("sequence"), mark.sequence)
        mine = matching(target_table=str(self._target), table_incarnation=table.info.incarnation)
        rows = self._evidence.read(IntentRow, build.all_of([mine, recent]))
        intents = [_codec().validate_json(row.intent_json) for row in rows]
        decided = [intent for intent in intents if intent.sequence == mark.sequence]
        winners = [intent for intent in decided if mark.intent_id in (None, intent.id)]
        if winners and not any(self._is_published(intent) for intent in winners):
            if len(winners) > 1:
                raise EvidenceError(
                    f"the log of {self._target} no longer shows which of {len(winners)} runs loaded it last"
                )
            self._publish(winners[0], mark)
        self._discard(decided)
        return Pinned(table, mark.sequence, [intent for intent in intents if intent.sequence > mark.sequence])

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
        self._record(intent, rejected)
        for rows in fingerprints:
            self._evidence.write(FingerprintRow, partial(self._copy, rows, run=intent.run, once=None))
        mark = Mark(intent.sequence, intent.id)
        failure: ContractForgeError = ConflictError(f"another run loaded {self._target} first")
        try:
            self._log.commit(alter(), write, mark, intent.run)
        except ContractForgeError as error:
            failure = error
        # The log decides. Spark passes over a taken number in silence, and an error may follow a commit that landed.
        table = self._store.open(self._target)
        found = self._log.mark(table, at_most=intent.sequence) if table else Mark(0)
        if found.intent_id != intent.id:
            if isinstance(failure, ConflictError) or found.sequence == intent.sequence:
                self._discard([intent])
            raise failure
        self.landed = self._completed(intent, found)
        run = self._publish(intent, found)
        self._discard([intent, *pinned.undecided])
        return run

    def _pending(self, intent: Intent) -> TableName:
        return self._evidence.name(f"pending_{intent.id}")

    def _record(self, intent: Intent, rejected: Relation | None) -> None:
        run = intent.run
        row = IntentRow(
            target_table=run.target_table,
            run_id=run.run_id,
            bundle=run.bundle,
            intent_id=intent.id,
            table_incarnation=run.table_incarnation or "",
            sequence=intent.sequence,
            intent_json=_codec().dump_json(intent).decode(),
        )
        self._evidence.append([row])
        if rejected:
            try:
                self._engine.commit(
                    self._store.create(self._pending(intent), rejected.schema, {}), Append(rejected), None
                )
            except ContractForgeError:
                self._discard([intent])
                table = self._store.open(self._target)
                if (
                    table and self._log.mark(table).sequence >= intent.sequence
                ):  # the winner discarded these rows under us
                    raise ConflictError(f"another run loaded {self._target} first") from None
                raise

    def _discard(self, intents: Sequence[Intent]) -> None:
        for intent in intents:
            self._log.discard(intent.id)
            if intent.has_rejected_rows:
                self._store.drop(self._pending(intent))

    def _is_published(self, intent: Intent) -> bool:
        run = intent.run
        return bool(
            self._evidence.read(
                RunRow, matching(target_table=run.target_table, run_id=run.run_id, write_committed=True)
            )
        )

    @staticmethod
    def _completed(intent: Intent, mark: Mark) -> RunRow:
        return replace(intent.run, write_committed=True, table_version_after=mark.table_version)

    def _publish(self, intent: Intent, mark: Mark) -> RunRow:
        """Safe to repeat, also at once by two runs. The run's row comes last, as the sign that all is there."""
        run = self._completed(intent, mark)
        run = finished(run, "SUCCESS") if self.landed and self.landed.run_id == run.run_id else run
        once = Transaction(f"contractforge/{run.target_table}/{run.table_incarnation}", intent.sequence)
        try:
            if intent.has_rejected_rows:
                self._evidence.write(QuarantineRow, lambda table: self._quarantine(table, intent, once))
        except EvidenceError:
            if not self._is_published(intent):  # else another run finished the work, and dropped the pending rows
                raise
        for rows in (intent.quality, intent.schema_changes, [intent.state, *intent.other_states], [run]):
            self._evidence.append(rows, once)
        return run

    def _quarantine(self, table: Table, intent: Intent, once: Transaction) -> None:
        if (pending := self._store.open(self._pending(intent))) is None:
            raise EvidenceError(f"the rejected rows of run {intent.run.run_id} are gone from {self._pending(intent)}")
        self._copy(self._engine.scan(pending), table, intent.run, once)

    def _copy(self, rows: Relation, table: Table, run: RunRow, once: Transaction | None) -> None:
        """Append rows to a control table through the engine, taking the columns that they lack from the run."""
        constants = asdict(run) | {"quarantined_at_utc": run.run_ts_utc}
        values = {name: build.literal(constants.get(name)) for name in table.schema.names} | build.columns(
            rows.schema.names
        )
        outputs = {column.name: build.cast(values[column.name], column.type) for column in table.schema}
        self._engine.commit(table, Append(self._engine.define(build.select(outputs, rows.name))), once)
