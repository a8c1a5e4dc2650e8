"""The rows that a run sets aside, in the form of the quarantine table."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import exp

from contractforge.contracts.column_changes import first_names
from contractforge.contracts.ingestion import Ingestion
from contractforge.ingestion import bad_values
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.fingerprints import fingerprint, with_deletion_suffix
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.volatility import stable_columns
from contractforge.sql import build
from contractforge.sql.types import Column, Schema, struct

COLUMNS = ("rule_name", "error_reason", "record_payload", "row_fingerprint")


def rejected_rows(staged: Staged, ingestion: Ingestion, table: Schema, where: exp.Expr) -> exp.Select:
    """The payload's keys are spelled as the table's columns, so that a replay finds them."""
    rules = staged.rejecting_rules
    pairs = [part for name in staged.data.names for part in (build.literal(table[name].name), build.column(name))]
    payload = build.as_json(build.call("named_struct", *pairs))
    value = fingerprint(staged.data, stable_columns(ingestion, staged.data), first_names(ingestion))
    if ingestion.delete_when or ingestion.applies_log:  # the columns that made it a deletion may not be kept
        flagged = build.as_json(build.call("named_struct", *pairs, DELETES, True))
        payload, value = build.case((staged.is_deletion, flagged), otherwise=payload), with_deletion_suffix(value)
    reason = build.call("concat_ws", "; ", *(build.case((staged.breaks(rule), rule.reason)) for rule in rules))
    if bad_values.REASON in staged.rows.schema:
        is_bad = bad_values.is_bad(staged.rows.schema)
        own = build.call("concat_ws", ": ", build.column(bad_values.PLACE), build.column(bad_values.REASON))
        reason = build.case((is_bad, own), otherwise=reason)
        payload = build.case((is_bad, bad_values.payload(payload)), otherwise=payload)
        value = build.call("coalesce", build.column(bad_values.FINGERPRINT), value)
    values = (
        build.call("concat_ws", ",", *(build.case((staged.breaks(rule), rule.name)) for rule in rules)),
        reason,
        payload,
        value,
    )
    return build.select(
        dict(zip(COLUMNS, values, strict=True)), staged.rows.name, where=build.all_of([staged.is_rejected, where])
    )


def payload_fields(columns: Iterable[Column]) -> dict[str, exp.Expr]:
    """These columns of a quarantined row, parsed from its JSON payload."""
    record = struct(columns)
    payload = build.call("from_json", build.column("record_payload"), str(record))
    return {name: build.field(payload, name) for name in record.names}


def counted_fingerprints(rejected: exp.Select, run_id: str) -> exp.Select:
    key = build.column("row_fingerprint")
    values = {"origin_run_id": build.literal(run_id), "row_fingerprint": key, "row_count": build.count_rows()}
    return build.select(values, rejected, group_by=[key])


def not_yet_quarantined(rejected: exp.Select, earlier: exp.Select) -> exp.Select:
    """The rejected rows that the `earlier` quarantine rows don't include. Equal rows are matched one for one."""
    key = build.column("row_fingerprint")
    held = build.select({"held": key, "n": build.count_rows()}, earlier, group_by=[key])
    copy = build.over(build.call("row_number"), [key], [build.ordered(build.column("record_payload"))])
    numbered = build.select(build.columns(COLUMNS) | {"copy": copy}, rejected)
    is_new = build.operator(exp.GT, build.column("copy"), build.call("coalesce", build.column("n"), 0))
    new = build.select(build.columns(COLUMNS), numbered, alias="r", where=is_new)
    return build.join(new, held, "h", build.equals(key, build.column("held")), side="LEFT")
