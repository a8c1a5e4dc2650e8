"""Comparing the rows of two tables, or of two versions of a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.loading import Loader
from contractforge.contracts.names import TableName
from contractforge.errors import ReconciliationError, UsageError
from contractforge.governance.personal_data import declared_in, tagged_or_masked_in
from contractforge.impact.findings import Request
from contractforge.impact.last_load import load_of
from contractforge.impact.reconciliation import Reconciler
from contractforge.impact.versions import rows_at
from contractforge.ingestion.pii_statistics import pii_columns
from contractforge.ingestion.table_properties import SHADOW_PROPERTY
from contractforge.ledger.column_lineage import ColumnLineage
from contractforge.ledger.history import History
from contractforge.results import ReconcileResult
from contractforge.step_result import Status
from contractforge.steps.access_records import ever_masked
from contractforge.steps.recording import recorded
from contractforge.storage.base import Table
from contractforge.workspace import Workspace


def _parsed(written: str) -> tuple[TableName, int | None]:
    name, at, version = written.partition("@")
    if at and not (version.isascii() and version.isdigit() and len(version) < 19):
        raise UsageError(f"'{written}': a version is a number, as in main.crm.customers@12")
    try:
        return TableName.parse(name), int(version) if at else None
    except ValueError as error:
        raise UsageError(str(error)) from None


class _Side:
    def __init__(
        self, name: TableName, version: int | None, workspace: Workspace, loader: Loader, home: tuple[str, str]
    ) -> None:
        self.name = name
        if (table := workspace.store.open(self.name)) is None:
            raise UsageError(f"there is no table {self.name} in {workspace.describe()}")
        self.table: Table = table
        latest = table.version
        self.version = latest if version is None else version
        if version is not None and latest is not None and version > latest:
            raise UsageError(f"{self.name} has no version {version}; its latest is {latest}")
        self.rows = workspace.engine.scan(table) if version is None else rows_at(workspace.engine, table, version)
        ledger = workspace.ledger((home[0], self.name.schema) if SHADOW_PROPERTY in table.info.properties else home)
        runs = ledger.loads(target_table=str(self.name), table_incarnation=table.info.incarnation)
        earlier = (r for r in runs if self.version is None or (r.table_version_after or 0) <= self.version)
        run = max(earlier, key=lambda r: r.run_ts_utc, default=None)
        self.loaded = load_of(run, ledger, workspace.project_root) if run else None
        self.contracts: list[Bundle] = [*([self.loaded.bundle] if self.loaded else []), *loader.writers_of(self.name)]
        self._once_personal: set[str] = set()
        if version is not None and self.contracts:  # an old version may have a PII column that is now dropped
            self._once_personal = ever_masked(self.contracts[0], ledger) | pii_columns(
                self.contracts[0], table.properties
            )
        self.lineage = ColumnLineage(History(ledger.tables, str(self.name), table.info.incarnation, None))

    def pii(self, workspace: Workspace) -> Iterator[str]:
        """The PII columns, by the current contract, this version's contract, and the catalog's tags and masks."""
        yield from (name for bundle in self.contracts for name in declared_in(bundle))
        yield from tagged_or_masked_in(workspace.catalog, self.name)
        yield from self._once_personal


def reconcile(
    a: str, b: str, request: Request, loader: Loader, workspace: Workspace, context: RunContext
) -> ReconcileResult:
    """`a` and `b` are three-part names, each with an optional `@version`. A difference raises, with the result."""
    environment, sides = loader.project.effective_environment, [_parsed(a), _parsed(b)]
    home, real = environment.evidence_home, environment.real_tables(name for name, _ in sides)
    target = real[sides[0][0]]
    result = ReconcileResult(
        status=Status.SUCCESS,
        bundle=None,
        target_table=str(target),
        run_id=context.run_id,
        contract_digest=None,
        a=a,
        b=b,
        mapped=dict(request.mapped),
        ignored=list(request.ignored),
    )
    with recorded(result, workspace.ledger(home), workspace, context) as step:
        first, second = (_Side(real[name], version, workspace, loader, home) for name, version in sides)
        result.a, result.b = (f"{side.name}@{side.version}".removesuffix("@None") for side in (first, second))
        result.contract_digest = second.loaded.digest if second.loaded else None
        if first.contracts and not request.keys:
            ingestion = first.contracts[0].ingestion
            request = replace(request, keys=ingestion.keys or ingestion.grain)
        pii = {name.lower() for side in (first, second) for name in side.pii(workspace)}
        pii |= first.lineage.aliases(pii) | second.lineage.aliases(pii)  # an earlier version has the earlier names
        reconciler = Reconciler(workspace.engine, first.rows, second.rows, request, pii)
        reconciler.run()
        result = step.result = replace(result, **asdict(reconciler.findings), details=reconciler.details)
        if differences := result.differences:
            raise ReconciliationError(f"{result.a} and {result.b} differ: {'; '.join(differences)}")
    return result
