"""Warns when a key's latest source row is an erased person's, so the table keeps somebody else's earlier row."""

from __future__ import annotations

from sqlglot import exp

from contractforge.engines.base import total_rows
from contractforge.ingestion.staging import Outcome, Staged, has_outcome
from contractforge.ingestion.writer import Writer
from contractforge.sql import build
from contractforge.subjects.matching import is_in


def reassigned_keys(writer: Writer, staged: Staged) -> list[str]:
    """Call after the write. The stored row is another person's, so the load only warns and doesn't remove it."""
    ingestion, engine, run = writer.bundle.ingestion, writer.engine, writer.record.run
    keys, traits = ingestion.keys, ingestion.mode.traits
    identifying = {name.lower() for names in ingestion.subject_columns.values() for name in names}
    if not (run.rows_erased and keys) or run.dry_run or traits.deactivates_absent_keys:
        return []
    if identifying <= set(map(str.lower, keys)) or (table := writer.store.open(writer.bundle.target)) is None:
        return []
    order = [*filter(None, [ingestion.sequence_column]), *ingestion.change_order][:1]
    if not all(name in table.schema for name in (*keys, *order)):
        return []
    erased, values = has_outcome(Outcome.ERASED), build.columns(keys)
    outputs = {f"key{at}": value for at, value in enumerate(values.values())}
    outputs |= {"erased": build.count_where(erased), "accepted": build.count_where(staged.is_accepted)}
    if order:
        outputs["latest"] = build.call("max", build.case((erased, build.column(order[0]))))
    may_be_theirs = is_in(values[keys[0]], build.select(build.columns(keys[:1]), staged.rows.name, where=erased))
    where = None if staged.data[keys[0]].type.is_nested else may_be_theirs
    by_key = build.select(outputs, staged.rows.name, where=where, group_by=values.values())

    def read(name: str, stored_as: str) -> exp.Expr:
        return build.try_cast(build.column(name, "r"), table.schema[stored_as].type)

    is_later = [build.operator(exp.GT, read("latest", name), build.column(name, "t")) for name in order]
    conditions = [
        *(build.equals(read(f"key{at}", key), build.column(key, "t")) for at, key in enumerate(keys)),
        build.operator(exp.GT, build.column("erased", "r"), 0),
        *(is_later or [build.equals(build.column("accepted", "r"), 0)]),
    ]
    is_current = build.column(traits.current_flag, "t") if traits.current_flag else None
    stored = build.select({"one": build.literal(1)}, engine.scan(table).name, alias="t", where=is_current)
    count = total_rows(engine, build.join(stored, by_key, "r", build.all_of(conditions)))
    return [
        f"{count:,} of the table's keys have a later row in the source that is an erased person's, so they keep an "
        "earlier row of somebody else; delete those keys if that is wrong"
    ] * bool(count)
