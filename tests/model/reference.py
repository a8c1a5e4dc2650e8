"""What the manual says that a bundle's table and quarantine hold, in plain Python. It imports nothing of the product.

A source row is a dict of `id`, `day` and `v`, and the contract may derive `w`. A stored row also has `live`, which is
`is_current` in a history and `is_active` in a snapshot.
"""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

SNAPSHOT = "snapshot_reconcile_soft_delete"
MODES = ["append", "overwrite", "upsert", "hash_diff_upsert", "historical", SNAPSHOT]
GOOD, BAD = ["a", "b"], ["x", "y"]


class NoRightAnswer(Exception):
    """The step has to be refused."""


@dataclass(frozen=True)
class Contract:
    mode: str
    has_rule: bool = True
    wants_watermark: bool = False
    wants_identity: bool = False
    w: str | None = None

    @property
    def is_keyed(self):
        return self.mode not in ("append", "overwrite")

    @property
    def has_watermark(self):
        return self.wants_watermark and self.mode not in ("overwrite", SNAPSHOT)

    @property
    def has_identity(self):
        return self.wants_identity and self.has_watermark and self.mode == "append"

    def rejects(self, row):
        return self.has_rule and row["v"] in BAD


@dataclass
class Waiting:
    number: int
    """Of its row in the quarantine."""
    row: dict
    is_latest_news: bool = True
    """No load or replay has followed."""
    is_superseded: bool = False
    """A later load accepted a row for its key."""


def as_read(row):
    return row["id"], row["day"], row["v"]


@dataclass
class Table:
    """All that a restore takes back."""

    rows: list = field(default_factory=list)
    kind: str = "plain"
    mark: int | None = None
    read_at_mark: set = field(default_factory=set)
    w_at_mark: str | None = None
    last_write_had_watermark: bool = True
    finished: dict = field(default_factory=dict)
    """Run key to whether its last run was a full refresh."""
    quarantined_under: dict = field(default_factory=dict)
    waiting: list = field(default_factory=list)

    def live_row(self, key):
        return next((r for r in self.rows if r["id"] == key and (r["live"] or self.kind == "snapshot")), None)

    def holds(self, row):
        return any((each["id"], each["day"]) == (row["id"], row["day"]) for each in self.rows)

    @property
    def has_repeated_keys(self):
        keys = [row["id"] for row in self.rows if row["live"] or self.kind == "snapshot"]
        return len(keys) != len(set(keys))


