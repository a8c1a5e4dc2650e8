"""A query over the warehouse, as its owner or as some principal."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

from sqlglot import exp

from contractforge.contracts.functions import load_functions
from contractforge.contracts.names import TableName
from contractforge.contracts.project import Project
from contractforge.engines.base import Relation
from contractforge.errors import SqlError, UsageError
from contractforge.governance.rehearsal import Rehearsal, Viewer
from contractforge.impact.versions import reading_version
from contractforge.ledger.views import view_for
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import bind_tables, table_references
from contractforge.storage.base import Table
from contractforge.workspace import Workspace

if TYPE_CHECKING:
    import pyarrow as pa


def _named(written: str) -> TableName:
    try:
        return TableName.parse(written)
    except ValueError as error:
        raise UsageError(str(error)) from None


class Tables:
    """The tables that one statement names."""

    def __init__(self, written: Iterable[str], project: Project, workspace: Workspace) -> None:
        self._project, self._workspace = project, workspace
        self._real = project.effective_environment.real_tables(map(_named, written))
        self.scan = cache(self._scan)

    @classmethod
    def of_one(cls, written: str, project: Project, workspace: Workspace) -> Table:
        tables = cls([written], project, workspace)
        return tables.open(tables.real_name(written))

    def real_name(self, written: str) -> TableName:
        return self._real[_named(written)]

    def open(self, name: TableName) -> Table:
        if table := self._workspace.store.open(name):
            return table
        raise self._missing(name)

    def _scan(self, name: TableName) -> Relation:
        if table := self._workspace.store.open(name):
            return self._workspace.engine.scan(table)
        if view := view_for(name, self.scan):
            return self._workspace.engine.define(view)
        raise self._missing(name)

    def scan_version(self, name: TableName, version: int) -> Relation:
        table = self.open(name)
        if table.version is not None and version > table.version:
            raise UsageError(f"{name} has no version {version}; its latest is {table.version}")
        with reading_version(table, version):
            return self._workspace.engine.scan(table.as_of(version))

    def _missing(self, name: TableName) -> UsageError:
        return UsageError(f"there is no table {name} in {self._workspace.describe()}{self._hint(name)}")

    def _hint(self, missing: TableName) -> str:
        """How the choice of environment may explain a missing table."""
        if (environment := self._project.environment) is None:
            choices = ", ".join(self._project.settings.environments)
            return f"; no environment is chosen, and --env takes one of {choices}" if choices else ""
        home = environment.evidence_home
        if missing.table.startswith("ctrl_ingestion_") and missing.parts[:2] != home:
            return f"; this environment keeps the control tables in {'.'.join(home)}"
        written = next((name for name, table in self._real.items() if table == missing != name), None)
        return f"; this environment renames the catalog {written.catalog} to {missing.catalog}" if written else ""


def _version_number(clause: exp.Version) -> int:
    number = clause.expression.name if isinstance(clause.expression, exp.Literal) else ""
    if clause.name.upper() != "VERSION" or not (number.isascii() and number.isdigit() and len(number) < 19):
        raise SqlError("an earlier version goes by its number, as in VERSION AS OF 12. DESCRIBE HISTORY lists them")
    return int(number)


def select(sql: str, project: Project, workspace: Workspace, principal: str | None) -> pa.RecordBatchReader:
    query: exp.Expr = parse_query(sql)
    tables = Tables((".".join(parts) for _, parts in table_references(query)), project, workspace)
    rehearsal = None
    if principal is not None:
        if workspace.capabilities.enforces_access:
            raise UsageError("Unity Catalog enforces access itself, so there is no --as; sign in as that principal")
        functions = load_functions(project.root, project.effective_environment)
        viewer = Viewer.named(principal, project.settings.principals)
        rehearsal, query = Rehearsal(workspace.engine, tables.scan, functions, viewer), viewer.answering(query)

    def latest(parts: tuple[str, ...]) -> str:
        rows = tables.scan(name := tables.real_name(".".join(parts)))
        return (rehearsal.view(name, workspace.catalog.access(name).items) if rehearsal else rows).name

    def earlier(parts: tuple[str, ...], clause: exp.Version) -> str:
        if rehearsal:
            raise UsageError("--as rehearses today's access on today's rows, so it takes no VERSION AS OF")
        return tables.scan_version(tables.real_name(".".join(parts)), _version_number(clause)).name

    query = bind_tables(query, latest, earlier)
    assert isinstance(query, exp.Query)
    rows = workspace.engine.stream(query)
    names = rows.schema.names
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"two of the query's columns are named '{repeated}'; give one an alias")
    return rows
