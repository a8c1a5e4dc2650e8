"""In a history, deletions of a key that is only in the quarantine.

Such a deletion would leave no trace in the history, and a replay would then load the key as current. So it waits in the
quarantine too, and the replay applies both rows.
"""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.quality import OnQualityFail, Severity
from contractforge.engines.base import Engine
from contractforge.engines.key_range import in_key_range
from contractforge.ingestion.bad_values import AlwaysQuarantining
from contractforge.ingestion.columns import INTERNAL_PREFIX
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.quarantine import payload_fields
from contractforge.ingestion.renaming.former_names import FormerNames
from contractforge.ingestion.run_record import RunRecord
from contractforge.ingestion.staging import Staged, verdict_column
from contractforge.sql import build
from contractforge.sql.types import Schema
from contractforge.storage.base import Table

_KEY, _IS_LOADED = f"{INTERNAL_PREFIX}key", f"{INTERNAL_PREFIX}is_loaded"


# The key's rows may be from before the contract said `on_quality_fail: fail`.
_RULE = AlwaysQuarantining(
    "deletes_a_quarantined_key",
    ["scd2_apply_as_deletes"],
    build.literal(True),
    Severity.QUARANTINE,
    "it deletes a key whose only rows are quarantined, and waits with them",
)


def hold_back(engine: Engine, record: RunRecord, ingestion: Ingestion, staged: Staged, table: Table | None) -> Staged:
    """The staged rows, with an added rule that quarantines such deletions, if there are any."""
    if not (ingestion.mode.traits.keeps_history and DELETES in staged.rows.schema):
        return staged
    if ingestion.applies_log:  # there a deletion makes the key's quarantined rows obsolete
        return staged
    if not staged.count(engine, staged.is_deletion):
        return staged
    if (
        not staged.rejecting_rules
        and staged.on_fail is OnQualityFail.FAIL
        and not (table and record.history.has_rejected_rows())
    ):
        return staged
    stored = table.schema if table else Schema(())
    key = Schema.of(stored.find(name) or staged.data[name] for name in ingestion.keys)

    def keys(origin: str | exp.Query, is_loaded: bool, where: exp.Expr | None = None) -> exp.Select:
        values = {f"{_KEY}{index}": build.try_cast(build.column(c.name), c.type) for index, c in enumerate(key)}
        return build.select(values | {_IS_LOADED: build.literal(int(is_loaded))}, origin, where=where)

    holds_values = build.negate(staged.is_deletion)
    parts = [
        keys(staged.rows.name, False, build.all_of([holds_values, staged.is_rejected])),
        keys(staged.rows.name, True, build.all_of([holds_values, staged.is_accepted])),
    ]
    if table and all(column.name in stored for column in key) and not record.run.full_refresh:
        parts.append(keys(in_key_range(engine, engine.scan(table), staged.rows, key.names).name, True))
        if not record.run.is_replay:
            rejected = record.history.quarantined(engine, with_undone=True)
            rejected = FormerNames(engine, record.history, table).quarantined(rejected, key)
            parts.append(keys(build.select(payload_fields(key), rejected), False))

    names = build.columns(parts[0].named_selects[:-1])
    loaded = {_IS_LOADED: build.call("max", build.column(_IS_LOADED))}
    by_key = build.select(names | loaded, build.union_all(*parts), group_by=names.values())
    same = build.all_of(build.equals(build.column(c.name), own) for c, own in zip(key, names.values(), strict=True))
    waits = build.all_of(
        [staged.is_deletion, staged.is_accepted, build.is_true(build.equals(build.column(_IS_LOADED), 0))]
    )
    values = build.columns(staged.rows.schema.names) | {verdict_column(len(staged.rules)): build.negate(waits)}
    rows = engine.materialize(build.join(build.select(values, staged.rows.name), by_key, "k", same, side="LEFT"))
    held = replace(staged, rows=rows, rules=[*staged.rules, _RULE])
    return held if held.count(engine, held.breaks(_RULE)) else staged
