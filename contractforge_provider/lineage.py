"""A load as OpenLineage datasets. This module is imported only when the OpenLineage provider asks for lineage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset, InputDataset, OutputDataset
from openlineage.client.facet_v2 import (
    data_quality_assertions_dataset,
    output_statistics_output_dataset,
    schema_dataset,
    symlinks_dataset,
)

from contractforge.contracts.bundle import Bundle
from contractforge.contracts.names import TableName
from contractforge.errors import ContractForgeError
from contractforge.redaction import Secrets
from contractforge.results import StepResult
from contractforge.sources.base import SourceKind, dataset_at
from contractforge.sources.connected import connected
from contractforge.workspace import Workspace


def _table(name: TableName, workspace: Workspace) -> tuple[str, str]:
    if workspace.folder:
        return dataset_at(str(workspace.folder / "/".join(name.parts)))
    host = urlsplit(workspace.jobs.api.client.config.host).hostname if workspace.capabilities.submits_jobs else None
    return f"databricks://{host}" if host else "contractforge", str(name)


def _sources(bundle: Bundle, workspace: Workspace, secrets: Secrets) -> Iterator[tuple[str, str]]:
    """The input datasets, as the contract writes them, so a secret in an address stays a placeholder."""
    source = bundle.ingestion.source
    yield from (_table(name, workspace) for name in bundle.reads)
    try:
        source = connected(source, secrets)
    except ContractForgeError:  # the load has failed for the same reason
        return
    if isinstance(source, SourceKind) and (dataset := source.dataset(bundle.root)):
        namespace, name = dataset
        yield from ((namespace, each) for each in (name.split(",") if namespace.startswith("kafka://") else [name]))


def lineage_of(
    bundle: Bundle, workspace: Workspace, result: StepResult, secrets: Secrets | None = None
) -> OperatorLineage[Dataset, Any]:
    described = {
        name.lower(): c.description for name, c in (bundle.annotations.columns if bundle.annotations else {}).items()
    }
    fields = [
        schema_dataset.SchemaDatasetFacetFields(each["name"], each["type"], described.get(each["name"].lower()))
        for each in result.records.get("columns", ())
    ]
    assertions = [
        data_quality_assertions_dataset.Assertion(rule["rule_name"], success=rule["status"] == "PASSED")
        for rule in result.records.get("quality", ())
    ]
    quality = data_quality_assertions_dataset.DataQualityAssertionsDatasetFacet(assertions)
    inputs: list[Dataset] = [
        # The rules judge the rows on their way in, and OpenLineage has this facet on inputs alone.
        InputDataset(*name, inputFacets={"dataQualityAssertions": quality} if assertions else {})
        for name in _sources(bundle, workspace, secrets or Secrets())
    ]
    consulted = (table for table in bundle.consults if table not in bundle.reads)
    inputs += [InputDataset(*_table(table, workspace)) for table in consulted]
    name = symlinks_dataset.Identifier("contractforge", str(bundle.target), "TABLE")
    statistics = output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(rowCount=result["rows_written"])
    output = OutputDataset(
        *_table(bundle.target, workspace),
        facets={"symlinks": symlinks_dataset.SymlinksDatasetFacet([name])}
        | ({"schema": schema_dataset.SchemaDatasetFacet(fields)} if fields else {}),
        outputFacets={"outputStatistics": statistics},
    )
    return OperatorLineage(inputs=inputs, outputs=[] if result["dry_run"] else [output])
