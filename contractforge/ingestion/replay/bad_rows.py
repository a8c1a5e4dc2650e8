"""Merges the bad rows of a replay, those with a value that didn't convert, with the other quarantined rows.

A load judges a row by its key, slice, watermark and rank among duplicates. Where a bad value hid any of these, the
replay judges the row now. If it can't tell what the load would have done, the row stays in the quarantine.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.bundle import Bundle
from contractforge.engines.base import Engine, Relation, count_rows
from contractforge.errors import SchemaError
from contractforge.ingestion import bad_values, deletion_flag, log_columns, staging
from contractforge.ingestion.bad_values import REASON, UNFILTERED_KEY
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.fingerprints import fingerprint
from contractforge.ingestion.progress.order import WatermarkOrder
from contractforge.ingestion.progress.window import range_of
from contractforge.ingestion.replay.reconversion import payload_metadata
from contractforge.ingestion.replay.waiting_rows import FINGERPRINT, LOSES_TIES, NAMES, ORDER, PAYLOAD, RUN, VERSION
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import OUTCOME, Outcome, Staged, has_outcome, set_outcome, verdict_column
from contractforge.ingestion.transforming.pipeline import CARRIED, KEPT, Computed, Pipeline
from contractforge.ingestion.volatility import run_independent_columns
from contractforge.ledger.runs import standing_runs
from contractforge.sql import build
from contractforge.sql.fitting import conformed, fits, with_new_fields
from contractforge.sql.types import BIGINT, BOOLEAN, STRING, Column, Schema, parse_type, struct
from contractforge.storage.base import Table
from contractforge.windows.coverage import Coverage

_WAS_BAD, _HAD_NO_IDENTITY, _HAD_NO_KEY, _HAD_NO_RANK, _IS_STORED, _RANK, _STORED_DUPLICATES = (
    f"{INTERNAL_PREFIX}{name}"
    for name in ("was_bad", "had_no_place", "had_no_key", "had_no_rank", "from_table", "place", "twins")
)
_CARRIED = (RUN, FINGERPRINT, ORDER, VERSION, LOSES_TIES)
_PATH = ["on_bad_value"]


def _common_types(parts: Sequence[Schema], table: Schema) -> Schema:
    """Each column in the table's type, or in a wider type that the schema policy then allows or refuses."""
    found: dict[str, Column] = {}
    for column in (column for part in parts for column in part):
        known = found.get(column.name.lower()) or table.find(column.name) or column
        grown = with_new_fields(known.type, column.type)
        if not (fits(column.type, grown) or fits(known.type, column.type)):
            raise SchemaError(
                f"the contract makes {column.name} {column.type}, which doesn't fit the table's {known.type}, so "
                "nothing was replayed; run a full refresh"
            )
        found[column.name.lower()] = Column(known.name, grown if fits(column.type, grown) else column.type)
    return Schema.of(found.values())


def _conformed_values(data: Schema, rows: Schema) -> dict[str, exp.Expr]:
    """The values of `rows` in the columns and types of `data`, with null for a missing column."""
    return {
        c.name: conformed(build.column(c.name), rows[c.name].type, c.type) if c.name in rows else build.null(c.type)
        for c in data
    }


def _was_unknown(names: Sequence[str]) -> exp.Expr:
    """True if any of these columns was null when the row was quarantined."""
    if not names:
        return build.literal(False)
    texts = Schema.of({name.lower(): Column(name, STRING) for name in names}.values())
    known = build.call("from_json", build.field(build.column(CARRIED), PAYLOAD), str(struct(texts)))
    return build.any_of(build.is_null(build.field(known, name)) for name in texts.names)


