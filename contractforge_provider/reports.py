"""What tasks store in Airflow's database for the pages, which read nothing else.

A card is part of the serialized DAG, so a contract is listed before its first run. A report and its headline are XComs.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel

from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.contracts.operations import OWNER_ROLES

REPORT_FORMAT = 1
REPORT, HEADLINE, LOADED = "contractforge_report", "contractforge_headline", "contractforge_loaded"
ACCESS = "contractforge_access"
ERASURE = "erasure"
"""In place of a bundle's name, in the keys of the erasure DAG's reports."""
FRESHNESS_TASK = "check"
TAG = "contractforge"


def key_of(kind: str, stem: str) -> str:
    """The XCom key holds the bundle's name, since one task of the access DAG reports on many bundles."""
    return f"{kind}:{stem}"


class Stored(BaseModel):
    format: int = REPORT_FORMAT

    def dumped(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @classmethod
    def parsed(cls, text: object) -> Self | None:
        """None if the text is not this model's JSON: anybody who may write XComs can put other values under the key."""
        try:
            return cls.model_validate_json(text) if isinstance(text, str) else None
        except ValueError:
            return None


class Contacts(BaseModel):
    owner: str | None = None
    support_group: str | None = None
    escalation_group: str | None = None
    criticality: str | None = None
    runbook_url: str | None = None

    @classmethod
    def of(cls, bundle: Bundle | None) -> Contacts:
        listed = vars(bundle.operations) if bundle and bundle.operations else {}
        return cls(**{name: listed.get(name) for name in cls.model_fields} | {"owner": bundle and bundle.owner})

    @property
    def runbook_link(self) -> str | None:
        """The runbook's address if it is HTTP. Any other address is shown as text, since it could be a script."""
        return self.runbook_url if (self.runbook_url or "").lower().startswith(("https://", "http://")) else None

    def __str__(self) -> str:
        named = {name.removesuffix("_url").replace("_", " ").capitalize(): value for name, value in self}
        return "\n".join(f"{name}: {value}" for name, value in named.items() if value)


class Card(Stored):
    stem: str
    table: str
    tasks: dict[str, str]
    """Step name to task id."""
    contacts: Contacts = Contacts()
    contract: dict[str, Any] = {}
    """The resolved contract. Of an invalid bundle, only the parts that are intact."""
    problems: list[str] = []
    unreadable: list[str] = []
    """The sections that `contract` lacks because they are invalid."""
    reads: list[str] = []
    topics: str | None = None
    consults: list[str] = []
    """The other tables that its quality rules or its `for_each` read."""
    rules: list[str] = []
    """The names by which a run can accept its quality rules."""
    waits_for: list[str] = []
    """The bundles of the same DAG that must succeed first."""
    is_selectable: bool = False
    """Whether its DAG can be run for this bundle and its dependants alone."""
    access_dag_id: str | None = None
    freshness_dag_id: str | None = None
    erasure_dag_id: str | None = None

    @property
    def subjects(self) -> dict[str, list[str]]:
        """Kind of person to the columns that identify one."""
        named = self.contract.get("subjects") or {}
        return {kind: [columns] if isinstance(columns, str) else columns for kind, columns in named.items()}

    @property
    def description(self) -> str:
        table = self.contract.get("annotations", {}).get("table", {})
        return str(self.contract.get("description") or table.get("description") or "")

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys([*self.reads, *self.consults]))

    @cached_property
    def pii(self) -> dict[str, dict[str, Any]]:
        columns = self.contract.get("annotations", {}).get("columns", {})
        return {n: pii for n, c in columns.items() if (pii := c.get("pii")) is not None and pii.get("enabled", True)}

    @cached_property
    def owners(self) -> dict[str, str]:
        """Owner role to the person or group that has it."""
        operations = self.contract.get("operations", {})
        named = {role: operations.get(role) for role in OWNER_ROLES} | {"owner": self.contract.get("owner")}
        named |= {role: ", ".join(operations.get(role, ())) for role in ("owners", "groups")}
        return {role: who for role, who in named.items() if who}

    @cached_property
    def access_digest(self) -> str | None:
        return access_digest(self.contract)

    def knows(self, section: str) -> bool:
        """False if the section is invalid, or may be written inside an ingestion file that can't be read."""
        return section not in self.unreadable and (section in self.contract or "ingestion" not in self.unreadable)

    def is_about(self, table: str | None) -> bool:
        """Whether a report about `table` applies to this card.

        It doesn't if the bundle's target has changed since. A report that names no table always applies.
        """
        return table in (None, "", self.table) or "target" in self.unreadable

    @property
    def consumers(self) -> list[dict[str, Any]]:
        return list(self.contract.get("consumers", {}).get("consumers", ()))

    @property
    def source(self) -> str:
        """The source's kind and location, in a few words. Empty if the source isn't known."""
        source = self.contract.get("source", {})
        place = source.get("path") or source.get("table") or self.topics or source.get("name")
        return " ".join(filter(None, [self._kind, place]))

    @property
    def _kind(self) -> str | None:
        source: dict[str, str] = self.contract.get("source", {})
        return source.get("connector") or source.get("type")

    @property
    def has_slot(self) -> bool:
        return self._kind == "postgres_cdc"

    @property
    def reads_only_changes(self) -> bool:
        return bool(self.contract.get("source", {}).get("read", {}).get("changes"))


