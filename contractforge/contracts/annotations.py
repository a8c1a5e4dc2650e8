"""The annotations contract: descriptions, tags and PII classification."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BeforeValidator

from contractforge.contracts.fields import ByColumn, MayBeEmpty, Model, Name, Names, Tags, Text, Word

PiiType = Literal[
    "address", "bank_account", "birth_date", "credit_card", "device_id", "document", "email", "financial", "health",
    "ip_address", "name", "national_id", "other", "phone", "ssn", "tax_id", "unknown",
]  # fmt: skip


class Deprecation(Model):
    since: Name
    replacement: Name
    removal_date: Name | None = None


class Pii(Model):
    enabled: bool = True
    type: Word[PiiType] = "unknown"
    sensitivity: Word[Literal["public", "internal", "restricted", "confidential"]] = "internal"


class TableAnnotations(Model):
    description: Text | None = None
    tags: Tags = {}
    aliases: Names = ()
    deprecated: Deprecation | None = None


class ColumnAnnotations(TableAnnotations):
    pii: Annotated[Pii, BeforeValidator(lambda pii: {"enabled": pii} if isinstance(pii, bool) else pii)] | None = None


class Annotations(Model):
    policy: Word[Literal["warn", "fail", "ignore"]] = "warn"
    table: TableAnnotations = TableAnnotations()
    columns: ByColumn[MayBeEmpty[ColumnAnnotations]] = {}

    @property
    def pii(self) -> dict[str, Pii]:
        return {name: column.pii for name, column in self.columns.items() if column.pii and column.pii.enabled}
