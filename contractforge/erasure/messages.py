"""Taking rows' values out of earlier evidence: the examples in rules' messages, and the identifiers of slices.

Whose row an example was can't be told afterwards, so all of a table's examples go. The counts stay.
"""

from __future__ import annotations

import json
from collections.abc import Set
from functools import partial
from typing import Any

from sqlglot import exp

from contractforge.engines.base import Engine, Replace
from contractforge.erasure.targets import Target
from contractforge.ledger.predicates import matching
from contractforge.ledger.rows import ErrorRow, IntentRow, QualityRow, Row, RunRow, StepRow
from contractforge.quality.examples import OPENING, WITHHELD, without_examples
from contractforge.sql import build
from contractforge.storage.base import Table
from contractforge.subjects.matching import is_in

COLUMNS: dict[type[Row], tuple[str, ...]] = {
    QualityRow: ("message",),
    ErrorRow: ("error_message",),
    IntentRow: ("intent_json",),
    RunRow: ("error_message", "input_warnings_json", "slices_json"),
    StepRow: ("summary", "error_message", "result_json"),
}


def cleaned(value: Any, identifying: Set[str], name: str = "") -> Any:
    """A value from a control table or a result, without example rows and slice identifiers.

    `name` is the value's column or key, and `identifying` holds the subject columns in lower case.
    """
    if isinstance(value, dict):
        hidden = identifying if name == "slice" else ()
        return {
            key: WITHHELD if key.lower() in hidden else cleaned(item, identifying, key) for key, item in value.items()
        }
    if isinstance(value, list):
        return [cleaned(item, identifying) for item in value]
    if isinstance(value, str) and name.endswith("_json"):
        new = cleaned(old := json.loads(value), identifying)
        return value if new == old else json.dumps(new, ensure_ascii=False)
    return without_examples(value) if isinstance(value, str) else value


def clean_messages(engine: Engine, target: Target) -> None:
    tables, identifying = target.ledger.tables, target.identifying_names
    for kind, columns in COLUMNS.items():
        for column in columns:
            tables.refresh(kind)
            if (table := tables.open(kind)) and (changes := _changes(table, target, column, identifying)):
                tables.write(kind, partial(_rewrite, engine, target, column, changes))
                tables.refresh(kind)


def _changes(table: Table, target: Target, column: str, identifying: Set[str]) -> dict[str, str]:
    if column not in table.schema or "bundle" not in table.schema:  # an earlier release's table, or another tool's
        return {}
    text = build.column(column)
    marked = build.any_of(
        build.operator(exp.GT, build.call("instr", text, sign), 0) for sign in (OPENING, "rows_before")
    )
    where = matching(marked, build.is_not_null(build.column("bundle")), target_table=str(target.name))
    texts = {row[column] for row in table.read_rows(where)}
    return {old: new for old in texts if (new := cleaned(old, identifying, column)) != old}


def _rewrite(engine: Engine, target: Target, column: str, changes: dict[str, str], table: Table) -> None:
    """Replace the old texts with the new, in one commit that rewrites all rows of each affected run."""
    rows, own = engine.scan(table), matching(target_table=str(target.name))
    pairs = engine.readers.texts({"__cf_old": list(changes), "__cf_new": list(changes.values())})
    has_one = is_in(build.column(column), build.select(build.columns(["__cf_old"]), pairs.name))
    runs = build.select(build.columns(["run_id"]), rows.name, where=build.all_of([own, has_one]))
    values: dict[str, exp.Expr] = build.columns(table.schema.names)
    theirs = build.select(values, rows.name, where=build.all_of([own, is_in(build.column("run_id"), runs)]))
    values[column] = build.call("coalesce", build.column("__cf_new"), build.column(column))
    same = build.equals(build.column(column), build.column("__cf_old"))
    new = engine.materialize(build.join(build.select(values, theirs), pairs.name, "p", same, side="LEFT"))
    engine.commit(table, Replace(new, ("target_table", "run_id")), None)