def access_digest(contract: Mapping[str, Any]) -> str | None:
    return digest_of(contract["access"])[:16] if "access" in contract else None


class BrokenProject(Stored):
    """Stored in place of the cards of a project that can't be loaded."""

    problem: str


class Headline(Stored):
    """The summary of a report that lists and charts show."""

    step: str
    status: str
    summary: str = ""
    at: datetime
    quality: str | None = None
    rows_read: int = 0
    rows_written: int = 0
    rows_quarantined: int = 0
    seconds: float | None = None
    access_mode: str | None = None
    pending: int = 0
    drifted: int = 0
    unknown: int = 0
    table: str | None = None
    dry_run: bool = False
    loaded_at: datetime | None = None
    rejected_by_rule: dict[str, int] | None = None
    applied: int = 0
    in_effect: int | None = None
    """How many items of access are in effect. None if the step didn't look, or was run by release 0.1.0."""
    changes: int | None = None
    access_digest: str | None = None
    notes: list[str] | None = None
    """What a load removed, replaced or renamed, in a few words each."""
    accepted_rules: list[str] | None = None
    accepted_by: str | None = None
    held_log_bytes: int | None = None
    held_log_at: AwareDatetime | None = None


class AccessItem(BaseModel):
    """A grant, the row filter or a mask. A setting is `granted`, or a function with its arguments."""

    kind: str
    principal: str = ""
    privilege: str = ""
    column: str = ""
    in_effect: str | None = None
    change: str | None = None
    """What applying the contract would do to it, in words."""
    is_destructive: bool = False
    is_unknown: bool = False
    is_inherited: bool = False


class AccessSeen(Stored):
    """A table's access, as a step last saw it in the catalog."""

    at: datetime
    table: str
    items: list[AccessItem]


class Report(Stored):
    stem: str
    summary: str
    at: datetime
    contacts: Contacts = Contacts()
    result: dict[str, Any]
    records: dict[str, list[dict[str, Any]]] = {}
    left_out: dict[str, int] = {}
    """Kind of record to the number that were dropped to keep the report small."""
    accepting_conf: dict[str, Any] | None = None
    """If rules stopped the step and can be accepted, the conf of a run that would accept them."""


class Loads(Stored):
    """Bundle name to the time of its table's last load."""

    at: dict[str, datetime]
    tables: dict[str, str] = {}
    calendars: dict[str, str] = {}
    """Set by a freshness check: bundle name to the digest of its calendar of windows."""
    checked_at: AwareDatetime | None = None
