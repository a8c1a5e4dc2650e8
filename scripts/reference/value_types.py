"""A key's type and default in words."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from datetime import date
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from contractforge.contracts.fields import Expression, RowExpression, SchemaText, TypeName
from contractforge.contracts.modes import Mode
from contractforge.contracts.shape import JsonType
from scripts.reference.markdown import code

_PLAIN = {
    Any: "any",
    bool: "boolean",
    date: "date",
    dict: "map",
    float: "number",
    int: "whole number",
    str: "text",
}
_SQL = (
    (Expression, "SQL expression"),
    (RowExpression, "SQL expression"),
    (TypeName, "SQL type"),
    (SchemaText, "SQL schema"),
    (JsonType, "SQL schema"),
)


def is_model(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, BaseModel)


def models_in(hint: Any) -> Iterator[type[BaseModel]]:
    if is_model(hint):
        yield hint
    for part in get_args(hint):
        yield from models_in(part)


def type_in_words(hint: Any, block: Callable[[type[BaseModel]], str]) -> str:
    """A type hint in words. `block` gives the text for a nested model."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        sql = (words for alias, words in _SQL if any(each is get_args(alias)[-1] for each in parts))
        if any(getattr(each, "le", None) == 1 for part in parts for each in getattr(part, "metadata", ())):
            return "ratio"
        return next(sql, None) or type_in_words(parts[0], block)
    if origin in (Union, UnionType):
        return " or ".join(type_in_words(part, block) for part in parts if part is not NoneType)
    if origin is Literal:
        return code(parts)
    if origin in (tuple, dict):
        name, item = ("list", parts[0]) if origin is tuple else ("map", parts[1])
        return name if item is Any else f"{name} of {type_in_words(item, block)}"
    if hint is Mode:
        return ", ".join(
            code([mode]) + (f" ({code(mode.traits.aliases)})" if mode.traits.aliases else "") for mode in Mode
        )
    if isinstance(hint, type) and issubclass(hint, Enum):
        return code(member.value for member in hint)
    return block(hint) if is_model(hint) else _PLAIN[hint]


def default_in_words(field: FieldInfo | None) -> str:
    if field and field.is_required():
        return "required"
    if field is None or not isinstance(field.default, str | int | float) or field.default == "":
        return ""
    return code([field.default if isinstance(field.default, str) else json.dumps(field.default)])
