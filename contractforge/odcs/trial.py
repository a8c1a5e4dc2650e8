"""Validating imported bundles before they are written, with a stand-in for the source."""

from __future__ import annotations

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import bundle_from_values
from contractforge.contracts.project import Project
from contractforge.contracts.rule_names import name_for_column
from contractforge.errors import ContractError, Problem
from contractforge.odcs.notes import Notes
from contractforge.odcs.remainder import Values
from contractforge.odcs.servers import read_schema
from contractforge.odcs.tables import Table
from contractforge.odcs.yaml_text import plain
from contractforge.settings import Settings
from contractforge.steps.validate import check
from contractforge.workspace import Workspace


def drop_refused_rules(bundles: dict[Table, Values], notes: Notes) -> None:
    """Remove each rule that `validate` would refuse and note it as not enforced. Note any other problem as a fix."""
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "project.yaml").touch()
        project, workspace = Project(root), Workspace(root, Settings("embedded", str(root / "warehouse")))
        loaded: dict[Table, Bundle] = {}

        def attempt(table: Table, *, with_columns: bool) -> tuple[Problem, ...]:
            source = {"type": "parquet", "path": "any", "read": {"schema": read_schema(table) or "any string"}}
            try:
                loaded[table] = bundle_from_values("trial", plain(bundles[table]) | {"source": source}, project)
                if with_columns:
                    check(
                        loaded[table],
                        workspace,
                        RunContext(),
                        lambda name: [b for b in loaded.values() if b.target == name],
                    )
            except ContractError as error:
                return error.problems
            return ()

        for with_columns in (False, True):
            for table, values in bundles.items():
                problems = attempt(table, with_columns=with_columns)
                while any(_drop(values, each, table, notes) for each in problems):
                    problems = attempt(table, with_columns=with_columns)
                notes.to_say += [f"fix {table.target.table}: {each}" for each in problems if with_columns]


def _drop(values: Values, problem: Problem, table: Table, notes: Notes) -> bool:
    """Remove the rule that the problem is about. False if the problem is not about a rule."""
    found, rules = (
        re.match(r"quality_rules\.(\w+)(?:\[(\d+)\]|\.(.*))?", problem.field),
        values.get("quality_rules", {}),
    )
    if not found or found[1] not in rules:
        return False
    key, setting = found[1], rules[found[1]]
    name, inner = key, f"{found[3]}."
    columns = (
        [each for each in setting if re.match(rf"{re.escape(each)}[.\[]", inner)] if isinstance(setting, dict) else []
    )
    if found[2] and isinstance(setting, list):
        entry = setting.pop(int(found[2]))
        name = entry.get("name", key) if isinstance(entry, dict) else f"{entry}_{key}"
    elif columns and key != "freshness":
        del setting[column := max(columns, key=len)]
        name = f"severity of {column}" if key == "severities" else name_for_column(key, column)
    else:
        setting = None
    if not setting:
        del rules[key]
    rules.get("severities", {}).pop(name, None)
    notes.not_enforced.append(f"{table.name}: {name}: {problem.message}")
    return True
