"""Putting quarantined rows through today's rules, and loading those that now pass."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.context import RunContext
from contractforge.contracts.ingestion import RESERVED_COLUMNS, Ingestion, Mode, SchemaPolicy
from contractforge.contracts.quality import OnQualityFail
from contractforge.engines.base import Relation, count_rows, select_all
from contractforge.errors import ContractError, ContractForgeError
from contractforge.ingestion import early_deletions, log_columns, staging
from contractforge.ingestion.columns import INTERNAL_PREFIX, absent
from contractforge.ingestion.consulted import Consulted
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.erased.rows import ErasedRows
from contractforge.ingestion.fingerprints import key_fingerprint
from contractforge.ingestion.lookups import Lookups
from contractforge.ingestion.needed_columns import replay_mentions
from contractforge.ingestion.planned_load import LoadPlan
from contractforge.ingestion.progress.appended_rows import row_identity, stored_copies
from contractforge.ingestion.realigning import realigned
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ingestion.replay.bad_rows import BadRowReplay
from contractforge.ingestion.replay.kept_slices import outdated_slices
from contractforge.ingestion.replay.reconversion import Reconversion
from contractforge.ingestion.replay.waiting_rows import (
    BAD_ROW,
    FINGERPRINT,
    LOSES_TIES,
    NAMES,
    ORDER,
    PAYLOAD,
    RUN,
    VERSION,
    WaitingRows,
)
from contractforge.ingestion.scope import Scope
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome, set_outcome
from contractforge.ingestion.transforming.pipeline import Computed, Pipeline
from contractforge.ingestion.writer import Planned, Writer
from contractforge.ledger.journal import Pinned
from contractforge.ledger.rows import Counts, FingerprintKind, RunRow
from contractforge.quality import registry
from contractforge.sql import build
from contractforge.sql.types import Schema, struct
from contractforge.step_result import Status
from contractforge.storage.base import Table

_MOVED = f"{INTERNAL_PREFIX}moved"
_DELETED, _DELETED_BY = f"{INTERNAL_PREFIX}deleted", f"{INTERNAL_PREFIX}deleted_by"
_PATH = ["quality_rules"]


def _for_replay(ingestion: Ingestion) -> Ingestion:
    """The contract for a replay: whole-load rules are off, and rows that still fail stay quarantined."""
    changes = {
        "quality_rules": registry.for_replay(ingestion),
        "on_quality_fail": OnQualityFail.QUARANTINE
        if ingestion.on_quality_fail is OnQualityFail.FAIL
        else ingestion.on_quality_fail,
        "scd2_sequence_by": next(iter(ingestion.version_columns), None),
        "mode": Mode.APPEND if ingestion.mode.traits.replaces_all_rows else ingestion.mode,
        "scd2_late_arriving_policy": "apply" if ingestion.scd2_late_arriving_policy == "apply" else "ignore",
    }
    if ingestion.schema_policy is SchemaPolicy.ADDITIVE_ONLY:  # a row may be older than a column that was added
        changes["schema_policy"] = SchemaPolicy.PERMISSIVE
    return ingestion.model_copy(update=changes)


class Replay:
    def __init__(self, writer: Writer, context: RunContext) -> None:
        self._context = context
        self._writer = writer
        self._engine, self._record = writer.engine, writer.record
        self._ingestion = _for_replay(writer.bundle.ingestion)
        self._lacking: list[str] = []
        """The columns that some of the waiting rows have and others don't."""
        self._has_deletions = self._has_unsuited_rows = False
        self._bundle = replace(writer.bundle, ingestion=self._ingestion)

    def attempt(self, pinned: Pinned) -> RunRow:
        record = self._record
        record.run.is_replay = True
        pinned = realigned(self._writer, pinned)
        table, erased = pinned.table, ErasedRows(self._writer, self._context, pinned.table)
        waiting = WaitingRows(
            self._engine, record.history, table, has_watermark=bool(self._ingestion.watermark_columns)
        )
        rows = waiting.read()
        if rows and self._ingestion.mode.traits.replaces_slices:
            rows = waiting.placeable_in_slices(rows, self._ingestion.slice_columns)
        record.warnings += waiting.warnings
        pipeline, bad = self._rows(rows, table) if table and rows else (None, None)
        if table is None or pipeline is None:
            state = "suits the contract" if self._has_unsuited_rows else "is waiting"
            record.run.skip_reason = f"no quarantined row {state}"
            return record.close_without_commit(Status.SKIPPED)
        pipeline.compute({OUTCOME: Computed(_PATH, build.literal(Outcome.CHECKED.value))})
        if bad:
            bad.set_outcomes(pipeline, waiting.load_number)
        self._flag_deletions(pipeline)
        order = [*filter(None, [self._ingestion.sequence_column]), *self._ingestion.change_order]
        if self._ingestion.keys:
            flag = [DELETES] * bool(self._ingestion.change_order and DELETES in pipeline.rows.schema)
            self._keep_the_newest(pipeline, [*self._ingestion.keys, *order, *flag])
            self._against_stored_rows(pipeline, table)
        elif identity := row_identity(self._ingestion, table.schema, is_shared=self._is_shared()):
            self._keep_the_newest(pipeline, identity)
            is_loaded = build.operator(exp.GT, stored_copies(pipeline, self._engine.scan(table), identity), 0)
            set_outcome(pipeline, _PATH[0], is_loaded, Outcome.ALREADY_LOADED)
        if self._ingestion.keys and not self._ingestion.change_order:
            self._skip_deleted_keys(pipeline, table, waiting.load_number)
        if self._ingestion.applies_changes:  # a key's later change has made its row obsolete, if the key was known
            if bad and not order:
                self._skip_changed_keys(pipeline, table, bad.had_no_key)
        elif self._ingestion.keys and not order:
            self._skip_changed_keys(pipeline, table, build.literal(True))
            self._warn_of_unknown_keys(pipeline, waiting.lost_its_version)
        staged = erased.leave_out(staging.stage(self._engine, pipeline, staging.judge(pipeline, record.accepted)))
        consulted = Consulted(self._bundle, self._engine, self._writer.store, table)
        staged = Lookups(self._bundle, self._engine, consulted, lambda stored: stored).settle(staged)
        staged = early_deletions.hold_back(self._engine, record, self._ingestion, staged, table)
        staged = bad.all_or_none(staged) if bad else staged
        planned = self._plan(staged, table)
        superseded = planned.tally.by_outcome[Outcome.ALREADY_LOADED]
        record.count(Counts(rows_already_loaded=-superseded, rows_late_ignored=superseded))
        LoadPlan(self._writer, self._context, consulted, table, planned).judge(self._ingestion)
        if planned.tally.rejected == record.run.rows_read:
            return self._writer.write(pinned, planned)
        settled = build.any_of([build.negate(has_outcome(Outcome.CHECKED)), staged.is_accepted])
        origin = {"origin_run_id": build.column(RUN), "row_fingerprint": build.column(FINGERPRINT)}
        counted = build.select(
            origin | {"row_count": build.count_rows()}, staged.rows.name, where=settled, group_by=origin.values()
        )
        with erased.removing_uncommitted_files():
            settled_rows = self._engine.define(counted)
            return self._writer.write(pinned, planned, settled=settled_rows, last_check=erased.before_writing)

    def _flag_deletions(self, pipeline: Pipeline) -> None:
        """A row that was rejected as a deletion is still a deletion. A mode without deletions skips it."""
        was_deletion = build.call("array_contains", build.column(NAMES), DELETES)
        if self._has_deletions and self._ingestion.mode.traits.takes_deletions:
            staging.flag_deletions(pipeline, was_deletion)
        elif self._has_deletions:
            set_outcome(pipeline, _PATH[0], was_deletion, Outcome.ALREADY_LOADED)

    def _plan(self, staged: Staged, table: Table) -> Planned:
        columns = [table.schema[name] for name in self._ingestion.slice_columns if name in table.schema]
        if not (found := columns and outdated_slices(self._engine, self._record.history, staged, table, columns)):
            return self._writer.plan(self._ingestion, staged, table, Scope())
        planned = self._writer.plan(self._ingestion, staged, table, Scope(slices=found[0]))
        return replace(planned, change=replace(planned.change, fingerprint_rows=[found[1]]))

    def _is_shared(self) -> bool:
        return bool(self._record.other_writers().active)

    def _rows(self, waiting: Relation, table: Table) -> tuple[Pipeline | None, BadRowReplay | None]:
        """All waiting rows as one pipeline. Rows that broke a rule are already transformed, and bad rows are not."""
        bundle, engine, is_converted = self._writer.bundle, self._engine, build.is_null(build.column(BAD_ROW))
        converted = engine.define(select_all(waiting, is_converted))
        pipeline = self._parsed(converted, table)
        reconversion = Reconversion(bundle, engine, table.schema, self._context.placeholder)
        parts = reconversion.rows(waiting)
        self._record.warnings += reconversion.warnings
        self._has_unsuited_rows = bool(reconversion.warnings)
        if not parts:
            return pipeline, None
        bad = BadRowReplay(bundle, engine, self._record, table, parts)
        pipeline, lacking = bad.joined(self._bundle, pipeline)
        self._lacking = list(dict.fromkeys([*self._lacking, *lacking]))
        self._has_deletions |= bool(self._ingestion.deletion_condition or self._ingestion.applies_log)
        return pipeline, bad

    def _parsed(self, waiting: Relation, table: Table) -> Pipeline | None:
        keys = build.call("json_object_keys", build.column(PAYLOAD))
        layouts = self._engine.fetch(build.select({"names": keys}, waiting.name, group_by=[keys]))
        if not (written := {name for layout in layouts for name in layout["names"]}):
            return None
        self._has_deletions = DELETES in written
        technical = (*RESERVED_COLUMNS, *self._ingestion.mode.added_columns)
        schema = Schema.of(c for c in table.schema if c.name in written and c.name.lower() not in technical)
        if errors := list(absent(replay_mentions(self._ingestion), schema.names, "a quarantined row")):
            raise ContractError(self._bundle.problems(errors))
        carried = build.columns([RUN, FINGERPRINT, ORDER, VERSION, LOSES_TIES, NAMES])
        self._lacking = [name for name in schema.names if any(name not in layout["names"] for layout in layouts)]
        records = build.select(
            carried | {NAMES: keys, "record": build.call("from_json", build.column(PAYLOAD), str(struct(schema)))},
            waiting.name,
        )
        fields = {name: build.field(build.column("record", "q"), name) for name in schema.names}
        return Pipeline(self._bundle, self._engine, self._engine.materialize(build.select(fields | carried, records)))

    def _keep_the_newest(self, pipeline: Pipeline, identity: list[str]) -> None:
        in_the_log = [name for name in (log_columns.POSITION, log_columns.STEP) if name in pipeline.rows.schema]
        order = [
            build.ordered(build.column(name), descending=True)
            for name in (*self._ingestion.watermark_columns, ORDER, *in_the_log, FINGERPRINT)
        ]
        rank = build.over(build.call("row_number"), build.columns(identity).values(), order)
        keyed = [build.is_not_null(build.column(name)) for name in identity]
        set_outcome(pipeline, _PATH[0], build.all_of([build.operator(exp.GT, rank, 1), *keyed]), Outcome.DEDUPLICATED)

    def _against_stored_rows(self, pipeline: Pipeline, table: Table) -> None:
        """Fill a row's missing columns from the stored row, and skip it if the stored row has a later watermark."""
        ingestion = self._ingestion
        watermark = [] if ingestion.sequence_column or ingestion.change_order else list(ingestion.watermark_columns)
        if not (self._lacking or watermark):
            return
        names = {
            name.lower(): f"{INTERNAL_PREFIX}stored_{name.lower()}"
            for name in (*ingestion.keys, *self._lacking, *watermark)
        }
        stored = {name: build.column(alias) for name, alias in names.items()}
        is_current = build.column("is_current") if ingestion.mode.traits.keeps_history else None
        rows = build.select(
            {alias: build.column(name) for name, alias in names.items()},
            self._engine.scan(table).name,
            where=is_current,
        )
        pipeline.join(
            rows, build.all_of(build.equals(build.column(key), stored[key.lower()]) for key in ingestion.keys)
        )
        pairs = [(stored[name.lower()], build.column(name)) for name in watermark]
        is_older = build.lexicographic(exp.GT, pairs)
        ties = [build.all_of([build.column(LOSES_TIES), *(build.equals(*pair) for pair in pairs)])] if pairs else []
        set_outcome(pipeline, _PATH[0], build.any_of([is_older, *ties]), Outcome.ALREADY_LOADED)
        has = {name: build.call("array_contains", build.column(NAMES), name) for name in self._lacking}
        pipeline.compute(
            {n: Computed(_PATH, build.case((has[n], build.column(n)), otherwise=stored[n.lower()])) for n in has}
        )

    def _skip_deleted_keys(self, pipeline: Pipeline, table: Table, rejected_by: exp.Expr) -> None:
        """Skip keys with a later tombstone, from when the contract had `sequence_by`. Load numbers give the order."""
        key, deleted_by = build.column("row_fingerprint"), build.column(_DELETED_BY)
        last = {_DELETED: key, _DELETED_BY: build.call("max", build.column("sequence"))}
        tombstones = build.select(
            last, self._record.history.fingerprints(self._engine, FingerprintKind.DELETED), group_by=[key]
        )
        pipeline.join(
            tombstones, build.equals(build.column(_DELETED), key_fingerprint(table.schema, self._ingestion.keys))
        )
        is_gone = build.is_true(build.operator(exp.GTE, deleted_by, rejected_by))
        set_outcome(pipeline, _PATH[0], is_gone, Outcome.ALREADY_LOADED)

    def _skip_changed_keys(self, pipeline: Pipeline, table: Table, applies: exp.Expr) -> None:
        """Skip the rows whose key has changed in the table since the run that rejected them."""
        version = build.column(VERSION)
        versions = self._engine.fetch(
            build.select({"v": version}, pipeline.rows.name, where=has_outcome(Outcome.CHECKED), group_by=[version])
        )
        now, keys = self._engine.scan(table), self._ingestion.keys
        aliases = {f"{_MOVED}{index}": build.column(key) for index, key in enumerate(keys)}
        parts = []
        for then in (row["v"] for row in versions):
            waiting = build.select(
                aliases | {_MOVED: version}, pipeline.rows.name, where=build.operator(exp.NullSafeEQ, version, then)
            )
            parts.append(
                build.select(build.columns([*aliases, _MOVED]), self._changed_since(table, now, then, waiting).name)
            )
        if parts:
            same = [build.equals(build.column(alias), key) for alias, key in aliases.items()]
            pipeline.join(
                build.union_all(*parts),
                build.all_of([*same, build.operator(exp.NullSafeEQ, build.column(_MOVED), version)]),
            )
            has_moved = build.all_of([applies, build.is_not_null(build.column(f"{_MOVED}0"))])
            set_outcome(pipeline, _PATH[0], has_moved, Outcome.ALREADY_LOADED)

    def _warn_of_unknown_keys(self, pipeline: Pipeline, lost_its_version: exp.Expr | None) -> None:
        if lost_its_version is None or _MOVED not in pipeline.rows.schema:
            return
        is_passed_over = build.all_of([lost_its_version, build.is_not_null(build.column(f"{_MOVED}0"))])
        if count := count_rows(self._engine, pipeline.rows, is_passed_over)[0]:
            self._record.warnings.append(
                f"{count:,} of the quarantined rows were passed over: their keys are in the table, and an erasure has "
                "removed the versions that told whether those have changed since. Load them from the source again"
            )

    def _changed_since(self, table: Table, now: Relation, version: int | None, waiting: exp.Select) -> Relation:
        """The `waiting` keys that have a row that the table did not have at that version."""
        keys, names = self._ingestion.keys, waiting.named_selects
        outputs = build.columns(names, "w")
        on = build.all_of(
            build.equals(build.column(alias, "w"), build.column(key, "n"))
            for alias, key in zip(names, keys, strict=False)
        )

        def present(where: exp.Expr | None = None) -> exp.Select:
            return build.join(
                build.select(outputs, waiting, alias="w", where=where, group_by=outputs.values()), now.name, "n", on
            )

        try:
            if version is not None:
                then = FormerNames(self._engine, self._record.history, table).version(version)
                same = [build.equals(build.column(key, "n"), build.column(key, "t")) for key in keys]
                for c in now.schema:
                    old = build.cast(build.column(c.name, "t") if c.name in then.schema else exp.Null(), c.type)
                    same.append(build.negate(build.differs(build.column(c.name, "n"), old, c.type)))
                query = build.join(
                    present(build.is_null(build.column(keys[0], "t"))), then.name, "t", build.all_of(same), side="LEFT"
                )
                return self._engine.materialize(query)
        except ContractForgeError:
            self._record.warnings.append(
                f"version {version} of the table can't be read, so its rows load only under new keys"
            )
        return self._engine.materialize(present())
