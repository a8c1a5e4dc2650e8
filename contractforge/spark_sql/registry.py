"""The supported functions. Each is declared once, in the `functions` package, through this module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, TypeVar

from sqlglot import exp

from contractforge.errors import SqlError
from contractforge.sql.types import Column, Kind, SqlType

from .casts import implicit
from .refusal import refuse
from .values import Sql, Value, let, typed, unless_null

MANY = 1_000_000


class Role(StrEnum):
    SCALAR = "scalar"
    AGGREGATE = "aggregate"
    WINDOW = "window"
    GENERATOR = "generator"


class Gather(Protocol):
    def __call__(self, function: str, *arguments: Sql, where: str = "") -> str:
        """Apply a DuckDB aggregate or window function to the call's rows. Returns the name of the result's column."""


@dataclass(frozen=True)
class Lambda:
    arity: int
    apply: Callable[[Sequence[Value]], Value]
    seed: str


@dataclass(frozen=True)
class Call:
    name: str
    args: Sequence[Value]
    nodes: Sequence[exp.Expr] = ()
    lambdas: Sequence[Lambda] = ()

    def arg(self, position: int, sql_type: SqlType) -> Value:
        return implicit(self.args[position], sql_type, f"argument {position + 1} of {self.name}")

    def optional(self, position: int, sql_type: SqlType, default: str) -> Value:
        return self.arg(position, sql_type) if position < len(self.args) else typed(default, sql_type)

    def of_kind(self, position: int, *kinds: Kind) -> Value:
        value = self.args[position]
        if value.type.kind not in kinds:
            raise SqlError(f"argument {position + 1} of {self.name} must be {' or '.join(kinds)}, not {value.type}")
        return value

    def _constant(self, position: int, kind: type[_Constant], default: _Constant | None) -> _Constant:
        found = self.args[position].literal if position < len(self.args) else default
        if type(found) is not kind:
            expected = {str: "a string literal", int: "an integer literal", bool: "true or false"}[kind]
            raise refuse(f"{self.name} unless its argument {position + 1} is {expected}")
        return found

    def text(self, position: int, default: str | None = None) -> str:
        return self._constant(position, str, default)

    def integer(self, position: int, default: int | None = None) -> int:
        return self._constant(position, int, default)

    def flag(self, position: int, *, default: bool) -> bool:
        return self._constant(position, bool, default)


@dataclass(frozen=True)
class Rows:
    """How an aggregate or window function reads the rows of its group or frame."""

    gather: Gather
    windowed: bool
    distinct: bool
    filtered: bool
    ignore_nulls: bool


@dataclass(frozen=True)
class Generated:
    """A generator's rows, as a list of structs whose fields are the columns in order."""

    rows: str
    columns: Sequence[Column]


Scalar = Callable[[Call], Value]
OverRows = Callable[[Call, Rows], Value]
_Constant = TypeVar("_Constant", str, int, bool)
_Build = TypeVar("_Build", bound=Callable[..., object])


@dataclass(frozen=True)
class Function:
    role: Role
    topic: str
    fewest: int
    most: int
    lambdas: int = 0
    takes_unit: bool = False
    """With three arguments, the first is a keyword such as DAY."""
    skips_nulls: bool = False
    """The function accepts IGNORE NULLS."""


FUNCTIONS: dict[str, Function] = {}
SCALARS: dict[str, Scalar] = {}
OVER_ROWS: dict[str, OverRows] = {}
GENERATORS: dict[str, Callable[[Call], Generated]] = {}


def check_arity(name: str, given: int) -> None:
    fewest, most = FUNCTIONS[name].fewest, FUNCTIONS[name].most
    if given > most:
        raise refuse(f"{name} with {given} argument{'s' * (given != 1)}")
    if given < fewest:
        raise SqlError(f"{name} needs at least {fewest} argument{'s' * (fewest != 1)}, not {given}")


def _registrar(table: dict[str, _Build], names: str, function: Function) -> Callable[[_Build], _Build]:
    def register(build: _Build) -> _Build:
        for name in names.split():
            if FUNCTIONS.setdefault(name, function) is not function:
                raise ValueError(f"{name} is declared twice")
            table[name] = build
        return build

    return register


@dataclass(frozen=True)
class Topic:
    """Declares functions under one heading of the manual. `names` are separated by spaces."""

    title: str

    def scalar(
        self, names: str, fewest: int, most: int | None = None, *, lambdas: int = 0, takes_unit: bool = False
    ) -> Callable[[Scalar], Scalar]:
        function = Function(Role.SCALAR, self.title, fewest, most or fewest, lambdas, takes_unit)
        return _registrar(SCALARS, names, function)

    def over_rows(
        self,
        names: str,
        fewest: int,
        most: int | None = None,
        *,
        role: Role = Role.AGGREGATE,
        skips_nulls: bool = False,
    ) -> Callable[[OverRows], OverRows]:
        return _registrar(OVER_ROWS, names, Function(role, self.title, fewest, most or fewest, skips_nulls=skips_nulls))

    def generator(self, names: str, fewest: int, most: int) -> Callable[[Callable[[Call], Generated]], object]:
        return _registrar(GENERATORS, names, Function(Role.GENERATOR, self.title, fewest, most))

    def template(
        self, names: str, takes: Sequence[SqlType], gives: SqlType, sql: str, defaults: Sequence[str] = ()
    ) -> None:
        """Declare a function as a SQL template, with its arguments at `{0}`, `{1}` and so on. Null in gives null out.

        `defaults` are the values of the last arguments, which may be left out.
        """
        fewest = len(takes) - len(defaults)
        fallbacks = [""] * fewest + list(defaults)

        def build(call: Call) -> Value:
            values = [
                call.optional(position, *pair) for position, pair in enumerate(zip(takes, fallbacks, strict=True))
            ]
            if any(word in sql for word in ("CASE", "if(", "coalesce(", "greatest(", "least(")):
                return typed(unless_null(sql.format, *values), gives)
            repeats = any(sql.count(f"{{{position}}}") > 1 for position in range(len(takes))) or "lambda" in sql
            return typed(let(sql.format, *values) if repeats else sql.format(*values), gives)

        self.scalar(names, fewest, len(takes))(build)
