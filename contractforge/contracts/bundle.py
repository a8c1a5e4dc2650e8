"""A resolved bundle: one ingestion contract with its siblings, connection, defaults and environment applied."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from contractforge.contracts.access import Access
from contractforge.contracts.annotations import Annotations
from contractforge.contracts.consumers import Consumers
from contractforge.contracts.documents import Locator, from_outline, outline
from contractforge.contracts.expressions import with_parameters
from contractforge.contracts.fields import Finding, Model
from contractforge.contracts.for_each import for_each_of
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.names import TableName, split_name
from contractforge.contracts.operations import Operations
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, parse_filled
from contractforge.contracts.project_file import Environment
from contractforge.contracts.rule_tables import named_tables
from contractforge.errors import Problem
from contractforge.sql.dialect import parse_query
from contractforge.sql.tables import table_references

SIBLINGS: dict[str, type[Model]] = {
    "annotations": Annotations,
    "operations": Operations,
    "access": Access,
    "consumers": Consumers,
    "environment": Environment,
}
"""The model of each file that may sit beside an ingestion contract."""


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, separators=(",", ":"), default=str).encode()).hexdigest()


def _without_defaults(model: Model) -> dict[str, Any]:
    return model.model_dump(mode="json", exclude_defaults=True)


@dataclass(frozen=True)
class Shadow:
    """A shadow run, in which `tables` are loaded into, and read from, another schema of their catalog."""

    schema: str
    tables: frozenset[TableName]
    digest: str
    """The digest of the real contract."""


@dataclass(frozen=True)
class Bundle:
    stem: str
    root: Path
    """The folder against which relative data paths are resolved."""
    ingestion: Ingestion
    annotations: Annotations | None = None
    operations: Operations | None = None
    access: Access | None = None
    consumers: Consumers | None = None
    environment: Environment = field(default_factory=Environment)
    warnings: tuple[Problem, ...] = ()
    unchosen_environments: tuple[str, ...] = ()
    """The project's environment names, if it has several and none was chosen. Such a bundle can't run."""
    locator: Locator = field(default=Locator({}), compare=False, repr=False)
    project: str | None = None
    """The project's name. None for a bundle that was not loaded from files."""
    shadow: Shadow | None = None

    @property
    def owner(self) -> str | None:
        return (self.operations.owner if self.operations else None) or self.ingestion.owner

    @property
    def written_target(self) -> TableName:
        """The target before the environment renames its catalog."""
        target = self.ingestion.target
        return TableName(target.catalog, target.schema_name or self.ingestion.layer, target.table)

    @property
    def target(self) -> TableName:
        name = self.real_name(self.written_target.parts)
        return replace(name, schema=self.shadow.schema) if self.shadow else name

    def real_name(self, parts: Sequence[str]) -> TableName:
        """Resolve a table or function name written in this bundle, applying catalog renames and the shadow schema."""
        written = self.written_target.sibling(parts)
        name = replace(written, catalog=self.environment.real_catalog(written.catalog))
        if self.shadow and name in self.shadow.tables and written != self.written_target:
            return replace(name, schema=self.shadow.schema)
        return name

    def queried_table(self, parts: Sequence[str]) -> TableName:
        """`real_name` for a table reference in the source's SQL. Raises ValueError for an invalid name."""
        return self.real_name(split_name(".".join(parts)))

    @property
    def evidence_home(self) -> tuple[str, str]:
        catalog, schema = self.environment.evidence_home
        return catalog, self.shadow.schema if self.shadow else schema

    @cached_property
    def reads(self) -> tuple[TableName, ...]:
        """The warehouse's tables that the source reads."""
        source = self.ingestion.source
        if source.reads_warehouse and source.table and not PLACEHOLDER.search(source.table):
            return (self.real_name(split_name(source.table)),)
        if source.warehouse_query:
            references = table_references(parse_filled(source.warehouse_query, parse_query))
            return tuple(sorted({self.queried_table(parts) for _, parts in references}))
        return ()

    def consulted_name(self, parts: Sequence[str]) -> TableName:
        """Resolve a table name in a quality rule. In a shadow run, the bundle's own table resolves to its shadow."""
        return self.target if self.written_target.sibling(parts) == self.written_target else self.real_name(parts)

    @cached_property
    def item_table(self) -> TableName | None:
        """The table that `for_each` takes its items from."""
        for_each = for_each_of(self.ingestion.source)
        return self.real_name(split_name(for_each.table)) if for_each else None

    @cached_property
    def consults(self) -> tuple[TableName, ...]:
        """The tables that a load reads besides its source: the rules' tables and the `for_each` table."""
        return tuple(sorted({*self.rule_tables, *filter(None, [self.item_table])} - {self.target}))

    @cached_property
    def rule_tables(self) -> tuple[TableName, ...]:
        """The tables that the quality rules read, without the bundle's own target."""
        names = {self.consulted_name(parts) for _, parts in named_tables(self.ingestion.quality_rules)}
        return tuple(sorted(names - {self.target}))

    @cached_property
    def referenced(self) -> frozenset[TableName]:
        """The tables that the `references` rules name, which may include the bundle's own target."""
        return frozenset(
            self.consulted_name(split_name(each.table)) for each in self.ingestion.quality_rules.references
        )

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """The effective contract as plain values. Defaults are left out, so that a new key changes no digest."""
        ingestion = self.ingestion
        always = ingestion.model_dump(mode="json", include={"layer", "mode", "schema_policy", "on_quality_fail"})
        content = _without_defaults(ingestion)
        if "incremental" in content["source"]:  # stored digests have it after the kind's own keys
            content["source"]["incremental"] = content["source"].pop("incremental")
        target = content["target"] | dict(zip(("catalog", "schema", "table"), self.target.parts, strict=True))
        content = {"source": content["source"], "target": None, **always, **content} | {"target": target}
        for name in ("annotations", "operations", "access", "consumers"):
            if (section := getattr(self, name)) is not None:
                content[name] = _without_defaults(section)
        environment = self.environment.model_dump(include={"name", "evidence", "catalogs"}, exclude_defaults=True)
        return content | ({"environment": environment} if environment else {})

    @cached_property
    def digest(self) -> str:
        return self.shadow.digest if self.shadow else digest_of(self.resolved)

    def with_parameters(self, resolve: Resolve, *, rules_only: bool = False) -> Bundle:
        """The bundle with values bound to its expressions' parameters. `resolved` and `digest` don't change."""
        return replace(self, ingestion=with_parameters(self.ingestion, resolve, rules_only=rules_only))

    def problems(self, findings: Iterable[Finding]) -> list[Problem]:
        return self.locator.problems(findings)


