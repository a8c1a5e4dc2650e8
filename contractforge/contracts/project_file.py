"""`project.yaml` and the environment files that it names."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from contractforge.contracts.access import Principal
from contractforge.contracts.fields import FreeMap, Listed, Model, Name, Positive, Text, TolerantModel, as_text
from contractforge.contracts.names import NamePart, TableName


def _cron(text: str) -> str:
    from croniter import croniter  # only a project with a schedule pays for it

    if len(text.split()) > 5 or "?" in text or not croniter.is_valid(text):
        raise ValueError(f"'{text}' is not a cron expression of five fields, such as '0 6 * * *'")
    return text


def _zone(text: str) -> str:
    try:
        ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{text}' is not a time zone, such as UTC or Europe/Lisbon") from None
    return text


TimeZone = Annotated[Name, AfterValidator(_zone)]


def _tag_list(tags: Any) -> tuple[str, ...]:
    if isinstance(tags, dict):
        return tuple(f"{key}:{value}" for key, value in tags.items())
    return tuple(map(str, tags)) if isinstance(tags, list | tuple) else (str(tags),)


def is_plain_value(value: Any) -> bool:
    return not isinstance(value, Mapping | list | tuple)


class Schedule(Model):
    cron: Annotated[Name, AfterValidator(_cron)] | None = None
    timezone: TimeZone = "UTC"
    enabled: bool = True
    max_concurrent_runs: Positive | None = None
    tags: Annotated[Any, AfterValidator(_tag_list)] = ()
    queue: Any = None
    adapters: Any = None


class Defaults(Model):
    """The values are validated later, as part of each bundle that uses them."""

    catalog: Any = None
    schema_name: Any = Field(None, alias="schema")
    schemas: FreeMap = {}
    mode: Any = None
    schema_policy: Any = None
    on_quality_fail: Any = None
    operations: FreeMap = {}
    annotations: FreeMap = {}
    adapters: dict[str, Defaults] = {}


class Step(Model):
    name: Name
    contracts: dict[Name, Name] = {}
    depends_on: Listed[Name] = ()
    layer: Any = None
    description: Any = None
    expected_result: Any = None


class ProjectFile(TolerantModel):
    name: Name | None = None
    description: Text | None = None
    connections: dict[Name, Name] = {}
    schedule: Schedule = Schedule()
    defaults: Defaults = Defaults()
    environments: dict[Name, Name] = {}
    default_environment: Name | None = None
    execution_order: tuple[Step, ...] = ()
    principals: dict[Principal, Listed[Name] | None] = {}


class EvidenceHome(TolerantModel):
    catalog: NamePart = "main"
    schema_name: NamePart = Field("ops", alias="schema")


class Environment(Model):
    name: Text | None = None
    adapter: Text | None = None
    evidence: EvidenceHome = EvidenceHome()
    catalogs: dict[NamePart, NamePart] = {}
    parameters: FreeMap = {}
    warehouse: Name | None = None
    runtime: FreeMap = {}
    secrets: FreeMap = {}
    artifacts: FreeMap = {}
    deployment: FreeMap = {}
    defaults: FreeMap = {}
    capabilities: FreeMap = {}

    @property
    def evidence_home(self) -> tuple[str, str]:
        return self.real_catalog(self.evidence.catalog), self.evidence.schema_name

    @property
    def default_parameters(self) -> dict[str, str]:
        given = self.parameters.items()
        return {name: as_text(value) for name, value in given if value is not None and is_plain_value(value)}

    def real_catalog(self, written: str) -> str:
        return self.catalogs.get(written, written)

    def real_tables(self, written: Iterable[TableName]) -> dict[TableName, TableName]:
        """Each table name given to one command, with the environment's catalog renaming applied.

        Two names that would become the same table stay as written: `main.s.t` beside `prod.s.t` asks to compare them.
        """
        real = {name: replace(name, catalog=self.real_catalog(name.catalog)) for name in written}
        renamed = list(real.values())
        return {name: name if renamed.count(table) > 1 else table for name, table in real.items()}
