"""A property's `required`, `unique`, `enum` and `logicalTypeOptions` as rules, at any depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from open_data_contract_standard.model import SchemaProperty

from contractforge.contracts.fields import as_text
from contractforge.contracts.whole_value import whole_value_pattern
from contractforge.odcs.column_types import declared_length, field_name
from contractforge.odcs.notes import UnenforceableError
from contractforge.odcs.patterns import as_whole
from contractforge.odcs.rule_set import THIS_TABLE, RuleSet, literal, matches, quoted
from contractforge.odcs.tables import Field
from contractforge.sql.types import DATETIME_KINDS, DOUBLE, FLOAT_KINDS, NUMBER_KINDS, Kind, SqlType

_COMPARISONS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}
_SIZES = {
    "minLength": (Kind.STRING, "length", ">="),
    "maxLength": (Kind.STRING, "length", "<="),
    "minItems": (Kind.ARRAY, "size", ">="),
    "maxItems": (Kind.ARRAY, "size", "<="),
    "dimensions": (Kind.ARRAY, "size", "="),
}
_TYPE_OPTIONS = ("timezone", "elementType")
_DESCRIPTIVE = ("defaultTimezone", "distanceMetric", "embeddingModel", "embeddingModelVersion")
_STRING_FORMATS = {
    "uuid": "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$",
    "email": r"^[^@\s]+@[^@\s]+$",
}


@dataclass(frozen=True)
class Value:
    """A column, or a part of one."""

    written: SchemaProperty
    type: SqlType
    sql: str
    label: str
    column: str | None = None
    """The column's name. None for a nested field, item, key or value."""
    around: tuple[tuple[str, str], ...] = ()
    """The SQL prefixes and suffixes that turn a condition on this value into a row condition, outermost first."""
    is_repeated: bool = False

    @classmethod
    def of(cls, field: Field) -> Value:
        return cls(field.written, field.type, quoted(field.name), field.name, field.name)

    def on_the_row(self, condition: str) -> str:
        for before, after in reversed(self.around):
            condition = f"{before}{condition}{after}"
        return condition

    def with_parts(self) -> Iterator[Value]:
        yield self
        written, unless_null = self.written, f"{self.sql} IS NULL OR "
        for inner in self.type.fields if written.properties else ():
            part = next(each for each in written.properties or () if field_name(each) == inner.name)
            sql, around = f"{self.sql}.{quoted(inner.name)}", (*self.around, (unless_null, ""))
            label = f"{self.label}.{inner.name}"
            yield from Value(part, inner.type, sql, label, None, around, self.is_repeated).with_parts()
        lists = [(written.items, self.sql, "item")]
        if written.map:
            lists = [(written.map.key, f"map_keys({self.sql})", "key")]
            lists.append((written.map.value, f"map_values({self.sql})", "value"))
        for (item, sql, word), item_type in zip(lists, self.type.items, strict=False):
            if item and self.type.kind is not Kind.STRUCT:
                name = f"{word}_{len(self.around) + 1}"
                around = (*self.around, (f"{unless_null}forall({sql}, {name} -> ", ")"))
                yield from Value(item, item_type, name, f"{self.label}.{word}", None, around, True).with_parts()


def duplicates_query(values: Sequence[str]) -> str:
    """A query for the duplicated combinations of these values, with their row counts. Nulls are ignored."""
    listed, known = ", ".join(values), " AND ".join(f"{each} IS NOT NULL" for each in values)
    return f"SELECT {listed}, count(*) AS copies FROM {THIS_TABLE}\nWHERE {known} GROUP BY {listed} HAVING count(*) > 1"


def is_one_of(value: Value, choices: Sequence[Any]) -> str:
    listed = ", ".join(literal(each, value.type) for each in choices if each is not None)
    return f"{value.sql} IN ({listed})" if listed else "FALSE"


def require(rules: RuleSet, value: Value, name: str, condition: str, severity: str | None = None) -> None:
    """Add a rule that the value is null or meets the condition."""
    rules.add_expression(f"{value.label}_{name}", value.on_the_row(f"{value.sql} IS NULL OR {condition}"), severity)


def require_one_of(rules: RuleSet, value: Value, choices: Sequence[Any], severity: str | None = None) -> None:
    texts = [as_text(each) for each in choices]
    is_plain = (
        value.column and not value.type.is_nested and texts and not any(isinstance(t, dict | list) for t in texts)
    )
    if not (is_plain and rules.add_for_column("accepted_values", value.column or "", texts, severity)):
        require(rules, value, "values", is_one_of(value, choices), severity)


