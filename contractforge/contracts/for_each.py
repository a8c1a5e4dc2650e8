"""`source.for_each`: a request for each distinct value in another table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from contractforge.contracts.fields import ByColumn, Listed, Model, Name, repeats
from contractforge.contracts.names import split_name
from contractforge.contracts.sources import Source

_NEVER_MEAN_NO_DATA = (401, 402, 403, 407, 408, 409, 423, 425, 429)


def _no_data_status(status: int) -> int:
    if status != 204 and (status in _NEVER_MEAN_NO_DATA or not 400 <= status < 500):
        raise ValueError(f"{status} doesn't say that there is no data; list statuses such as 400, 404, 410 or 416")
    return status


EmptyStatuses = Listed[Annotated[int, AfterValidator(_no_data_status)]]
"""The HTTP statuses that a contract may treat as "no data": never a refused sign-in, a rate limit or an outage."""


def _table_name(text: str) -> str:
    if "{{" in text:
        raise ValueError("takes no placeholder; write the table's name, or layer.table")
    split_name(text)
    return text


def _as_map(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    names = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise ValueError("expected a list of columns, or a map from each column to its new name")
    return {name: name for name in names}


def _distinct_names(columns: dict[str, str]) -> dict[str, str]:
    names = list(columns.values())
    if found := repeats(map(str.lower, names)):
        raise ValueError(f"two columns would be named '{names[found[0]]}'")
    return columns


class ForEach(Model):
    table: Annotated[Name, AfterValidator(_table_name)]
    columns: Annotated[ByColumn[Name], BeforeValidator(_as_map), Field(min_length=1), AfterValidator(_distinct_names)]
    """A column of the table to its name in `{{ item:name }}` and in the loaded rows. A list keeps the names."""
    skip_statuses: EmptyStatuses = ()

    @property
    def names(self) -> list[str]:
        return list(self.columns.values())


def for_each_of(source: Source) -> ForEach | None:
    found = getattr(source, "for_each", None)
    return found if isinstance(found, ForEach) else None
