"""The consumers contract: who reads a table, and what each of them needs from it."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal

from contractforge.contracts.fields import Model, Name, Names, Text, Word, parsed_by
from contractforge.sql.types import parse_type

TYPE_FAMILIES = ("integer", "decimal", "string", "boolean")


class NeededField(Model):
    name: Name
    type: Annotated[Text, parsed_by(parse_type)]
    nullable: bool = True
    unit: Name | None = None


class Consumer(Model):
    id: Name
    owner: Text | None = None
    allow_additional_fields: bool = True
    grain: Names = ()
    due: date | None = None
    confirmed: bool = True
    fields: tuple[NeededField, ...] = ()

    @classmethod
    def canonical(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        if "allow_additional_fields" in data:
            return data
        return {"allow_additional_fields" if key == "allowAdditionalFields" else key: data[key] for key in data}


class Consumers(Model):
    on_break: Word[Literal["fail", "warn"]] = "fail"
    consumers: tuple[Consumer, ...] = ()
