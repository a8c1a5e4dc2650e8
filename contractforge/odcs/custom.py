"""The `customProperties` that an export writes and an import reads."""

from __future__ import annotations

from typing import Any

FORMAT = 1
ENGINE = "contractforge"
"""The `engine` of a custom rule, whose `implementation` holds keys of `quality_rules`."""
BUNDLE = "contractforge"
"""On a table: what the standard's fields don't say about its bundle."""
PROJECT = "contractforgeProject"
RULE = "contractforgeRule"
"""On a rule: the key that it came from."""
TABLE = "contractforgeTable"
"""On a relationship: the full name of the table that it leads to."""
TABLES = "contractforgeTables"
"""On a role, a team member or a channel: the tables that it is about, if not all."""
COLUMN = "contractforgeColumn"
"""On a column: `technical` if the write mode adds it, or `untyped` if its type was not known."""


def entry(name: str, value: Any) -> dict[str, Any]:
    return {"customProperties": [{"property": name, "value": value}]}


def value_of(element: Any, name: str) -> Any:
    return next((each.value for each in element.customProperties or () if each.property == name), None)
