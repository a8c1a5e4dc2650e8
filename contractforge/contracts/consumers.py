"""The consumers contract: who reads a table, and what each of them needs from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import date
from typing import Annotated, Any, Literal

from contractforge.contracts.fields import Finding, Model, Name, Names, Text, Word, parsed_by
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


def consumer_errors(contract: Consumers) -> Iterator[Finding]:
    ids: set[str] = set()
    for index, consumer in enumerate(contract.consumers):
        if consumer.id in ids:
            yield ["consumers", index, "id"], f"another consumer is named '{consumer.id}'"
        ids.add(consumer.id)
        if consumer.confirmed and not (consumer.fields or consumer.grain):
            yield ["consumers", index], "needs nothing; list its fields, or set confirmed: false"
        names: set[str] = set()
        for position, field in enumerate(consumer.fields):
            if field.name.lower() in names:
                yield ["consumers", index, "fields", position, "name"], f"'{field.name}' is listed twice"
            names.add(field.name.lower())
