"""Helpers for the keys of a source whose placeholders have been filled in."""

from __future__ import annotations

from collections.abc import Iterable

from contractforge.contracts.fields import Finding
from contractforge.contracts.sources import Source
from contractforge.errors import UsageError
from contractforge.sql.types import Schema, parse_schema


def declared_schema(source: Source) -> Schema | None:
    """The columns of `read.schema`, if the contract gives it."""
    return parse_schema(source.read.ddl) if source.read.ddl else None


def refuse_findings(findings: Iterable[Finding]) -> None:
    """Raise for the first finding of a check that is repeated once the placeholders have their values."""
    for path, message in findings:
        raise UsageError(f"source.{'.'.join(map(str, path))}: {message}")
