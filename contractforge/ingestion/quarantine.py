"""The rows that a run sets aside, in the form of the quarantine table."""

from __future__ import annotations

from sqlglot import exp

from contractforge.contracts.ingestion import Ingestion
from contractforge.engines.base import Engine, Relation
from contractforge.evidence.rows import QuarantineRow
from contractforge.evidence.tables import Evidence
from contractforge.ingestion.columns import volatile_columns
from contractforge.ingestion.staging import Staged
from contractforge.sql import build
from contractforge.sql.types import Column, Schema

_COLUMNS = ("rule_name", "error_reason", "record_payload", "row_fingerprint")


def _record(columns: list[Column]) -> exp.Expr:
    pairs = [part for column in columns for part in (build.literal(column.name), build.column(column.name))]
    return build.as_json(build.call("named_struct", *pairs))


def fingerprint(ingestion: Ingestion, data: Schema) -> exp.Expr:
    """Equal for the same row read again, even if the source has since gained an empty column or reordered them."""
    volatile = volatile_columns(ingestion)
    parts = [
        build.call("concat", f"{column.name.lower()}=", build.as_text(build.column(column.name), column.type))
        for column in sorted(data, key=lambda column: column.name.lower())
        if column.name.lower() not in volatile
    ]
    return build.call("sha2", build.call("concat_ws", "\x1f", *parts), 256)


def rejected_rows(staged: Staged, ingestion: Ingestion) -> exp.Select:
    rules = staged.rejecting_rules
    values = (
        build.call("concat_ws", ",", *(build.case((staged.breaks(rule), rule.name)) for rule in rules)),
        build.call("concat_ws", "; ", *(build.case((staged.breaks(rule), rule.reason)) for rule in rules)),
        _record(list(staged.data)),
        fingerprint(ingestion, staged.data),
    )
    return build.select(dict(zip(_COLUMNS, values, strict=True)), staged.rows.name, where=staged.is_rejected)


def not_yet_quarantined(engine: Engine, evidence: Evidence, rejected: exp.Select, earlier: exp.Expr) -> Relation:
    """The rejected rows less those among the quarantine's `earlier` rows. Equal rows are matched one for one."""
    table = evidence.store.open(evidence.name(QuarantineRow.table))
    if table is None or "row_fingerprint" not in table.info.schema:
        return engine.define(rejected)
    key = build.column("row_fingerprint")
    held = build.select({"held": key, "n": build.count_rows()}, engine.scan(table).name, where=earlier, group_by=[key])
    copy = build.over(build.call("row_number"), [key], [build.ordered(build.column("record_payload"))])
    numbered = build.select(build.columns(_COLUMNS) | {"copy": copy}, rejected)
    is_new = build.operator(exp.GT, build.column("copy"), build.call("coalesce", build.column("n"), 0))
    new = build.select(build.columns(_COLUMNS), numbered, alias="r", where=is_new)
    return engine.materialize(build.join(new, held, "h", build.equals(key, build.column("held")), side="LEFT"))
