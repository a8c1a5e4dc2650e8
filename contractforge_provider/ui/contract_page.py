"""One contract: what it says, what it is linked to, and what has happened to its table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from contractforge.contracts.bundle import digest_of
from contractforge.ledger.rows import now
from contractforge.state.attempts import Label, Outcome
from contractforge_provider.reports import REPORT, AccessItem, Report, key_of
from contractforge_provider.ui.access_view import TableAccess, access_of
from contractforge_provider.ui.attempts import attempt_of
from contractforge_provider.ui.charts import Chart, Load, charts_of
from contractforge_provider.ui.database import Contract, Database, Found, Slot
from contractforge_provider.ui.erasure_view import Erasure, erasures_of
from contractforge_provider.ui.overview import ContractStatus, overview, terms_of
from contractforge_provider.ui.windows_panel import WindowsPanel, windows_panel

RECENT_RUNS, _MAX_ACCESS_RUNS = 30, 100


class ColumnLine(NamedTuple):
    name: str
    type: str
    description: str
    pii: dict[str, Any] | None
    mask: AccessItem | None
    is_key: bool


class RuleLine(NamedTuple):
    """The rows that one rule quarantined."""

    name: str
    in_last_load: int
    in_load_before: int | None
    in_recent_loads: int
    sample: list[dict[str, Any]]


@dataclass(frozen=True)
class ContractPage:
    status: ContractStatus
    access: TableAccess
    columns: list[ColumnLine]
    upstream: dict[str, Contract | None]
    downstream: list[Contract]
    loads: list[Load]
    """Oldest first."""
    charts: list[Chart]
    rules: list[RuleLine]
    checked: Report | None
    """The report of the attempt that the quality label comes from."""
    access_history: list[dict[str, Any]]
    access_dag_id: str | None
    windows: WindowsPanel | None
    erasures: list[Erasure]
    held_log: Label | None

    @property
    def version(self) -> str | None:
        """While windows are being loaded, a token that changes whenever the page should refresh. Otherwise None."""
        load, backfill = self.status.state.load, self.windows.backfill if self.windows else None
        if self.windows and (load.tone == "busy" or (backfill and (backfill.is_running or backfill.will_go_on))):
            return digest_of([load.text, backfill and (backfill.progress.at, backfill.task.state)])
        return None


def _columns(access: TableAccess, loaded: Sequence[dict[str, Any]]) -> list[ColumnLine]:
    """The table's columns as of its last load, and any others that the contract names."""
    card = access.status.contract.card
    described = card.contract.get("annotations", {}).get("columns", {})
    notes = {name.lower(): column.get("description", "") for name, column in described.items()}
    pii = {name.lower(): each for name, each in card.pii.items()}
    keys = {name.lower() for name in card.contract.get("merge_keys") or card.contract.get("hash_keys") or ()}
    found: dict[str, tuple[str, str]] = {}
    for name, sql_type in (
        *((column["name"], column["type"]) for column in loaded),
        *((name, column["type"]) for name, column in card.contract.get("columns", {}).items()),
        *((name, "") for name in described),
    ):
        found.setdefault(name.lower(), (name, sql_type))
    return [
        ColumnLine(*named, notes.get(key, ""), pii.get(key), access.mask_on(key), key in keys)
        for key, named in found.items()
    ]


def _recent_loads(database: Database, contract: Contract) -> list[Load]:
    """The recent loads, and the failed validations that kept a load from starting."""
    loads: list[Load] = []
    for step in ("validate", "ingest"):
        for task, _, headline in database.recent_tries(contract.dag_id, contract.card.tasks[step], RECENT_RUNS):
            attempt = attempt_of(step, task, headline)
            is_own = headline is None or contract.card.is_about(headline.table)
            if is_own and (step == "ingest" or attempt.outcome is Outcome.FAILED):
                loads.append((attempt, headline if attempt.summary else None))
    return sorted(loads, key=lambda load: load[0].at)[-RECENT_RUNS:]