def bundle_from_resolved(stem: str, root: Path, resolved: Mapping[str, Any]) -> Bundle:
    """The inverse of `Bundle.resolved`."""
    sections: dict[str, Any] = {n: model.model_validate(resolved[n]) for n, model in SIBLINGS.items() if n in resolved}
    ingestion = {key: value for key, value in resolved.items() if key not in SIBLINGS}
    written = {real: name for name, real in sections.get("environment", Environment()).catalogs.items()}
    catalog = ingestion["target"]["catalog"]
    ingestion["target"] = {**ingestion["target"], "catalog": written.get(catalog, catalog)}
    return Bundle(stem, root, Ingestion.model_validate(ingestion), **sections)


def packed(bundle: Bundle) -> dict[str, Any]:
    """The bundle as JSON values, with all that another machine needs to run it and report errors by file and line."""
    shadow = bundle.shadow
    return {
        "stem": bundle.stem,
        "project": bundle.project,
        "resolved": replace(bundle, shadow=None).resolved,
        "file": bundle.locator.file,
        "outline": outline(bundle.locator.data),
        "shadow": shadow and [shadow.schema, sorted(map(str, shadow.tables)), shadow.digest],
    }


def unpacked(content: Mapping[str, Any], root: Path) -> Bundle:
    shadow = content["shadow"]
    return replace(
        bundle_from_resolved(content["stem"], root, content["resolved"]),
        project=content["project"],
        locator=Locator(from_outline(content["outline"]), content["file"]),
        shadow=shadow and Shadow(shadow[0], frozenset(map(TableName.parse, shadow[1])), shadow[2]),
    )