@dataclass
class Warehouse:
    table: Table = field(default_factory=Table)
    quarantine: dict = field(default_factory=dict)
    next_number: int = 0
    may_refuse: bool = False
    """Set by a step whose answer the product need not be able to work out."""

    def after(self, step, *arguments):
        """The warehouse after that step, and its counts, which are None if it is skipped."""
        changed = deepcopy(self)
        changed.may_refuse = False
        counts = step(changed, *arguments)
        return changed, None if counts is None else +counts

    def load(self, contract, source, run_key, full_refresh):
        table, counts = self.table, Counter()
        was_refresh = table.finished.get(run_key)
        if was_refresh is not None and contract.mode == "append" and (was_refresh or not full_refresh):
            return None
        if not full_refresh:
            self._require_its_kind(contract)
        if full_refresh or contract.mode == "overwrite":
            table.rows, table.mark = [], None
            table.kind = "plain" if full_refresh else table.kind
        rows = [row | ({"w": contract.w} if contract.w else {}) for row in source]
        new = self._past_the_mark(contract, rows) if contract.has_watermark else rows
        accepted, rejected = [r for r in new if not contract.rejects(r)], [r for r in new if contract.rejects(r)]
        if full_refresh and not accepted:
            raise NoRightAnswer("a full refresh with no rows")
        counts.update(already_loaded=len(rows) - len(new), quarantined=len(rejected))
        counts.update(self._write(contract, accepted))
        if contract.mode == SNAPSHOT:
            for row in table.rows:
                if row["live"] and row["id"] not in [each["id"] for each in rows]:
                    row["live"] = False
                    counts["deactivated"] += 1
        if counts["inserted"] or counts["updated"]:
            table.last_write_had_watermark = contract.has_watermark

        for each in table.waiting:
            each.is_latest_news = False
            each.is_superseded |= any(row["id"] == each.row["id"] for row in accepted)
        if full_refresh or contract.mode in ("overwrite", SNAPSHOT):
            table.waiting = []
        self._set_aside(rejected, run_key, is_increment=contract.has_watermark and not full_refresh)
        table.finished[run_key] = full_refresh
        return counts

    def _require_its_kind(self, contract):
        kind = self.table.kind
        if (kind == "history" and contract.mode != "historical") or (kind, contract.mode) == ("snapshot", "historical"):
            raise NoRightAnswer(f"{contract.mode} on a {kind}")

    def _past_the_mark(self, contract, rows):
        table, mark = self.table, self.table.mark
        at_mark = [row for row in rows if row["day"] == mark]
        is_edited = mark is not None and table.w_at_mark not in (None, contract.w)
        has_key = contract.is_keyed or contract.has_identity
        unseen = [row for row in at_mark if (is_edited and has_key) or as_read(row) not in table.read_at_mark]
        new = looks_new = unseen + [row for row in rows if mark is None or row["day"] > mark]
        if contract.has_identity:
            is_known = mark is not None or not table.last_write_had_watermark
            is_compared = (lambda row: row["day"] == mark) if table.last_write_had_watermark else (lambda row: True)
            new = [row for row in new if not (is_known and is_compared(row) and table.holds(row))]
        elif contract.mode == "append":
            if unseen and table.read_at_mark - set(map(as_read, at_mark)) and not is_edited:
                raise NoRightAnswer("a row at the mark may be a loaded one with other values")
            latest = max((row["day"] for row in table.rows), default=0)
            if not table.last_write_had_watermark and any(row["day"] <= latest for row in new):
                raise NoRightAnswer("a load without the watermark may have loaded these rows")
            self.may_refuse = is_edited
            if is_edited and all(map(table.holds, unseen)):  # a load that moved no mark put them there
                new = [row for row in new if row not in unseen]
        if looks_new or (is_edited and at_mark):
            table.mark = max(row["day"] for row in rows)
            if table.mark != mark or is_edited or contract.is_keyed:
                table.read_at_mark, table.w_at_mark = set(), contract.w
            table.read_at_mark |= {as_read(row) for row in rows if row["day"] == table.mark}
        return new

    def _write(self, contract, rows):
        table, counts = self.table, Counter()
        if contract.is_keyed and table.has_repeated_keys and (rows or contract.mode in ("historical", SNAPSHOT)):
            raise NoRightAnswer("the table has several rows for a key")
        table.kind = {"historical": "history", SNAPSHOT: "snapshot"}.get(contract.mode, table.kind)
        for row in rows:
            stored = table.live_row(row["id"]) if contract.is_keyed else None
            written = (stored or {}) | row | {"live": True}
            counts["inserted" if stored is None else "unchanged" if written == stored else "updated"] += 1
            if written == stored:
                continue
            if stored and table.kind == "history":
                stored["live"] = False
            elif stored:
                table.rows.remove(stored)
            table.rows.append(written)
        return counts

    def _set_aside(self, rows, run_key, is_increment):
        """A load that is repeated under its run key quarantines no row twice."""
        table = self.table
        earlier = table.quarantined_under.setdefault(run_key, [])
        for row in rows:
            number = (
                None if is_increment else next((n for n in reversed(earlier) if self.quarantine.get(n) == row), None)
            )
            if number is None:
                number, self.next_number = self.next_number, self.next_number + 1
                self.quarantine[number] = row
                earlier.append(number)
            table.waiting = [each for each in table.waiting if each.number != number] + [Waiting(number, row)]

    def replay(self, contract, observed):
        """Where the product may not be able to tell whether a key has moved on, `observed` says what it chose."""
        table, counts = self.table, Counter()
        if not (waiting := [each for each in table.waiting if each.number in self.quarantine]):
            return None
        self._require_its_kind(contract)
        if contract.is_keyed or contract.has_identity:
            by_age = sorted(waiting, key=lambda each: each.row["day"] * contract.has_watermark)
            newest = {(each.row["id"], each.row["day"] * contract.has_identity): each for each in by_age}
            counts["deduplicated"], waiting = len(waiting) - len(newest), list(newest.values())
            due = [each for each in waiting if self._is_due(contract, each, observed)]
            counts["late_ignored"], waiting = len(waiting) - len(due), due
        table.waiting = [each for each in table.waiting if each in waiting and contract.rejects(each.row)]
        counts["quarantined"] = len(table.waiting)
        counts.update(self._write(contract, [each.row for each in waiting if not contract.rejects(each.row)]))
        for each in table.waiting:
            each.is_latest_news = False
        return counts

    def _is_due(self, contract, waiting, observed):
        row, stored = waiting.row, self.table.live_row(waiting.row["id"])
        if not contract.is_keyed:
            return not self.table.holds(row)
        if stored is None:
            return True
        if waiting.is_superseded or (contract.has_watermark and stored["day"] > row["day"]):
            return False
        return waiting.is_latest_news or observed(stored, row)