def _rules(loads: Sequence[Load], reports: Sequence[Found[Report]]) -> list[RuleLine]:
    """A line for each rule that has quarantined rows. Samples come only from the last successful load."""
    done = [(attempt, headline) for attempt, headline in loads if headline and attempt.loaded_at]
    counts = [headline.rejected_by_rule or {} for _, headline in done]
    run_id = done[-1][0].place.run_id if done else None
    sample = next((each.value.records.get("sample", []) for each in reports if each.run_id == run_id), [])
    lines = [
        RuleLine(
            name,
            counts[-1].get(name, 0),
            counts[-2].get(name, 0) if len(counts) > 1 else None,
            sum(each.get(name, 0) for each in counts),
            [row for row in sample if f",{name}," in f",{row.get('rules')},"],
        )
        for name in sorted({name for each in counts for name in each})
    ]
    return sorted(lines, key=lambda line: (-line.in_last_load, -line.in_recent_loads))


def _checked(status: ContractStatus, reports: Sequence[Found[Report]]) -> Report | None:
    attempt = status.state.quality.attempt
    run_id = attempt.place.run_id if attempt and attempt.quality else None
    return next((each.value for each in reports if each.run_id == run_id), None)


def _access_history(database: Database, contract: Contract) -> list[dict[str, Any]]:
    """Access changes that the last check read from the control tables, and the access DAG's changes since then."""
    card, key = contract.card, key_of(REPORT, contract.card.stem)
    checks = database.history(Report, Slot(contract.dag_id, card.tasks["validate_access"], key), 5)
    changes = next((check.value.records["history"] for check in checks if "history" in check.value.records), [])
    for task in ("apply", "approve") if card.access_dag_id else ():
        for each in database.history(Report, Slot(card.access_dag_id or "", task, key), _MAX_ACCESS_RUNS):
            result, run = each.value.result, {"at": each.value.at.isoformat(), "dag_run_id": each.run_id}
            made = [row | run for row in each.value.records.get("access", ()) if row["applied_sql"]]
            rejection = [result | run] if result.get("rejected_by") else []
            changes = [row for row in changes if not made or row.get("run_id") != result["run_id"]] + made + rejection
    changes = [row for row in changes if card.is_about(row.get("target_table"))]
    return sorted(changes, key=lambda row: row["at"], reverse=True)


def _with_upstream(contract: Contract, all_contracts: Sequence[Contract]) -> list[Contract]:
    by_stem = {each.card.stem: each for each in all_contracts if each.dag_id == contract.dag_id}
    stems = [contract.card.stem]
    for stem in stems:
        stems += [above for above in by_stem[stem].card.waits_for if above in by_stem and above not in stems]
    return [contract, *(by_stem[stem] for stem in stems[1:])]


def status_of(database: Database, contract: Contract, all_contracts: Sequence[Contract]) -> ContractStatus:
    statuses = overview(database, _with_upstream(contract, all_contracts))
    return next(each for each in statuses if each.contract.key == contract.key)


def contract_page(
    database: Database, contract: Contract, all_contracts: Sequence[Contract], period: str = ""
) -> ContractPage:
    card, status = contract.card, status_of(database, contract, all_contracts)
    reports = database.reports(Slot(contract.dag_id, card.tasks["ingest"], key_of(REPORT, card.stem)), RECENT_RUNS)
    reports = [each for each in reports if card.is_about(each.value.result.get("target_table"))]
    loaded = next((columns for each in reports if (columns := each.value.records.get("columns"))), [])
    [access], loads = access_of(database, [status]), _recent_loads(database, contract)
    # Where several DAGs load a table, this contract's DAG sorts last, and so wins.
    writers = {each.card.table: each for each in sorted(all_contracts, key=lambda each: each.dag_id == contract.dag_id)}
    return ContractPage(
        status=status,
        access=access,
        columns=_columns(access, loaded),
        upstream={t: writers.get(t) or writers.get(t.rpartition(".")[2]) for t in card.inputs if t != card.table},
        downstream=[
            each
            for each in all_contracts
            if each.card.table != card.table and any(card.table in (t, t.rpartition(".")[2]) for t in each.card.inputs)
        ],
        loads=loads,
        charts=charts_of(loads, terms_of(card).sla, now()) if loads else [],
        rules=_rules(loads, reports),
        checked=_checked(status, reports),
        access_history=_access_history(database, contract),
        access_dag_id=card.access_dag_id if card.access_dag_id and database.may_read(card.access_dag_id) else None,
        windows=windows_panel(database, contract, period, now()),
        erasures=erasures_of(database, contract),
        held_log=status.held_log(attempt for attempt, _ in loads),
    )
