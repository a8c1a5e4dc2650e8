"""The rows that a run sets aside, in the form of the quarantine table."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from contractforge.contracts.column_changes import first_names
from contractforge.contracts.ingestion import Ingestion
from contractforge.ingestion import bad_values
from contractforge.ingestion.deletion_flag import DELETES
from contractforge.ingestion.staging import Staged
from contractforge.ingestion.volatility import stable_columns
from contractforge.sql import build
from contractforge.sql.fitting import conformed, fits, with_new_fields
from contractforge.sql.types import Schema

COLUMNS = ("rule_name", "error_reason", "record_payload", "row_fingerprint")


def fingerprint(data: Schema, covered: Schema, former: Mapping[str, str] | None = None) -> exp.Expr:
    """A row's hash over the `covered` columns, in their types. Their order, nulls and new fields don't count.

    A renamed column counts under its name in `former`, whose keys are in lower case.
    """
    parts, names = [], {c.name: (former or {}).get(c.name.lower(), c.name).lower() for c in covered}
    for column in sorted(covered, key=lambda column: names[column.name]):
        value, found = build.column(column.name), data[column.name].type
        if found != column.type and fits(column.type, found) and not found.is_nested:
            text = build.as_text(build.try_cast(value, column.type), column.type)
        else:
            text = (
                build.as_text(conformed(value, found, column.type), column.type)
                if fits(found, with_new_fields(column.type, found))
                else build.as_text(value, found)
            )
        parts.append(build.call("concat", f"{names[column.name]}=", text))
    return build.call("sha2", build.call("concat_ws", "\x1f", "", *parts), 256)


def marked_as_deletion(value: exp.Expr) -> exp.Expr:
    """A fingerprint that differs between a deletion and a row with the same values."""
    return build.call("concat", value, build.case((build.column(DELETES), "-"), otherwise=""))


def rejected_rows(staged: Staged, ingestion: Ingestion, table: Schema, where: exp.Expr) -> exp.Select:
    """The payload's keys are spelled as the table's columns, so that a replay finds them."""
    rules = staged.rejecting_rules
    pairs = [part for name in staged.data.names for part in (build.literal(table[name].name), build.column(name))]
    payload = build.as_json(build.call("named_struct", *pairs))
    value = fingerprint(staged.data, stable_columns(ingestion, staged.data), first_names(ingestion))
    if ingestion.delete_when or ingestion.applies_log:  # the columns that made it a deletion may not be kept
        flagged = build.as_json(build.call("named_struct", *pairs, DELETES, True))
        payload, value = build.case((staged.is_deletion, flagged), otherwise=payload), marked_as_deletion(value)
    reason = build.call("concat_ws", "; ", *(build.case((staged.breaks(rule), rule.reason)) for rule in rules))
    if bad_values.REASON in staged.rows.schema:
        is_bad = bad_values.is_bad(staged.rows.schema)
        own = build.call("concat_ws", ": ", build.column(bad_values.PLACE), build.column(bad_values.REASON))
        reason = build.case((is_bad, own), otherwise=reason)
        payload = build.case((is_bad, bad_values.payload(payload)), otherwise=payload)
        value = build.call("coalesce", build.column(bad_values.PRINT), value)
    values = (
        build.call("concat_ws", ",", *(build.case((staged.breaks(rule), rule.name)) for rule in rules)),
        reason,
        payload,
        value,
    )
    return build.select(
        dict(zip(COLUMNS, values, strict=True)), staged.rows.name, where=build.all_of([staged.is_rejected, where])
    )


def counted_fingerprints(rejected: exp.Select, run_id: str) -> exp.Select:
    key = build.column("row_fingerprint")
    values = {"origin_run_id": build.literal(run_id), "row_fingerprint": key, "row_count": build.count_rows()}
    return build.select(values, rejected, group_by=[key])


def not_yet_quarantined(rejected: exp.Select, earlier: exp.Select) -> exp.Select:
    """The rejected rows less those that were quarantined `earlier`. Equal rows are matched one for one."""
    key = build.column("row_fingerprint")
    held = build.select({"held": key, "n": build.count_rows()}, earlier, group_by=[key])
    copy = build.over(build.call("row_number"), [key], [build.ordered(build.column("record_payload"))])
    numbered = build.select(build.columns(COLUMNS) | {"copy": copy}, rejected)
    is_new = build.operator(exp.GT, build.column("copy"), build.call("coalesce", build.column("n"), 0))
    new = build.select(build.columns(COLUMNS), numbered, alias="r", where=is_new)
    return build.join(new, held, "h", build.equals(key, build.column("held")), side="LEFT")
