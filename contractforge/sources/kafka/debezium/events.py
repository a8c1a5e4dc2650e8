"""From messages to changes: which events apply, and the kind and row of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from contractforge.sources.changes import ChangeKind
from contractforge.sources.kafka.bounds import Partition
from contractforge.sources.kafka.debezium import filling, stand_ins, unavailable
from contractforge.sources.kafka.debezium.connect_types import FAULTS, Layout, UnknownUnitError, declared_layout
from contractforge.sources.kafka.debezium.envelope import BadMessageError, Event, Origin, Row, parse_event, parse_key
from contractforge.sources.kafka.debezium.redelivery import Run
from contractforge.sql.fitting import fits
from contractforge.sql.types import STRING, Column, Schema

_KINDS = {"c": ChangeKind.INSERT, "r": ChangeKind.SNAPSHOT, "u": ChangeKind.UPDATE}
_NO_ORIGIN = Origin()


class Change(NamedTuple):
    kind: ChangeKind
    row: Row
    milliseconds: int | None


class Events:
    def __init__(
        self,
        declared: Schema | None,
        loaded: Collection[str],
        key_columns: Sequence[str],
        runs: Mapping[str, Any],
        *,
        can_truncate: bool,
    ) -> None:
        """`loaded` has the lower-case names of the columns to load. Empty means all."""
        self._declared = declared_layout(declared or Schema(()))
        self._loaded, self._key_columns, self._can_truncate = loaded, key_columns, can_truncate
        self._runs = defaultdict(Run, {label: Run(**run) for label, run in runs.items()})
        self._deleted_keys: dict[Partition, bytes | None] = {}
        self._layout: Layout | None = None
        self._columns: dict[str, Column] = {}
        self._untyped: dict[str, Any] = {}
        self.has_rows = False
        """Whether an event has shown all of the table's columns."""
        self.lacking: dict[str, int] = {}
        """The columns whose values must be filled in, each with its index for `filling.token`."""
        self.repeats = 0
        self.keys_not_in_the_message: set[str] = set()
        self.doubtful_nulls: set[str] = set()
        """The columns whose null in an update may stand for a large array that PostgreSQL did not log."""
        self._has_partial_rows = False
        self._is_past_the_first_snapshot = bool(runs)

    @property
    def runs(self) -> dict[str, Any]:
        return {label: asdict(run) for label, run in sorted(self._runs.items())}

    @property
    def embedded_schema(self) -> Schema | None:
        """The union of the columns of all schemas that came with the events."""
        if not self._columns:
            return None
        others = (Column(name, STRING) for name in self._untyped if name.lower() not in (*self._columns, filling.LACKS))
        return Schema.of([*self._columns.values(), *others])

    def run_of(self, partition: Partition) -> Run:
        return self._runs[partition.label]

    def changes(self, partition: Partition, run: Run, key: bytes | None, value: bytes | None) -> list[Change]:
        """Raises `BadMessageError`."""
        follows_a_delete, run.follows_a_delete = run.follows_a_delete, False
        event, layout = parse_event(value)
        if event is None:
            if follows_a_delete and self._deleted_keys.get(partition, key) == key:
                return []
            run.restart(is_whole=False)  # compaction has removed the delete, and left only its tombstone
            return [Change(ChangeKind.DELETE, self._deleted_row(*self._message_key(key), {}), None)]
        origin = event.source or _NO_ORIGIN
        if event.op == "d":
            run.follows_a_delete, self._deleted_keys[partition] = True, key
        self._is_past_the_first_snapshot |= event.op != "r"
        if event.op == "r":
            run.restart(is_whole=True)
        elif run.is_repeat(origin):
            self.repeats += 1
            return []
        if layout is not self._layout:
            self._merge_layout(layout)
        if event.op == "t":
            return [self._truncation(origin)]
        if event.op == "d":
            before = {name: each for name, each in (event.before or {}).items() if not unavailable.is_unavailable(each)}
            own = self._message_key(key)
            if own[0] and origin.connector == "postgresql":
                before = self._without_stand_ins(before, own[0], layout)
            return [Change(ChangeKind.DELETE, self._deleted_row(*own, self._decoded(before, layout)), origin.ts_ms)]
        if event.op == "u" and not event.before and origin.connector == "postgresql":
            self._note_partial_row(key, event.after or {}, layout)
        return self._writes(event, layout, origin)

    def _merge_layout(self, layout: Layout | None) -> None:
        """Merge in the layout's columns. A column whose type has changed gets the new type, unless that is narrower."""
        self._layout = layout
        for column in layout.columns if layout else ():
            known = self._columns.get(column.name.lower())
            if known is None or not fits(column.type, known.type):
                self._columns[column.name.lower()] = column

    def _truncation(self, origin: Origin) -> Change:
        if not self._can_truncate:
            raise BadMessageError(
                "the message is a TRUNCATE, whose order among the events of other partitions is not known; "
                "a table that is truncated needs a topic of one partition"
            )
        return Change(ChangeKind.TRUNCATE, {}, origin.ts_ms)

    def _writes(self, event: Event, layout: Layout | None, origin: Origin) -> list[Change]:
        after, before = event.after or {}, event.before or {}
        is_rekeyed = bool(before) and self._has_another_key(before, after)
        if event.op != "r" and unavailable.is_in(after):
            self._replace_placeholders(after, before, can_fill=event.op == "u" and not is_rekeyed)
        row = self._decoded(after, layout)
        self.has_rows = True
        if layout is None:
            self._untyped.update(row)
        if is_rekeyed:
            old = Change(ChangeKind.DELETE, self._decoded(self._key_of(before), layout), origin.ts_ms)
            return [old, Change(ChangeKind.INSERT, row, origin.ts_ms)]
        if event.op == "r" and self._key_columns and self._is_past_the_first_snapshot:
            # as an update, it can delete a stored row that now fails the filter
            return [Change(ChangeKind.UPDATE, row, origin.ts_ms)]
        return [Change(_KINDS[str(event.op)], row, origin.ts_ms)]

    def _replace_placeholders(self, after: Row, before: Row, *, can_fill: bool) -> None:
        for name in [name for name, each in after.items() if unavailable.is_unavailable(each)]:
            after[name] = None if unavailable.is_unavailable(before.get(name)) else before.get(name)
            if after[name] is not None or (self._loaded and name.lower() not in self._loaded):
                continue
            if not (can_fill and self._key_columns):
                raise BadMessageError(unavailable.reason(name))
            index = self.lacking.setdefault(name, len(self.lacking))
            after[filling.LACKS] = after.get(filling.LACKS, "") + filling.token(index)

    def _key_of(self, row: Row) -> Row:
        return {name: each for name, each in row.items() if name.lower() in self._key_columns}

    def _has_another_key(self, before: Row, after: Row) -> bool:
        """The contract's key need not be the connector's, so an update may change it."""
        old = self._key_of(before) if self._key_columns else {}
        return None not in old.values() and any(after.get(name) != each for name, each in old.items())

    def _message_key(self, key: bytes | None) -> tuple[Row, Layout | None]:
        own, layout = parse_key(key)
        if own:
            self.keys_not_in_the_message |= set(self._key_columns) - set(map(str.lower, own))
        return own, layout

    def _without_stand_ins(self, before: Row, message_key: Row, layout: Layout | None) -> Row:
        """Drop the values that Debezium may have made up. A made-up key would delete the wrong row.

        Any other made-up value could fail a transform.
        """
        others = {name: each for name, each in before.items() if name not in message_key}
        doubtful, keys = stand_ins.doubtful(others, layout), self._key_of(others)
        seems_made_up = len(doubtful) == len(others)
        # Without a schema's defaults, the other columns can't prove that the row is complete.
        if keys and (seems_made_up if layout else keys.keys() <= doubtful):
            raise BadMessageError(stand_ins.reason(keys))
        if seems_made_up or (self._key_columns and not self.keys_not_in_the_message):
            return {name: each for name, each in before.items() if name not in doubtful}
        return before

    def _note_partial_row(self, key: bytes | None, after: Row, layout: Layout | None) -> None:
        """Record the risks of an update without a `before` row: an unseen key change, and unlogged arrays."""
        if not self._has_partial_rows:
            self._has_partial_rows = True
            self._message_key(key)
        if layout.without_placeholder if layout else None in after.values():
            names = layout.without_placeholder if layout else after
            self.doubtful_nulls.update(name for name in names if after.get(name) is None)

    def _deleted_row(self, own: Row, layout: Layout | None, before: Row) -> Row:
        lacking = {name: each for name, each in own.items() if before.get(name) is None}
        if not (row := before | self._decoded(lacking, layout)):
            raise BadMessageError("the message is a deletion, and has neither the row before it nor a JSON key")
        return row

    def _decoded(self, row: Row, layout: Layout | None) -> Row:
        for name, decode in (layout or self._declared).decoders.items():
            if row.get(name) is None or (self._loaded and name.lower() not in self._loaded):
                continue
            try:
                row[name] = decode(row[name])
            except UnknownUnitError:
                raise BadMessageError(
                    f"{name} is a number, and the message has no schema that gives its unit; "
                    "declare it as bigint, and convert it with timestamp_millis or timestamp_micros"
                ) from None
            except FAULTS:
                raise BadMessageError(
                    f"{name} is not a valid {(layout or self._declared).columns[name].type}"
                ) from None
        return row
