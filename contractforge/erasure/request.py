"""What an erasure is asked to do, and what it reports. Neither holds an identifier."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from contractforge.contracts.bundle import Bundle, digest_of
from contractforge.ledger.erasures import Action
from contractforge.subjects.keys import Key
from contractforge.subjects.people import Person


@dataclass(frozen=True)
class Unreached:
    what: str
    why: str
    is_table: bool = False


@dataclass(frozen=True)
class Request:
    action: Action
    people: tuple[Person, ...]
    kinds: tuple[str, ...]
    bundles: tuple[Bundle, ...]
    """The bundles that have a subject of one of the `kinds`."""
    other_tables: tuple[str, ...]
    """The project's other tables."""
    unreached: tuple[Unreached, ...]
    """What the erasure can't reach, as far as the contracts alone show."""
    key: Key
    reason: str | None = None
    starts_over: bool = False
    """Earlier erasures no longer count, since their key or their record is lost."""
    quoting: tuple[Bundle, ...] = ()
    """Other bundles with these control tables, whose rules' messages may show the people's rows."""

    @property
    def homes(self) -> list[tuple[str, str]]:
        """The schemas of the control tables."""
        return sorted({bundle.evidence_home for bundle in self.bundles})

    @property
    def counts(self) -> dict[str, int]:
        return dict(sorted(Counter(person.subject for person in self.people).items()))

    @property
    def people_digest(self) -> str:
        return digest_of([person.text_hash for person in self.people])

    @property
    def digest(self) -> str:
        """The digest of all that is approved.

        Row counts are left out, since rows that arrive meanwhile are erased too.
        """
        contracts, unreached = [each.digest for each in self.bundles], [vars(each) for each in self.unreached]
        return digest_of([self.action, self.people_digest, self.key.check, self.starts_over, contracts, unreached])


@dataclass
class TableReport:
    table: str
    columns: list[str] = field(default_factory=list)
    """The subject columns. A control table has none."""
    incarnation: str | None = None
    """None if the table doesn't exist."""
    rows: int = 0
    rejected_rows: int = 0
    loses_history: bool = False
    files_removed: int | None = None
    found_afterwards: int | None = None
    stamped_at: datetime | None = None
    waits_for: str | None = None
    """Why the erasure of this table is pending."""
    clean_before: datetime | None = None
    """While the erasure is pending: rows that were removed before this time are gone from all files."""
    error: str | None = None


@dataclass
class Findings:
    tables: list[TableReport] = field(default_factory=list)
    unreached: list[Unreached] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