class BadRowReplay:
    def __init__(
        self, bundle: Bundle, engine: Engine, record: RunRecord, table: Table, parts: Sequence[Relation]
    ) -> None:
        """`parts` are the rows of a `Reconversion`."""
        self._ingestion, self._engine, self._record, self._table = bundle.ingestion, engine, record, table
        self._parts = [Pipeline(bundle, engine, part) for part in parts]

    def joined(self, bundle: Bundle, others: Pipeline | None) -> tuple[Pipeline, list[str]]:
        """All rows of the replay, and the table's columns that only some of them have."""
        schemas = [each.data for each in (*filter(None, [others]), *self._parts)]
        data = _common_types(schemas, self._table.schema)
        queries = [build.select(self._outputs(part, data), part.rows.name) for part in self._parts]
        if others:
            values = dict.fromkeys(queries[0].named_selects, build.literal(False)) | _conformed_values(
                data, others.data
            )
            values |= build.columns([*_CARRIED, NAMES]) | {
                KEPT: build.literal(True),
                REASON: build.null(STRING),
            }
            values |= self._log_position(others.rows.schema)
            queries.append(build.select(values, others.rows.name))
        lacking = [n for n in data.names if n in self._table.schema and any(n not in schema for schema in schemas)]
        return Pipeline(bundle, self._engine, self._engine.materialize(build.union_all(*queries))), lacking

    def _log_position(self, rows: Schema) -> dict[str, exp.Expr]:
        """The row's position in the log, which only bad rows keep. It orders rows whose keys were unreadable."""
        names = [log_columns.POSITION, log_columns.STEP] if self._ingestion.applies_log else []
        return {name: build.column(name) if name in rows else build.null(BIGINT) for name in names}

    @property
    def had_no_key(self) -> exp.Expr:
        return build.column(_HAD_NO_KEY)

    def _outputs(self, part: Pipeline, data: Schema) -> dict[str, exp.Expr]:
        ingestion, rows = self._ingestion, part.rows.schema

        def spelled(names: Sequence[str]) -> list[str]:
            return [data[name].name for name in names]

        # A bad row with an unreadable key, slice or watermark must neither supersede another row nor be superseded.
        has_identity = build.negate(bad_values.lacks(rows, ingestion.identifying_columns))
        values = {name: build.case((has_identity, value)) for name, value in _conformed_values(data, part.data).items()}
        is_good = build.all_of([build.is_null(build.column(REASON)), build.column(KEPT)])
        deletes = build.case((is_good, deletion_flag.condition(ingestion, rows) or build.null(BOOLEAN)))
        names = build.call("array", *spelled(part.data.names), build.case((deletes, DELETES), otherwise=""))
        was_unfiltered = build.equals(payload_metadata(UNFILTERED_KEY, is_carried=True), "true")
        return (
            values
            | {name: build.field(build.column(CARRIED), name) for name in _CARRIED}
            | build.columns([KEPT, REASON])
            | self._log_position(rows)
            | {
                NAMES: names,
                _WAS_BAD: build.literal(True),
                _HAD_NO_IDENTITY: _was_unknown(spelled(ingestion.identifying_columns)),
                _HAD_NO_KEY: _was_unknown(spelled(ingestion.keys or ingestion.slice_columns)),
                _HAD_NO_RANK: build.any_of([_was_unknown(spelled(staging.ranking_columns(ingestion))), was_unfiltered]),
            }
        )

    def set_outcomes(self, pipeline: Pipeline, load_number: exp.Expr) -> None:
        ingestion, traits = self._ingestion, self._ingestion.mode.traits
        set_outcome(pipeline, _PATH[0], build.negate(build.column(KEPT)), Outcome.FILTERED)
        conditions = map(self._now_converts, (_HAD_NO_IDENTITY, _HAD_NO_RANK))
        unidentified, unranked = count_rows(self._engine, pipeline.rows, *conditions)
        if unidentified and not ingestion.keys:
            self._skip_loaded_rows(pipeline)
        if unranked and ingestion.transform.deduplicate:
            self._deduplicate(pipeline)
        if not unidentified:
            return
        if traits.only_adds_rows:
            why = "the next loads will read it again, and would append it twice"
            self._keep_quarantined(pipeline, _HAD_NO_IDENTITY, self._is_still_to_load(pipeline.data), why)
        elif traits.replaces_slices:
            is_doubtful = [self._followed_by("rows_overwritten", load_number, after=1)]
            is_doubtful += [self._is_in_the_table(pipeline, ingestion.replace_by)] if ingestion.replace_by else []
            why = "its slice was not known when it was read, and may hold another delivery, so load that slice again"
            self._keep_quarantined(pipeline, _HAD_NO_KEY, build.any_of(is_doubtful), why)
        elif ingestion.keys and not (ingestion.change_order or traits.keeps_history):
            is_absent = build.negate(self._is_in_the_table(pipeline, ingestion.keys))
            may_be_deleted = build.all_of([is_absent, self._followed_by("rows_deleted", load_number, after=0)])
            why = "its key was not known when it was read, and may be among those deleted since"
            self._keep_quarantined(pipeline, _HAD_NO_KEY, may_be_deleted, why)

    @staticmethod
    def _now_converts(flag: str) -> exp.Expr:
        return build.all_of([build.column(flag), has_outcome(Outcome.CHECKED), build.is_null(build.column(REASON))])

    def _keep_quarantined(self, pipeline: Pipeline, flag: str, condition: exp.Expr, why: str) -> None:
        stays = build.all_of([self._now_converts(flag), condition])
        reason = build.case((stays, f"a row now converts, but {why}"), otherwise=build.column(REASON))
        pipeline.compute({REASON: Computed(_PATH, reason)})

    def _followed_by(self, count: str, load_number: exp.Expr, *, after: int) -> exp.Expr:
        """True if a load at least `after` loads later than the row's own has a non-zero `count` column."""
        runs = standing_runs(self._record.history.successes())
        numbers = [run.sequence or 0 for run in runs if getattr(run, count) and not run.is_replay]
        return build.operator(exp.LTE, load_number, max(numbers) - after) if numbers else build.literal(False)

    def _has_stored(self, pipeline: Pipeline, own: exp.Expr, stored: exp.Expr) -> exp.Expr:
        name = f"{_IS_STORED}_{len(pipeline.rows.schema.names)}"
        values, column = build.select({name: stored}, self._engine.scan(self._table).name), build.column(name)
        pipeline.join(build.select({name: column}, values, group_by=[column]), build.equals(own, column))
        return build.is_not_null(column)

    def _is_in_the_table(self, pipeline: Pipeline, names: Sequence[str]) -> exp.Expr:
        """Whether a stored row has the same values in these columns."""
        table = self._table.schema
        covered = Schema.of(table[name] for name in names if name in table)
        own, stored = (fingerprint(schema, covered) for schema in (pipeline.data, table))
        return self._has_stored(pipeline, own, stored)

    def _skip_loaded_rows(self, pipeline: Pipeline) -> None:
        """Skip rows that a later load has stored. Every load rereads a row that has no watermark, window or slice."""
        is_stored = self._is_in_the_table(pipeline, run_independent_columns(self._ingestion, pipeline.data).names)
        set_outcome(
            pipeline, _PATH[0], build.all_of([self._now_converts(_HAD_NO_IDENTITY), is_stored]), Outcome.ALREADY_LOADED
        )

    def _is_still_to_load(self, data: Schema) -> exp.Expr:
        """Whether a row is at or past the watermark, or in a window that isn't loaded."""
        ingestion, state = self._ingestion, self._record.starting_state()
        if ingestion.source.tracks_files or state.position_json:
            return build.literal(False)
        if not (names := ingestion.watermark_columns) and (windowing := ingestion.execution.windowing):
            column, loaded = (
                data[ingestion.window_columns[0]],
                Coverage.parse(state.windows_json, windowing.zone).loaded,
            )
            return build.negate(build.any_of(range_of(span, column, windowing).holds() for span in loaded))
        parts = {name.lower(): part for name, part in json.loads(state.watermark_value or "{}").items()}
        if parts.keys() != set(map(str.lower, names)):
            return build.literal(True)
        order = WatermarkOrder(names, {name: parse_type(part.get("type") or "string") for name, part in parts.items()})
        watermark = [str(parts[name.lower()]["value"]) for name in names]
        return build.any_of([order.is_at(data, watermark), order.is_past(data, watermark)])

    def _deduplicate(self, pipeline: Pipeline) -> None:
        """Deduplicate the rows that their own load couldn't rank, against the rows that it stored."""
        ingestion, rows, engine = self._ingestion, pipeline.rows, self._engine
        rule = ingestion.transform.deduplicate
        assert rule
        table, flag = engine.scan(self._table), ingestion.mode.traits.current_flag
        ranking = Schema.of(
            c for c in table.schema if c.name.lower() in map(str.lower, staging.ranking_columns(ingestion))
        )
        takes_part, is_stored = self._now_converts(_HAD_NO_RANK), build.column(_IS_STORED)
        both = build.union_all(
            build.select(build.columns(rows.schema.names) | {_IS_STORED: build.case((takes_part, False))}, rows.name),
            build.select(
                _conformed_values(rows.schema, ranking) | {_IS_STORED: build.literal(True)},
                table.name,
                where=build.column(flag) if flag else None,
            ),
        )
        group = [build.is_null(is_stored), *(build.comparable(build.column(k), rows.schema[k].type) for k in rule.keys)]
        order = [*(each.term() for each in rule.order_by), build.ordered(is_stored, descending=True)]
        order += [build.ordered(build.column(name), descending=True) for name in (ORDER, FINGERPRINT)]
        ranks = {
            _RANK: build.over(build.call("row_number"), group, order),
            _STORED_DUPLICATES: build.over(build.count_where(is_stored), group),
        }
        ranked = build.select(build.columns([*rows.schema.names, _IS_STORED]) | ranks, both)
        own = build.select(
            build.columns([*rows.schema.names, *ranks]), ranked, where=build.negate(build.is_true(is_stored))
        )
        pipeline.rows = engine.materialize(own)
        loses = build.all_of([takes_part, build.operator(exp.GT, build.column(_RANK), 1)])
        has_stored_duplicate = build.operator(exp.GT, build.column(_STORED_DUPLICATES), 0)
        why = "it missed its load's deduplication, and the table has a row with the same deduplicate keys"
        if ingestion.mode.traits.only_adds_rows:  # the stored row may be of another load
            self._keep_quarantined(pipeline, _HAD_NO_RANK, has_stored_duplicate, why)
        set_outcome(pipeline, _PATH[0], loses, Outcome.DEDUPLICATED)
        if not ingestion.keys:
            self._keep_quarantined(pipeline, _HAD_NO_RANK, has_stored_duplicate, why)

    def all_or_none(self, staged: Staged) -> Staged:
        """`explode` may turn one quarantined row into several. If any of them is rejected, all stay quarantined."""
        rejected = build.over(build.count_where(staged.is_rejected), build.columns([RUN, FINGERPRINT]).values())
        stays = build.all_of([build.column(_WAS_BAD), build.operator(exp.GT, rejected, 0)])
        is_held = build.all_of([stays, build.negate(staged.is_rejected)])
        verdict = verdict_column(next(at for at, rule in enumerate(staged.rules) if rule.path == bad_values.RULE.path))
        values = build.columns(staged.rows.schema.names) | {
            OUTCOME: build.case((stays, Outcome.CHECKED.value), otherwise=build.column(OUTCOME)),
            verdict: build.case((is_held, False), otherwise=build.column(verdict)),
        }
        return replace(staged, rows=self._engine.materialize(build.select(values, staged.rows.name)))
