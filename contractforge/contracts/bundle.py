"""A resolved bundle: one ingestion contract with its siblings, connection, defaults and environment applied."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from contractforge.contracts.access import Access
from contractforge.contracts.annotations import Annotations
from contractforge.contracts.consumers import Consumers
from contractforge.contracts.documents import Locator
from contractforge.contracts.fields import Finding, Model
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.operations import Operations
from contractforge.contracts.placeholders import PLACEHOLDER, parse_filled
from contractforge.contracts.project_file import Environment
from contractforge.contracts.sources import Family
from contractforge.errors import Problem
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import table_references


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, separators=(",", ":"), default=str).encode()).hexdigest()


def _written(model: Model) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_defaults=True)


@dataclass(frozen=True)
class Bundle:
    stem: str
    root: Path
    """Where relative data paths start."""
    ingestion: Ingestion
    annotations: Annotations | None = None
    operations: Operations | None = None
    access: Access | None = None
    consumers: Consumers | None = None
    environment: Environment = field(default_factory=Environment)
    warnings: tuple[Problem, ...] = ()
    unchosen_environments: tuple[str, ...] = ()
    """The project's environments, where it has several and none was chosen. Such a bundle can't run."""
    locator: Locator = field(default=Locator({}), compare=False, repr=False)

    @property
    def written_target(self) -> TableName:
        """The target before the environment renames its catalog."""
        target = self.ingestion.target
        return TableName(target.catalog, target.schema_name or self.ingestion.layer, target.table)

    @property
    def target(self) -> TableName:
        return self.real_name(self.written_target.parts)

    def real_name(self, parts: Sequence[str]) -> TableName:
        """The table or function that a name written in this bundle means."""
        name = self.written_target.sibling(parts)
        return replace(name, catalog=self.environment.real_catalog(name.catalog))

    @property
    def evidence_home(self) -> tuple[str, str]:
        return self.environment.evidence_home

    @cached_property
    def reads(self) -> tuple[TableName, ...]:
        """The warehouse's tables that the source reads."""
        source = self.ingestion.source
        if source.family is Family.TABLE and source.table and not PLACEHOLDER.search(source.table):
            return (self.real_name(split_name(source.table)),)
        if source.family is Family.SQL and source.query:
            references = table_references(parse_filled(source.query, parse_query))
            return tuple(sorted({self.real_name(split_name(".".join(parts))) for _, parts in references}))
        return ()

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """The effective contract as plain values. Keys at their defaults are left out, so new keys move no digest."""
        ingestion = self.ingestion
        always = ingestion.model_dump(mode="json", include={"layer", "mode", "schema_policy", "on_quality_fail"})
        content = _written(ingestion)
        target = content["target"] | dict(zip(("catalog", "schema", "table"), self.target.parts, strict=True))
        content = {"source": content["source"], "target": None, **always, **content} | {"target": target}
        for name in ("annotations", "operations", "access", "consumers"):
            if (section := getattr(self, name)) is not None:
                content[name] = _written(section)
        environment = self.environment.model_dump(include={"name", "evidence", "catalogs"}, exclude_defaults=True)
        return content | ({"environment": environment} if environment else {})

    @cached_property
    def digest(self) -> str:
        return digest_of(self.resolved)

    def problems(self, findings: Iterable[Finding]) -> list[Problem]:
        return [self.locator.problem(path, message) for path, message in findings]
