"""The register of erasures, and of the people whom they keep out. Its two tables exist from the first erasure on."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from datetime import datetime, timedelta
from enum import StrEnum

from sqlglot import exp

from contractforge.engines.base import QueryEngine, count_rows
from contractforge.errors import ConflictError, ErasureError, EvidenceError, StorageError, UsageError
from contractforge.ledger.predicates import among, matching
from contractforge.ledger.rows import ErasedRow, ErasureRow, now
from contractforge.ledger.tables import ControlTables
from contractforge.sql import build
from contractforge.sql.types import STRING
from contractforge.storage.store_failures import is_a_store_failure
from contractforge.subjects.keys import HOW_TO_SET, Key
from contractforge.subjects.people import Person
from contractforge.subjects.stamps import Stamp

PERSON_COLUMNS = [each.name for each in fields(Person)]
START_OVER = "erase everyone again with `contractforge erase --from-file LIST --start-over`"
_LONGEST_ERASURE = timedelta(days=1)


class Action(StrEnum):
    ERASE = "erase"
    LIFT = "lift"
    VERIFY = "verify"


class Progress(StrEnum):
    """The `status` of a row in `ctrl_ingestion_erasures`."""

    REJECTED = "REJECTED"
    RECORDED = "RECORDED"
    """From this row on, loads leave the people out or, after a lift, let them in."""
    FAILED = "FAILED"
    PENDING = "PENDING"
    ERASED = "ERASED"
    LIFTED = "LIFTED"
    NOT_REACHED = "NOT_REACHED"


def later_than(moment: datetime | None) -> datetime:
    """Now, unless another machine's clock is ahead."""
    return max(now(), moment + timedelta(microseconds=1)) if moment else now()


@contextmanager
def beside_erasures(tables: ControlTables, but_for: str | None = None) -> Iterator[None]:
    """Turn a missing file into a conflict while an erasure is running, so that the work is retried."""
    began = now()
    try:
        yield
    except (StorageError, EvidenceError) as error:
        if tables.store.capabilities.tables_by_path and not is_a_store_failure(error):
            with suppress(StorageError, UsageError):  # the first error is the one to report
                if Register(tables).was_at_work(began, but_for):
                    raise ConflictError(str(error)) from None
        raise


def _nobody() -> exp.Select:
    return build.no_rows({name: build.null(STRING) for name in PERSON_COLUMNS})


