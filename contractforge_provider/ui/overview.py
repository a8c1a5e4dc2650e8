"""Each contract's state, from its attempts in all the DAGs that work on it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby

from contractforge.ledger.rows import now
from contractforge.state.attempts import Attempt, Label, Outcome
from contractforge.state.held_log import held_log
from contractforge.state.table import TableState, Terms, table_state
from contractforge_provider.reports import FRESHNESS_TASK, LOADED, Card, Headline, Loads, key_of
from contractforge_provider.ui.attempts import attempt_of
from contractforge_provider.ui.database import Contract, Database, Slot
from contractforge_provider.ui.run_evidence import Work, failed_upstream, works_without_a_card
from contractforge_provider.ui.windows_panel import window_gaps

_CRITICALITY = ["critical", "high", "medium", "low", None]


@dataclass
class ContractStatus:
    contract: Contract
    state: TableState
    blockers: Sequence[ContractStatus] = ()
    """If the load is held up, the upstream contracts whose failure is the cause."""
    attempts: Sequence[Attempt] = ()
    window_gaps: Label | None = None
    """None unless some of its windows are known to have failed or to be missing."""

    def held_log(self, earlier: Iterable[Attempt] = ()) -> Label | None:
        """The label of the log that its replication slot holds. None if the source has no slot."""
        card, attempts = self.contract.card, [*earlier, *self.attempts]
        if not card.has_slot:
            return None
        return held_log(terms_of(card), self.state, attempts, now(), is_paused=self.contract.is_paused)

    @property
    def flags(self) -> set[str]:
        """The list's filters that this contract matches."""
        applies = {
            "failed": self.state.load.tone == "bad",
            "stale": self.state.freshness.tone == "bad",
            "gaps": self.window_gaps is not None,
            "quality": self.state.quality.tone in ("bad", "warn"),
            "access": self.state.access.tone in ("bad", "warn", "busy"),
        }
        return {flag for flag in applies if applies[flag]}

    @property
    def urgency(self) -> tuple[bool, int, int, str]:
        card = self.contract.card
        tones = {label.tone for label in (*self.state.labels, self.held_log(), self.window_gaps) if label}
        worst = 0 if "bad" in tones else 1 if "warn" in tones or "access" in self.flags else 2
        return self.state.load.tone != "bad", worst, _CRITICALITY.index(card.contacts.criticality), card.table

    def matches(self, query: str, *more: str) -> bool:
        card = self.contract.card
        if not query.strip():
            return True
        pii = [f"pii {name} {each.get('type', '')}" for name, each in card.pii.items()]
        people = [*card.owners.values(), *(value for _, value in card.contacts if value)]
        words = [card.table, card.stem, self.contract.dag_id, card.description, *people, *pii, *more]
        text = " ".join([*words, *(label.text for label in (*self.state.labels, self.window_gaps) if label)]).casefold()
        return all(word in text for word in query.casefold().split())


def terms_of(card: Card) -> Terms:
    minutes = card.contract.get("operations", {}).get("freshness_sla_minutes")
    unreadable = {section for section in ("operations", "access") if not card.knows(section)}
    problem = next(iter(card.problems), None)
    return Terms(timedelta(minutes=minutes) if minutes else None, card.access_digest, problem, frozenset(unreadable))


def _is_about(card: Card, headline: Headline | None) -> bool:
    return headline is None or card.is_about(headline.table)


def _access_steps(database: Database, contracts: Sequence[Contract]) -> dict[tuple[str | None, str], list[Work]]:
    """The access DAGs' recent work, by DAG id and stem."""
    found: dict[tuple[str | None, str], list[Work]] = defaultdict(list)
    runs = database.current_access_runs({each.card.access_dag_id or "" for each in contracts} - {""})
    stems = {each.card.stem for each in contracts}
    for (dag_id, _), tries in groupby(database.tries_in(runs), lambda each: each.task[:2]):
        for work in works_without_a_card(t if t.stem in stems else t._replace(stem=None) for t in tries):
            found[dag_id, work.stem].append(work)
    return found


def _loads_on_record(
    database: Database, contracts: Sequence[Contract], unknown: Sequence[Contract]
) -> dict[tuple[str | None, str], list[Loads]]:
    """Load times by DAG id and stem: earlier loads of the `unknown` contracts, and all that the freshness DAG found."""
    keys, dag_ids = [key_of(LOADED, each.card.stem) for each in unknown], {each.dag_id for each in unknown}
    records = database.newest(Loads, keys, dag_ids)
    for dag_id in {each.card.freshness_dag_id or "" for each in contracts} - {""}:
        records += database.history(Loads, Slot(dag_id, FRESHNESS_TASK, LOADED), 1)
    found: dict[tuple[str | None, str], list[Loads]] = defaultdict(list)
    for each in records:
        for stem in each.value.at:
            found[each.slot.dag_id, stem].append(each.value)
    return found


def overview(database: Database, contracts: Sequence[Contract]) -> list[ContractStatus]:
    """Sorted by the severity of the problem, and then by the contract's criticality."""
    latest = database.latest_tries({(each.dag_id, task) for each in contracts for task in each.card.tasks.values()})
    own = {
        contract.key: [
            attempt_of(step, found.task, found.headline)
            for step, task in contract.card.tasks.items()
            if (found := latest.get((contract.dag_id, task))) and _is_about(contract.card, found.headline)
        ]
        for contract in contracts
    }
    governed = _access_steps(database, contracts)
    unknown = [each for each in contracts if not any(attempt.loaded_at for attempt in own[each.key])]
    recorded = _loads_on_record(database, contracts, unknown)

    moment, statuses = now(), {}
    gaps = window_gaps(database, contracts, moment)
    for contract in contracts:
        card, attempts = contract.card, own[contract.key]
        for work in governed[card.access_dag_id, card.stem]:
            if all(_is_about(card, step.headline) for step in work.steps):
                attempts += [step.attempt for step in work.steps]
        for loads in (*recorded[contract.dag_id, card.stem], *recorded[card.freshness_dag_id, card.stem]):
            if card.is_about(loads.tables.get(card.stem)):
                attempts.append(Attempt("freshness", Outcome.SUCCEEDED, at := loads.at[card.stem], loaded_at=at))
        statuses[contract.key] = ContractStatus(
            contract,
            table_state(terms_of(card), attempts, moment),
            attempts=attempts,
            window_gaps=gaps.get(contract.key),
        )
    _name_the_blockers(list(statuses.values()))
    return sorted(statuses.values(), key=lambda each: each.urgency)


def _name_the_blockers(statuses: Sequence[ContractStatus]) -> None:
    by_stem = {(each.contract.dag_id, each.contract.card.stem): each for each in statuses}
    for status in (each for each in statuses if each.state.load.has(Outcome.HELD_UP)):

        def look_up(stem: str, dag_id: str = status.contract.dag_id) -> tuple[Sequence[str], Label] | None:
            found = by_stem.get((dag_id, stem))
            return (found.contract.card.waits_for, found.state.load) if found else None

        stems = failed_upstream(status.contract.card.stem, look_up)
        status.blockers = [by_stem[status.contract.dag_id, stem] for stem in stems]
