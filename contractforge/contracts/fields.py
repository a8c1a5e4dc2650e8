"""The base of all contract models, the field types that they share, and their errors in plain words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails
from sqlglot import exp

from contractforge.contracts.documents import KeyPath
from contractforge.contracts.misplaced_keys import misplaced
from contractforge.contracts.placeholders import PLACEHOLDER, as_written, faults, parse_filled
from contractforge.errors import SqlError, suggestion
from contractforge.sql.dialect import ParsedSql, parse_expression
from contractforge.sql.tables import ROW_GENERATORS
from contractforge.sql.types import parse_schema, parse_type

Finding = tuple[KeyPath, str]
"""The path of a key, and an error or warning about it."""


def under(prefix: KeyPath, findings: Iterable[Finding]) -> Iterator[Finding]:
    return (([*prefix, *path], message) for path, message in findings)


@dataclass(frozen=True)
class _UnknownKey:
    known: frozenset[str]


@cache
def keys_of(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True, defer_build=True)
    synonyms: ClassVar[Mapping[str, str]] = {}
    """Alternative key name to the field's name."""

    @classmethod
    def canonical(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """Rewrite the other spellings that the format allows into the one that the fields describe."""
        renamed = {synonym: name for synonym, name in cls.synonyms.items() if name not in data}
        return {renamed.get(key, key): value for key, value in data.items()} if renamed else data

    @classmethod
    def suggested_keys(cls) -> frozenset[str]:
        """The keys that the error for an unknown key suggests."""
        return keys_of(cls)

    @model_validator(mode="before")
    @classmethod
    def _prepare(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        known, strict = keys_of(cls), cls.model_config["extra"] == "forbid"
        return {
            key: _UnknownKey(cls.suggested_keys()) if strict and key not in known else value
            for key, value in cls.canonical(data).items()
            if value is not None or key not in known
        }


class TolerantModel(Model):
    """A block that ignores unknown keys, which other tools may have written."""

    model_config = ConfigDict(extra="ignore")


def as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | date) else value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | Mapping) else [value]


def as_word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("can't be empty")
    return text


def repeats(names: Iterable[str]) -> list[int]:
    """The position of each name that also comes earlier in the list."""
    first: dict[str, int] = {}
    return [index for index, name in enumerate(names) if first.setdefault(name, index) != index]


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if found := repeats(map(str.lower, names)):
        raise ValueError(f"'{names[found[0]]}' is listed twice")
    return names


def _distinct_keys(by_column: dict[str, Any]) -> dict[str, Any]:
    _distinct(tuple(by_column))
    return by_column


def _empty_as_block(value: Any) -> Any:
    return {} if value is None else value


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        try:
            parse(text)
        except SqlError as error:
            raise ValueError(str(error)) from None
        return text

    return AfterValidator(check)


def row_expression(text: str) -> exp.Expr:
    tree = parse_expression(text)
    for call in tree.find_all(exp.Anonymous):
        if call.name.lower() in ROW_GENERATORS:
            raise SqlError(f"{call.name} changes the number of rows, which an expression may not; use a sql source")
    return tree


def parse_unbound(text: str, parse: Callable[[str], exp.Expr]) -> exp.Expr:
    """Parse SQL, keeping each placeholder as written in a string literal. Raises ValueError."""
    try:
        return parse_filled(text, parse, as_written)
    except SqlError as error:
        raise ValueError(next(faults(text, ("parameter",)), str(error))) from None


def _with_parameters(text: str) -> str:
    tree = parse_unbound(text, parse_expression)
    return ParsedSql.of(text, tree) if PLACEHOLDER.search(text) else text


def refused(what: str) -> BeforeValidator:
    def refuse(_: Any) -> Any:
        raise ValueError(f"{what} not supported yet")

    return BeforeValidator(refuse)


T = TypeVar("T")
Text = Annotated[str, BeforeValidator(as_text)]
Name = Annotated[Text, AfterValidator(_not_blank)]
Listed = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
Names = Annotated[Listed[Name], AfterValidator(_distinct)]
ByColumn = Annotated[dict[Name, T], AfterValidator(_distinct_keys)]
Word = Annotated[T, BeforeValidator(as_word)]
MayBeEmpty = Annotated[T, BeforeValidator(_empty_as_block)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
FreeMap = dict[str, Any]
Tags = dict[Name, Annotated[Text, BeforeValidator(lambda value: "" if value is None else value)]]
Expression = Annotated[Text, parsed_by(row_expression)]
RowExpression = Annotated[Text, AfterValidator(_with_parameters)]
"""A row expression that may hold parameters. `expression_errors` refuses aggregates and similar calls in it."""
TypeName = Annotated[Text, parsed_by(parse_type)]
SchemaText = Annotated[Text, parsed_by(parse_schema)]

_EXPECTED = {
    "missing": "this key is required",
    "string_type": "expected text",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "int_from_float": "expected a whole number",
    "float_parsing": "expected a number",
    "float_type": "expected a number",
    "dict_type": "expected keys and values",
    "model_type": "expected keys and values",
    "tuple_type": "expected a list",
    "too_short": "can't be empty",
}


def _message(error: ErrorDetails) -> str:
    given = error["input"]
    if isinstance(given, _UnknownKey):
        key = str(error["loc"][-1])
        hint = misplaced(key) or suggestion(key, given.known)
        return f"unknown key.{hint or ' The keys here are: ' + ', '.join(sorted(given.known))}"
    if error["type"] in ("enum", "literal_error"):
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "")
        return f"'{as_text(given)}' is not one of {choices}.{suggestion(str(given), choices.split(', '))}"
    return _EXPECTED.get(error["type"], error["msg"].removeprefix("Value error, ").replace("Input should", "should"))


def findings_of(error: ValidationError) -> list[Finding]:
    return [([key for key in detail["loc"] if key != "[key]"], _message(detail)) for detail in error.errors()]
