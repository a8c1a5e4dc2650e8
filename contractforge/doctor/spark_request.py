"""What the process with the Spark session is asked to check."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from contractforge.contracts.names import TableName
from contractforge.doctor.findings import Check, Finding

SESSION, DELTA, CATALOG = Check("engine", "Spark"), Check("engine", "Delta on Spark"), Check("engine", "the catalog")
STAGING = Check("engine", "spark_staging")


@dataclass(frozen=True)
class Source:
    stem: str
    check: Check
    parameters: dict[str, str]


@dataclass(frozen=True)
class SourceTable:
    name: TableName
    if_absent: Finding


@dataclass(frozen=True)
class Request:
    """The request holds secrets, so it is sent through a pipe and never written to a file."""

    root: str
    settings: dict[str, Any] = field(repr=False)
    bundles: list[dict[str, Any]]
    """The bundles in packed form. Their sources decide which jars the session has."""
    sources: list[Source]
    tables: list[SourceTable]
    secrets: dict[str, str] = field(repr=False)
    timeout_seconds: float
    for_access: bool
    probe: str | None
    """The path in the warehouse folder where the session may write a probe. The caller removes it."""
    staging_probe: str | None
    """The probe's path in `spark_staging`, if that is set."""
