"""The ledger: steps ask it named questions, and hand it their rows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName
from contractforge.engines.base import QueryEngine
from contractforge.ledger.erasures import Register
from contractforge.ledger.history import History
from contractforge.ledger.predicates import among, at_least, matching, unlike
from contractforge.ledger.rows import (
    ERASURE_MODES,
    AccessRow,
    AnnotationRow,
    AppliedAccessRow,
    CommitRow,
    ContractRow,
    IntentRow,
    OperationsRow,
    QualityRow,
    QuarantineRow,
    Row,
    RunRow,
    SchemaRow,
    StateRow,
    StepRow,
    schema_of,
)
from contractforge.ledger.tables import ControlTables, control_table
from contractforge.sql import build
from contractforge.step_result import Status
from contractforge.storage.base import Store

_TABLES_OF_EVERY_LOAD: tuple[type[Row], ...] = (
    RunRow,
    ContractRow,
    SchemaRow,
    StepRow,
    IntentRow,
    StateRow,
    QualityRow,
)
_NO_ERASURE = build.negate(build.is_true(among("mode", ERASURE_MODES)))
_LOADS = matching(_NO_ERASURE, status=Status.SUCCESS, is_replay=False, restored_run_id=None)


def _saw_columns(**values: build.Scalar) -> exp.Expr:
    """Matches the runs that show which columns a table publishes. A run that read nothing has seen no column."""
    did_something = build.any_of([unlike(rows_read=0), matching(write_committed=True)])
    return matching(did_something, unlike(schema_digest=None), status=Status.SUCCESS, is_replay=False, **values)


def usual_tables(bundle: Bundle) -> list[TableName]:
    """The control tables that nearly every run of the bundle's four steps opens."""
    kinds = list(_TABLES_OF_EVERY_LOAD)
    kinds += [AnnotationRow] * bool(bundle.annotations) + [OperationsRow] * bool(bundle.operations)
    kinds += [AccessRow, AppliedAccessRow] if bundle.access else []
    return [control_table(bundle.evidence_home, kind.table) for kind in kinds]


