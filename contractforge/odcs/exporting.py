"""Bundles as one contract of the standard."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from contractforge.contracts.annotations import Annotations, ColumnAnnotations
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.project import Project
from contractforge.errors import InternalError
from contractforge.odcs import custom
from contractforge.odcs.column_types import type_fields
from contractforge.odcs.notes import Notes
from contractforge.odcs.project_files import carried_files, environment_values
from contractforge.odcs.published_columns import PublishedColumns
from contractforge.odcs.reading import read_tables
from contractforge.odcs.remainder import Values, split
from contractforge.odcs.standard import API_VERSION, contract_of, schema_errors
from contractforge.odcs.tables import tables_of
from contractforge.odcs.write_governance import described, people, service_levels
from contractforge.odcs.write_rules import RuleWriter
from contractforge.odcs.yaml_text import filled, plain
from contractforge.unique_names import claim_name


@dataclass(frozen=True)
class Exported:
    bundle: Bundle
    path: str
    """The bundle's folder and stem, from the project's root."""
    columns: PublishedColumns

    @property
    def warnings(self) -> list[str]:
        stem, untyped = self.bundle.stem, [name for name, each in self.columns.types.items() if each is None]
        remedy = "declare columns or source.read.schema, or load the table first"
        found = []
        if not self.columns.are_all_named:
            found.append(f"{stem}: only the columns that the bundle names are listed; {remedy}")
        if untyped:
            found.append(f"{stem}: {', '.join(untyped)}: the type is not known, and is given as string; {remedy}")
        if Path(_source_path(self.bundle) or "").is_absolute():
            found.append(f"{stem}: source.path is absolute and outside the project, and is exported as written")
        return found


def export_contract(exported: Sequence[Exported], project: Project, version: str) -> Values:
    """One contract, with a table for each bundle."""
    named = _by_table_name(exported)
    bundles = {name: each.bundle for name, each in named.items()}
    tables, levels = [], list[Values]()
    for name, each in named.items():
        tables.append(table := _table(name, each))
        (rules := RuleWriter(each.bundle, table)).write()
        table |= custom.entry(custom.BUNDLE, {"format": custom.FORMAT, "bundle": each.path})
        levels += [*service_levels(each.bundle, name), *rules.service_levels]
    document = _heading(list(bundles.values()), project, version) | {"schema": tables} | people(bundles)
    document |= filled({"slaProperties": levels})
    if files := carried_files(project, bundles.values()):
        document |= custom.entry(custom.PROJECT, files)
    _add_remainders(document, exported)
    if errors := schema_errors(document):
        path, message = errors[0]
        raise InternalError(f"the export fails the standard's JSON Schema at {'.'.join(map(str, path))}: {message}")
    return document


def _by_table_name(exported: Sequence[Exported]) -> dict[str, Exported]:
    counts, taken = Counter(each.bundle.target.table for each in exported), set[str]()
    return {
        claim_name(each.bundle.target.table if counts[each.bundle.target.table] == 1 else each.bundle.stem, taken): each
        for each in exported
    }


def _heading(bundles: list[Bundle], project: Project, version: str) -> Values:
    only = bundles[0] if len(bundles) == 1 else None
    homes = dict.fromkeys(bundle.target.parts[:2] for bundle in bundles)
    domains = {bundle.ingestion.domain for bundle in bundles}
    name = project.settings.name or ".".join(next(iter(homes)))
    return filled(
        {
            "apiVersion": API_VERSION,
            "kind": "DataContract",
            "id": str(only.written_target) if only else name,
            "name": only.target.table if only else name,
            "version": version,
            "status": "active",
            "domain": domains.pop() if len(domains) == 1 else None,
            "description": filled({"purpose": only.ingestion.description if only else project.settings.description}),
            "servers": [
                {
                    "server": f"{catalog}.{schema}",
                    "type": "custom",
                    "format": "delta",
                    "catalog": catalog,
                    "schema": schema,
                }
                for catalog, schema in homes
            ],
        }
    )


def _table(name: str, exported: Exported) -> Values:
    bundle = exported.bundle
    annotations = bundle.annotations or Annotations()
    heading = {"name": name, "physicalName": bundle.target.table, "logicalType": "object", "physicalType": "table"}
    description = filled({"description": bundle.ingestion.description}) | described(annotations.table)
    return heading | description | filled({"properties": _properties(exported)})


def _properties(exported: Exported) -> list[Values]:
    ingestion, annotations = exported.bundle.ingestion, exported.bundle.annotations or Annotations()
    traits = ingestion.mode.traits
    # Consumers need the technical columns that tell current rows from closed ones.
    technical = {name: each for name, each in traits.columns.items() if traits.current_flag and name != "row_hash"}
    key = [name.lower() for name in (*(ingestion.keys or ingestion.grain), *(["valid_from"] * traits.keeps_history))]
    partitions = [name.lower() for name in ingestion.extensions.databricks.partition_columns]
    required = {name.lower() for name in ingestion.identifying_columns}
    required |= {name.lower() for name, column in ingestion.columns.items() if not column.nullable}
    annotated = {name.lower(): each for name, each in annotations.columns.items()}
    properties = []
    for name, sql_type in (exported.columns.types | technical).items():
        lower = name.lower()
        # The standard's JSON Schema takes no column without a logical type.
        column: Values = {"name": name, **(type_fields(sql_type) if sql_type else {"logicalType": "string"})}
        column |= {"required": True} if lower in required else {}
        column |= {"primaryKey": True, "primaryKeyPosition": key.index(lower) + 1} if lower in key else {}
        if lower in partitions:
            column |= {"partitioned": True, "partitionKeyPosition": partitions.index(lower) + 1}
        column |= described(annotated.get(lower, ColumnAnnotations()))
        if name in technical or sql_type is None:
            column |= custom.entry(custom.COLUMN, "technical" if name in technical else "untyped")
        properties.append(column)
    return properties


def _source_path(bundle: Bundle) -> str | None:
    """`source.path`, made relative to the project's root if it is inside the project."""
    path = bundle.ingestion.source.path
    local = Path((path or "").removeprefix("file://"))
    return local.relative_to(bundle.root).as_posix() if local.is_relative_to(bundle.root) else path


def _bundle_values(bundle: Bundle) -> Values:
    """The bundle's keys, with connections, defaults, query files and table refs resolved."""
    values: Values = plain(bundle.resolved)
    values["target"] |= dict(zip(("catalog", "schema", "table"), bundle.written_target.parts, strict=True))
    values["source"] |= filled({"path": _source_path(bundle)})
    if windowing := bundle.ingestion.execution.windowing:  # or the importing project's zone would stand in for UTC
        values["execution"][bundle.ingestion.execution.path[1]]["timezone"] = windowing.timezone
    values.pop("environment", None)
    if own := bundle.locator.data.get("environment"):
        values["environment"] = environment_values(own)
    return values


def _add_remainders(document: Values, exported: Sequence[Exported]) -> None:
    notes = Notes()
    tables = tables_of(contract_of(document, "the export", notes), ("main", "bronze"), set(), notes)
    for written, each, reading in zip(document["schema"], exported, read_tables(tables, notes).values(), strict=True):
        own, implied = split(_bundle_values(each.bundle), reading)
        remainder = written["customProperties"][0]["value"]
        remainder |= {} if each.bundle.ingestion.columns else {"declares_columns": False}
        remainder |= {} if each.columns.is_complete else {"has_all_columns": False}
        remainder |= filled({"own": own, "implied": implied})