def require_pattern(rules: RuleSet, value: Value, search: str, severity: str | None = None) -> None:
    whole_value_pattern(whole := as_whole(search))
    is_plain = value.column and value.type.kind is Kind.STRING
    if not (is_plain and rules.add_for_column("patterns", value.column or "", whole, severity)):
        require(rules, value, "matches", matches(value.sql, value.type, search), severity)


def add_constraints(rules: RuleSet, value: Value) -> None:
    written, place = value.written, f"{rules.table.name}.{value.label}"
    if written.required and not value.column:
        with rules.or_listed(f"{place}: required"):
            rules.add_expression(f"{value.label}_required", value.on_the_row(f"{value.sql} IS NOT NULL"))
    if written.unique and rules.table.primary_key != [value.column]:
        with rules.or_listed(f"{place}: unique"):
            if value.is_repeated:
                raise UnenforceableError("it is inside an array or a map")
            rules.add_query(f"{value.label}_unique", duplicates_query([value.sql]), None, f"{value.label} repeats")
    if written.enum:
        with rules.or_listed(f"{place}: enum"):
            require_one_of(rules, value, [each.value for each in written.enum])
    for option, setting in _options(value).items():
        with rules.or_listed(f"{place}: {option}"):
            _add_option(rules, value, option, setting)


def _options(value: Value) -> dict[str, Any]:
    options = dict(value.written.logicalTypeOptions or {})
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        # In 3.0 these are flags on the bounds.
        if isinstance(options.get(flag), bool) and options.pop(flag) and bound in options:
            options[flag] = options.pop(bound)
    if (length := declared_length(value.written)) and value.type.kind is Kind.STRING:
        options.setdefault("maxLength", length)
    return {option: setting for option, setting in options.items() if setting is not None and setting is not False}


def _add_option(rules: RuleSet, value: Value, option: str, setting: Any) -> None:
    kind, sql = value.type.kind, value.sql
    if option in _COMPARISONS:
        _add_bound(rules, value, option, setting)
    elif option in _SIZES and kind is _SIZES[option][0]:
        _, function, comparison = _SIZES[option]
        require(rules, value, option, f"{function}({sql}) {comparison} {int(str(setting))}")
    elif option == "pattern":
        require_pattern(rules, value, str(setting))
    elif option == "multipleOf" and kind in NUMBER_KINDS:
        step = literal(setting, DOUBLE)
        # In binary fractions, 0.3 is not quite a multiple of 0.1.
        nearly = f"abs({sql} / {step} - round({sql} / {step})) <= {_tolerance(kind, f'{sql} / {step}')}"
        require(rules, value, option, nearly if kind in FLOAT_KINDS else f"{sql} % {step} = 0")
    elif option == "uniqueItems" and kind is Kind.ARRAY:
        require(rules, value, option, f"size(array_distinct({sql})) = size({sql})")
    elif option == "required" and kind is Kind.STRUCT and isinstance(setting, list):
        require(rules, value, "fields", " AND ".join(f"{sql}.{quoted(str(name))} IS NOT NULL" for name in setting))
    elif option == "format" and kind is Kind.STRING and setting in _STRING_FORMATS:
        require(rules, value, option, matches(sql, value.type, _STRING_FORMATS[setting]))
    elif option == "format" and kind in NUMBER_KINDS:
        if str(setting).startswith("u"):
            require(rules, value, "unsigned", f"{sql} >= 0")
    elif option == "format" and kind in DATETIME_KINDS:
        rules.notes.leave("format of dates (a text source's dateFormat says it)", f"{rules.table.name}.{value.label}")
    elif option in _DESCRIPTIVE:
        rules.notes.leave(option, f"{rules.table.name}.{value.label}")
    elif option not in _TYPE_OPTIONS:
        raise UnenforceableError(f"there is no such check of the type {value.type}")


def _tolerance(kind: Kind, quotient: str) -> str:
    return f"{'2E-7' if kind is Kind.FLOAT else '1E-15'} * abs({quotient})"


def _add_bound(rules: RuleSet, value: Value, option: str, setting: Any) -> None:
    if value.column and option in ("minimum", "maximum"):
        rules.add_for_column("ranges", value.column, {})
        rules.values["ranges"][value.column][option[:3]] = str(as_text(setting))
        return
    if value.type.kind not in (*NUMBER_KINDS, *DATETIME_KINDS):
        raise UnenforceableError(f"it is stored as {value.type}, which has no such bound")
    # Spark puts NaN above every number.
    is_number = f" AND NOT isnan({value.sql})" if value.type.kind in FLOAT_KINDS else ""
    require(rules, value, option, f"{value.sql} {_COMPARISONS[option]} {literal(setting, value.type)}{is_number}")
