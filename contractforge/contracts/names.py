"""Three-part names of tables and functions."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from contractforge.contracts.fields import Text

INTERNAL_CATALOG = "_contractforge"
_PART = re.compile(r"[\w-]{1,255}")


def checked_part(text: str) -> str:
    """A name part, in lower case. It becomes a folder's name, so path and URL syntax is refused."""
    if not _PART.fullmatch(text):
        raise ValueError(f"'{text}' is not a valid name: use up to 255 letters, digits, _ and -")
    if text.lower() == INTERNAL_CATALOG:
        raise ValueError(f"'{text}' is a reserved name")
    return text.lower()


def split_name(text: str) -> tuple[str, ...]:
    parts = [part.removeprefix("`").removesuffix("`") for part in text.strip().split(".")]
    if len(parts) > 3:
        raise ValueError(f"'{text}' has more parts than catalog.schema.name")
    return tuple(checked_part(part) for part in parts)


NamePart = Annotated[Text, AfterValidator(checked_part)]
DottedName = Annotated[Text, AfterValidator(lambda text: ".".join(split_name(text)))]


@dataclass(frozen=True, order=True)
class TableName:
    """A three-part name, always in lower case."""

    catalog: str
    schema: str
    table: str

    @classmethod
    def parse(cls, text: str) -> TableName:
        parts = split_name(text)
        if len(parts) != 3:
            raise ValueError(f"'{text}' is not a three-part name: catalog.schema.table")
        return cls(*parts)

    @property
    def parts(self) -> tuple[str, str, str]:
        return self.catalog, self.schema, self.table

    def sibling(self, parts: Sequence[str]) -> TableName:
        """The full name for `parts`, with a missing catalog or schema taken from this name."""
        return TableName(*self.parts[: 3 - len(parts)], *parts)

    @property
    def quoted(self) -> str:
        return ".".join(f"`{part}`" for part in self.parts)

    @property
    def quoted_schema(self) -> str:
        """The catalog and the schema, quoted."""
        return f"`{self.catalog}`.`{self.schema}`"

    def __str__(self) -> str:
        return ".".join(self.parts)
