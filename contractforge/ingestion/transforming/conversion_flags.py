"""`on_bad_value: quarantine`: following the values that didn't convert through the shape and the transforms.

Such a value is null, and so is all that is computed from it. A flag for each conversion says in which rows it failed.
A row is bad if a flag that the table's columns, the filter or `delete_when` depend on is set.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from sqlglot import exp

from contractforge.contracts.mentions import columns_in
from contractforge.ingestion.bad_values import (
    AS_READ,
    CONVERTED_KEY,
    ELEMENT,
    ELEMENT_KEY,
    FILE_KEY,
    FINGERPRINT,
    LINE_KEY,
    ORIGIN_KEYS,
    PLACE,
    REASON,
    RULE,
    TYPES_KEY,
    UNFILTERED,
    UNFILTERED_KEY,
    not_valid,
)
from contractforge.sources import as_read
from contractforge.sources.as_read import PREFIX, text_of
from contractforge.sources.trial_conversion import loses_a_value
from contractforge.sql import build
from contractforge.sql.types import BIGINT, STRING, VOID, Column, Schema, struct

_VALUES = f"{PREFIX}values"


class ConversionFlags:
    """A pipeline's flag columns, one for each conversion, and the flags that each data column depends on."""

    def __init__(self) -> None:
        self._reasons: dict[str, exp.Expr] = {}
        self._flags_of: dict[str, frozenset[str]] = {}
        self._binding: set[str] = set()
        """The flags that make a row bad whichever columns are kept."""
        self._read = self._converted = Schema(())

    def of_source(self, source: Schema, used: Collection[str], from_path: Schema) -> dict[str, exp.Expr]:
        """The first SELECT: the source's columns, a flag for each conversion, and the raw `used` values."""
        own = [column for column in source if not as_read.is_added(column.name)]
        texts = {c.name: text_of(c.name) for c in own if text_of(c.name) in source and c.name not in from_path}
        outputs = build.columns(name for name in source.names if not name.startswith(text_of("")))
        malformed = frozenset[str]()
        if as_read.MALFORMED in source:
            flag = self._new_flag(build.column(as_read.MALFORMED))
            outputs[flag], malformed = build.is_not_null(build.column(as_read.MALFORMED)), frozenset([flag])
            self._binding.add(flag)
        self._converted = Schema.of(c for c in own if c.name in used)
        for column in self._converted:
            flags = frozenset() if column.name in from_path else malformed
            if text := texts.get(column.name):
                flags |= {flag := self._new_flag(build.literal(not_valid(column.name, column.type)))}
                outputs[flag] = loses_a_value(build.column(text), build.column(column.name), column.type)
            self._flags_of[column.name.lower()] = flags
        origins = {name: source[texts.get(name, name)] for name in self._converted.names}
        self._read = Schema.of(Column(n, STRING if c.type == VOID else c.type) for n, c in origins.items())
        pairs = (part for c in self._read for part in (c.name, build.cast(build.column(origins[c.name].name), c.type)))
        return outputs | {_VALUES: build.call("named_struct", *pairs), ELEMENT: build.literal("")}

    def _new_flag(self, reason: exp.Expr) -> str:
        self._reasons[flag := f"{PREFIX}flag_{len(self._reasons)}"] = reason
        return flag

    def _flags_in(self, value: exp.Expr) -> frozenset[str]:
        return frozenset[str]().union(*(self._flags_of.get(name.lower(), ()) for name in columns_in(value)))

    def is_unknown(self, value: exp.Expr) -> exp.Expr:
        return build.any_of(map(build.column, sorted(self._flags_in(value))))

    def _guarded(self, value: exp.Expr) -> exp.Expr:
        """Null if an input is a bad value, so that the expression can neither fail on that value nor hide it."""
        return build.case((build.negate(self.is_unknown(value)), value)) if self._flags_in(value) else value

    def computed(
        self, values: Mapping[str, exp.Expr], conversions: Mapping[str, tuple[exp.Expr, str]]
    ) -> dict[str, exp.Expr]:
        """The SELECT list for new columns. `conversions` maps a column to its failure condition and reason."""
        outputs = {name: self._guarded(value) for name, value in values.items()}
        flags_of = {name.lower(): self._flags_in(value) for name, value in values.items()}
        for name, (fails, reason) in conversions.items():
            flags_of[name.lower()] |= {flag := self._new_flag(build.literal(reason))}
            outputs[flag] = build.is_true(self._guarded(fails))
        self._flags_of |= flags_of
        return outputs

    def projected(self, outputs: Mapping[str, exp.Expr]) -> None:
        self._flags_of |= {name.lower(): self._flags_in(value) for name, value in outputs.items()}

    def numbered(self, array: Column) -> exp.Expr:
        """An array's elements with their positions, to explode. A bad array gives one null element, to keep its row."""
        value, names = build.column(array.name), ["item", "at"]
        self._binding |= self._flags_in(value)
        position = build.call("concat", build.cast(build.column("at"), STRING), ".")
        element = build.function_of(names, build.call("named_struct", "item", build.column("item"), "at", position))
        blank = build.call("named_struct", "item", build.null(array.type.items[0]), "at", "")
        return build.case(
            (self.is_unknown(value), build.call("array", blank)), otherwise=build.call("transform", value, element)
        )

    def verdict(self, rows: Schema, used: Sequence[str], is_unfiltered: exp.Expr) -> dict[str, exp.Expr]:
        """The bad-row columns (`REASON` and the others), which replace the flags once the transforms are done."""
        counted = self._binding.union(*(self._flags_of.get(name.lower(), ()) for name in used))
        reasons = {flag: reason for flag, reason in self._reasons.items() if flag in counted}
        values = {c.name: build.field(build.column(_VALUES), c.name) for c in self._read}
        origin: dict[str, exp.Expr] = {key: build.column(name) for key, name in ORIGIN_KEYS.items() if name in rows}
        origin |= {LINE_KEY: build.cast(origin[LINE_KEY], BIGINT)} if LINE_KEY in origin else {}
        types = {TYPES_KEY: str(struct(self._read)), CONVERTED_KEY: str(struct(self._converted))}
        members = [(FILE_KEY, origin.pop(FILE_KEY, build.null(STRING))), *values.items()]
        members += [*origin.items(), (ELEMENT_KEY, build.column(ELEMENT))]
        members += [(UNFILTERED_KEY, is_unfiltered), *((key, build.literal(text)) for key, text in types.items())]
        ordered = sorted(self._read, key=lambda column: column.name.lower())
        texts = [build.call("concat", f"{c.name.lower()}=", build.as_text(values[c.name], c.type)) for c in ordered]
        texts += [build.column(name) for name in (as_read.RECORD, ELEMENT) if name in rows]
        place = (build.column(name) for name in (as_read.FILE, as_read.LINE) if name in rows)
        outputs = {
            REASON: build.call(
                "concat_ws", "; ", *(build.case((build.column(f), r)) for f, r in reasons.items()), None
            ),
            PLACE: build.call("nullif", build.call("concat_ws", ":", *place, None), ""),
            AS_READ: build.as_json(build.call("named_struct", *(part for member in members for part in member))),
            FINGERPRINT: build.call("sha2", build.call("concat_ws", "\x1f", RULE.name, *texts), 256),
        }
        is_set = build.any_of(map(build.column, reasons))
        return {name: build.case((is_set, value)) for name, value in outputs.items()} | {UNFILTERED: is_unfiltered}