class Register:
    """A snapshot of the erasures table, taken when this object is created."""

    def __init__(self, tables: ControlTables) -> None:
        self._tables = tables
        tables.refresh(ErasureRow, ErasedRow)
        self.rows = sorted(tables.read(ErasureRow), key=lambda row: row.recorded_at_utc)
        self.recorded = [row for row in self.rows if row.status == Progress.RECORDED and not row.target_table]
        start = max((at for at, row in enumerate(self.recorded) if row.starts_over), default=0)
        self.in_force = self.recorded[start:]
        """The erasures and lifts that count, oldest first."""

    @property
    def name(self) -> str:
        return str(self._tables.name(ErasureRow.table))

    @property
    def kinds(self) -> set[str]:
        """The kinds of subject, such as `customer`, of which somebody has been erased."""
        return {kind for row in self.in_force if row.action == Action.ERASE for kind in json.loads(row.people_json)}

    def has_moved(self) -> bool:
        return len(Register(self._tables).recorded) != len(self.recorded)

    def status_of(self, erasure_id: str) -> str:
        return [row.status for row in self.rows if row.erasure_id == erasure_id and not row.target_table][-1]

    @property
    def unfinished(self) -> list[ErasureRow]:
        """The erasures and lifts in force that were killed, failed, or wait for a platform."""
        return [
            row for row in self.in_force if self.status_of(row.erasure_id) not in (Progress.ERASED, Progress.LIFTED)
        ]

    def was_at_work(self, since: datetime, but_for: str | None = None) -> bool:
        """Whether any erasure other than `but_for` may have removed files after `since`."""
        others = [row for row in self.rows if row.erasure_id != but_for and not row.target_table]
        open_since = {
            row.erasure_id: row.recorded_at_utc if row.status == Progress.RECORDED else None for row in others
        }
        is_open = any(at > since - _LONGEST_ERASURE for at in filter(None, open_since.values()))
        return is_open or any(row.recorded_at_utc >= since for row in others)

    def count_lifted(self, erasure: ErasureRow) -> int:
        """How many of the erasure's people a later lift has let in again."""
        later = self.in_force[self.in_force.index(erasure) :]
        if all(row.action != Action.LIFT for row in later):
            return 0
        rows = self._tables.read(ErasedRow, among("run_id", (row.run_id for row in later)))
        last = {row.text_hash: row.action for row in sorted(rows, key=lambda row: row.recorded_at_utc)}
        return sum(last[row.text_hash] == Action.LIFT for row in rows if row.run_id == erasure.run_id)

    def last_stamp(self, table: str, incarnation: str) -> datetime | None:
        own = (row for row in self.rows if (row.target_table, row.table_incarnation) == (table, incarnation))
        return max((row.stamped_at_utc for row in own if row.stamped_at_utc), default=None)

    def require_key(self, key: Key | None) -> Key:
        if key is None:
            raise ErasureError(
                f"people have been erased, and without the erasure key they can't be kept out: {HOW_TO_SET}. "
                f"If the key is lost, set a new one and {START_OVER}"
            )
        if any(row.key_check != key.check for row in self.in_force):
            raise ErasureError(
                f"the erasure key is not the one that {self.name} was written with, so erased people can't be kept "
                f"out. Set the right one or, if it is lost, {START_OVER}"
            )
        return key

    def require_knows(self, table: object, stamp: Stamp | None) -> None:
        if not self.rows and self._tables.open(ErasedRow):  # a table that is new since has no stamp
            self._tables.refresh(ErasureRow)
            if self._tables.open(ErasureRow) is None:
                raise ErasureError(
                    f"people have been erased, and {self.name} is lost, so they can't be kept out. "
                    f"Put that table back as it was, or {START_OVER}"
                )
        started_over_at = next((row.recorded_at_utc for row in self.in_force if row.starts_over), None)
        if stamp and started_over_at and stamp.at < started_over_at:
            return
        if stamp and all(row.erasure_id != stamp.erasure_id for row in self.recorded):
            raise ErasureError(
                f"people were erased from {table}, and {self.name} has no record of that, so they can't be kept out. "
                f"Put back the control tables that go with it, or {START_OVER}"
            )

    def people(self, engine: QueryEngine, kinds: Collection[str]) -> exp.Select:
        """The erased people of these kinds whom no later lift names. One may be listed twice."""
        if not self.in_force:
            return _nobody()
        table, counted = self._tables.open(ErasedRow), among("run_id", (row.run_id for row in self.in_force))
        rows = engine.scan(table) if table else None
        expected = sum(sum(json.loads(row.people_json).values()) for row in self.in_force)
        if (count_rows(engine, rows, counted)[0] if rows else 0) != expected:
            raise ErasureError(
                f"{self._tables.name(ErasedRow.table)} no longer lists everyone who was erased, so they can't be kept "
                f"out. Put that table back as it was, or {START_OVER}"
            )
        if rows is None:
            return _nobody()
        person, wanted = build.columns(PERSON_COLUMNS), matching(counted, among("subject", sorted(kinds)))
        if all(row.action != Action.LIFT for row in self.in_force):
            return build.select(person, rows.name, where=wanted)
        newest = [build.ordered(build.column("recorded_at_utc"), descending=True)]
        rank = build.over(build.call("row_number"), [build.column("text_hash")], newest)
        ranked = build.select(person | {"action": build.column("action"), "rank": rank}, rows.name, where=wanted)
        return build.select(person, ranked, where=matching(rank=1, action=Action.ERASE.value))

    def record(self, opening: ErasureRow, people: Sequence[Person], planned: Iterable[ErasureRow]) -> None:
        """Record an erasure or a lift.

        Its people's hashes are written first, and count only once `opening` is written.
        """
        moment = later_than(self.rows[-1].recorded_at_utc if self.rows else None)
        own = {"erasure_id": opening.erasure_id, "action": opening.action, "recorded_at_utc": moment}
        self._tables.write(ErasureRow, lambda table: None)  # so that hashes without this table mean that it was lost
        self._tables.append(ErasedRow(**opening.identity, **own, **vars(each)) for each in people)  # type: ignore[arg-type]
        self._tables.append(replace(row, recorded_at_utc=moment) for row in (opening, *planned))

    def add(self, rows: Iterable[ErasureRow]) -> None:
        moment = later_than(self.rows[-1].recorded_at_utc if self.rows else None)
        self._tables.append(replace(row, recorded_at_utc=moment) for row in rows)