class Ledger:
    def __init__(self, store: Store, home: tuple[str, str], *, is_remote: bool = False) -> None:
        self.tables = ControlTables(store, home, is_remote=is_remote)
        self._unpublished: list[Row] = []

    @contextmanager
    def step(self) -> Iterator[list[Sequence[Row]]]:
        """During a step, each control table is opened once. Gives the batches of rows that the step has written."""
        self.tables.refresh()
        self.tables.appended = []
        try:
            yield self.tables.appended
        finally:
            self.tables.appended, self._unpublished = None, []

    def add(self, rows: Iterable[Row]) -> None:
        """The rows are written by the next `publish`: before a load's commit, and at the end of each step."""
        assert self.tables.appended is not None, "only a step publishes what was added"
        self._unpublished += rows

    def publish(self, *rows: Row) -> None:
        unpublished, self._unpublished = self._unpublished, []
        self.tables.append([*unpublished, *rows])

    def check_versions(self) -> list[str]:
        """Check the control tables that a job will use, which costs a worker no statement. Returns the current ones."""
        kinds: list[type[Row]] = [*_TABLES_OF_EVERY_LOAD, CommitRow]
        return [kind.table for kind in kinds if self.tables.open(kind) and kind.table in self.tables.known_current]

    def trust_versions(self, checked: Iterable[str]) -> None:
        self.tables.known_current.update(checked)

    def history(self, run: RunRow) -> History:
        return History(self.tables, run.target_table, run.table_incarnation, run.bundle)

    def erasures(self, home: tuple[str, str] | None = None) -> Register:
        """The register of erasures, read again from these control tables or from those in `home`."""
        return Register(self.tables.at(home) if home else self.tables)

    # Contracts and schemas, each stored once under its digest

    def contract(self, digest: str | None) -> dict[str, Any] | None:
        rows = self.tables.read(ContractRow, contract_digest=digest, limit=1)
        return json.loads(rows[0].contract_json) if rows else None

    def schema(self, run: RunRow) -> dict[str, Any] | None:
        """The table's schema after that run, as Delta's JSON."""
        row = self._stored_schema(run.target_table, run.schema_digest)
        return json.loads(row.schema_json) if row else None

    def _stored_schema(self, target: str, digest: str | None) -> SchemaRow | None:
        """The schema with that digest. It is nearly always the newest, which can be prefetched without the digest."""
        newest = self.tables.newest(SchemaRow, "recorded_at_utc", target_table=target)
        if newest is None or newest.schema_digest == digest:
            return newest
        return next(iter(self.tables.read(SchemaRow, target_table=target, schema_digest=digest, limit=1)), None)

    def add_once(self, row: ContractRow | SchemaRow) -> None:
        key = ("contract_digest",) if isinstance(row, ContractRow) else ("target_table", "schema_digest")
        values = {name: vars(row)[name] for name in key}
        if any(type(each) is type(row) and values.items() <= vars(each).items() for each in self._unpublished):
            return
        if isinstance(row, ContractRow):
            is_stored = self.contract(row.contract_digest) is not None
        else:
            is_stored = self._stored_schema(row.target_table, row.schema_digest) is not None
        if not is_stored:
            self.add([row])

    # Loads, whichever incarnation of the table they were made on

    def last_load(self, bundle: Bundle) -> RunRow | None:
        """The table's last load by this bundle or else, as after a rename, by any other."""
        self.tables.open_ahead([RunRow, ContractRow, SchemaRow])
        self.tables.read_ahead(lambda: self.prefetch_last_load(bundle))
        return self._last_load(bundle, bundle=bundle.stem) or self._last_load(bundle)

    def _last_load(self, target_of: Bundle, **values: str) -> RunRow | None:
        return self.tables.newest(RunRow, "run_ts_utc", _saw_columns(target_table=str(target_of.target), **values))

    def prefetch_last_load(self, bundle: Bundle) -> None:
        """Ask for the last load, and for the contract and the schema that it most likely had."""
        self._last_load(bundle, bundle=bundle.stem)
        self.contract(bundle.digest)
        self._stored_schema(str(bundle.target), None)

    def loads(self, **values: str | None) -> list[RunRow]:
        """The loads of one `project`, or of one `target_table` and `table_incarnation`, oldest first."""
        return sorted(self.tables.read(RunRow, _saw_columns(**values)), key=lambda run: run.run_ts_utc)

    def loads_since(self, moment: datetime) -> list[RunRow]:
        runs = self.tables.read(RunRow, _LOADS, at_least("finished_at_utc", moment))
        return sorted(runs, key=lambda run: run.run_ts_utc)

    def successes_on(self, table: str) -> list[RunRow]:
        """The successful runs of every kind, also on earlier tables of that name."""
        return self.tables.read(RunRow, target_table=table, status=Status.SUCCESS)

    def commits_after(self, table: str, moment: datetime) -> list[RunRow]:
        """The runs of every kind that committed to the table, and ended after that moment."""
        later = build.operator(exp.GT, build.column("finished_at_utc"), moment)
        return self.tables.read(RunRow, later, target_table=table, write_committed=True)

    def positions(self, project: str | None, kind: str) -> list[StateRow]:
        """The states in which the project's loads from that kind of source left a position."""
        runs = self.tables.read(RunRow, project=project, source_connector=kind, status=Status.SUCCESS)
        own, tables = {(run.run_id, run.bundle) for run in runs}, sorted({run.target_table for run in runs})
        states = self.tables.read(StateRow, among("target_table", tables), unlike(position_json=None)) if runs else []
        return [state for state in states if (state.run_id, state.bundle) in own]

    def last_loaded_at(self, bundle: Bundle) -> datetime | None:
        run = self.tables.newest(RunRow, "finished_at_utc", _LOADS, target_table=str(bundle.target))
        return run.finished_at_utc if run else None

    def quality_of(self, run: RunRow) -> list[QualityRow]:
        return self.tables.read(QualityRow, target_table=run.target_table, run_id=run.run_id)

    def quarantine_sample(self, bundle: Bundle, run_id: str, size: int, rule: str | None = None) -> list[QuarantineRow]:
        """Some of a run's rejected rows, or of those that broke one rule."""
        listed = build.call("concat", ",", build.column("rule_name"), ",")
        broke = [build.operator(exp.GT, build.call("instr", listed, f",{rule},"), 0)] if rule else []
        return self.tables.read(QuarantineRow, *broke, target_table=str(bundle.target), run_id=run_id, limit=size)

    # Steps and governance

    def last_step(self, target_of: Bundle, step: str, **values: str) -> StepRow | None:
        """The last step of that name on the bundle's table, with the given `bundle` or `contract_digest`."""
        return self.tables.newest(StepRow, "finished_at_utc", target_table=str(target_of.target), step=step, **values)

    def latest_steps(self, engine: QueryEngine, names: Sequence[str]) -> list[StepRow]:
        """Of each bundle, the last of these steps to end with each status: in a dry run, and in a real one."""
        if (table := self.tables.open(StepRow)) is None:
            return []
        is_dry_run = build.operator(exp.GT, build.call("instr", build.column("result_json"), '"dry_run": true'), 0)
        alike = [*build.columns(["target_table", "bundle", "step", "status"]).values(), is_dry_run]
        age = build.over(
            build.call("row_number"), alike, [build.ordered(build.column("finished_at_utc"), descending=True)]
        )
        columns = build.columns(name for name in schema_of(StepRow).names if name in table.schema)
        numbered = build.select(columns | {"age": age}, engine.scan(table).name, where=among("step", names))
        return [StepRow(**row) for row in engine.fetch(build.select(columns, numbered, where=matching(age=1)))]

    def steps_of_dag(self, dag_id: str, since: datetime) -> list[StepRow]:
        return self.tables.read(StepRow, at_least("started_at_utc", since), dag_id=dag_id)

    def applied_annotations(self, bundle: Bundle, *, changes_only: bool) -> list[AnnotationRow]:
        """The applied annotations, oldest first. Without `changes_only`, also those that were already in place."""
        self.tables.open_ahead([AnnotationRow], [OperationsRow] if bundle.operations else [])
        own = matching(target_table=str(bundle.target), bundle=bundle.stem, status="APPLIED")
        rows = self.tables.read(AnnotationRow, own, *([among("action", ["set", "remove"])] if changes_only else []))
        return sorted(rows, key=lambda row: row.annotation_ts_utc)

    def applied_access(self, bundle: Bundle) -> AppliedAccessRow | None:
        self.tables.open_ahead([AppliedAccessRow], [AccessRow])
        return self.tables.newest(AppliedAccessRow, "applied_at_utc", target_table=str(bundle.target))

    def access_changes(self, bundle: Bundle) -> list[AccessRow]:
        """Each change that was made to the table's access, from new to old."""
        untouched = build.any_of([matching(applied_sql=None), matching(drift_status="IN_SYNC")])
        rows = self.tables.read(AccessRow, build.negate(untouched), target_table=str(bundle.target), status="APPLIED")
        return sorted(rows, key=lambda row: row.access_ts_utc, reverse=True)
