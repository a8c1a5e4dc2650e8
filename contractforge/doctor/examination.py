"""Every check of a set-up, in order. A check that depends on one that failed is reported as not checked."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from contractforge.contracts.loading import Loader
from contractforge.doctor.bundles import check_bundles, check_parameters
from contractforge.doctor.embedded import check_embedded
from contractforge.doctor.erasure_key import KEY, check_erasure_key
from contractforge.doctor.findings import Check, Finding, Status, first_failure, listed
from contractforge.doctor.folder import check_folder
from contractforge.doctor.java import check_java
from contractforge.doctor.secrets import check_secrets
from contractforge.doctor.set_up import Options, SetUp
from contractforge.doctor.source_tables import check_source_tables, source_tables
from contractforge.doctor.sources import DistinctSource, check_sources, distinct_sources, obstacle
from contractforge.doctor.spark import check_spark, skip_spark
from contractforge.doctor.tables import FEATURES, check_features
from contractforge.doctor.versions import check_extra, check_versions
from contractforge.storage.locations import cloud_of
from contractforge.workspace import Workspace

SETTINGS = Check("settings", "engine and warehouse")
_RIGHTS = Check("privileges", "the targets and control tables")
_THE_REST = Check("settings", "the engine, the warehouse, secrets and sources")


def examine(open_workspace: Callable[[], Workspace], loader: Loader | None, options: Options) -> Iterator[Finding]:
    """Yield redacted findings. Probes are removed before each yield, so the caller may stop at any point."""
    for finding in _findings(open_workspace, loader, options):
        redact = options.context.secrets.redact
        yield replace(finding, message=redact(finding.message), remedy=finding.remedy and redact(finding.remedy))


def _findings(open_workspace: Callable[[], Workspace], loader: Loader | None, options: Options) -> Iterator[Finding]:
    yield from check_versions()
    try:
        workspace = open_workspace()
        _hide_credentials(workspace, options)
    except Exception as error:
        yield (failure := SETTINGS.raised(error, "correct the option, the connection's extra or the variable"))
        yield _THE_REST.skipped(failure)
        return
    bundles, project = check_bundles(loader, workspace.capabilities)
    set_up = SetUp(workspace, options, bundles, loader)
    engine = "databricks" if workspace.capabilities.submits_jobs else "spark" if _uses_spark(set_up) else None
    yield from (libraries := list(check_extra(engine)) if engine else [])
    for cloud in [] if workspace.capabilities.submits_jobs else _clouds(set_up):
        yield from check_extra(cloud)
    yield SETTINGS.ok(workspace.describe())
    yield from project
    yield from check_parameters(set_up)
    check = _on_databricks if workspace.capabilities.submits_jobs else _on_this_machine
    yield from check(set_up, first_failure(libraries))


def _hide_credentials(workspace: Workspace, options: Options) -> None:
    """Register the settings' credentials for redaction. Raises if the storage or Spark options are not valid JSON."""
    for name, value in (workspace.settings.store_options | workspace.settings.spark_options).items():
        if any(word in name.lower() for word in ("key", "secret", "token", "password")) and len(value) > 5:
            options.context.secrets.hide(value)


def _uses_spark(set_up: SetUp) -> bool:
    """In a folder, access is applied without Spark."""
    return set_up.workspace.capabilities.runs_spark and not (set_up.workspace.folder and set_up.options.for_access)


def _clouds(set_up: SetUp) -> list[str]:
    paths = [str(set_up.workspace.folder), *(bundle.ingestion.source.path or "" for bundle in set_up.loading)]
    return sorted(set(filter(None, map(cloud_of, paths))))


def _on_databricks(set_up: SetUp, wrong_library: Finding | None) -> Iterator[Finding]:
    if wrong_library:
        yield Check("databricks", "the workspace").skipped(wrong_library)
        return
    from contractforge.doctor.databricks.workspace import check_workspace

    yield from check_workspace(set_up)


def _on_this_machine(set_up: SetUp, wrong_library: Finding | None) -> Iterator[Finding]:
    folder = set_up.workspace.folder
    yield from (warehouse := list(check_folder(set_up, folder)) if folder else [])
    yield from (secrets := list(check_secrets(set_up)))
    sources = distinct_sources(set_up)
    obstacles = [obstacle(set_up, source, secrets) for source in sources]
    ready = [source for source, found in zip(sources, obstacles, strict=True) if found is None]
    if folder:
        yield check_embedded(set_up.workspace)
    if _uses_spark(set_up):
        may_write = bool(warehouse) and warehouse[0].status is Status.OK
        yield from _on_spark(set_up, [each for each in ready if each.is_read_through_spark], wrong_library, may_write)
        ready = [each for each in ready if not each.is_read_through_spark]
    if folder and not first_failure(warehouse[:1]):
        yield from check_erasure_key(set_up)
    elif any(bundle.ingestion.subject_columns for bundle in set_up.loading):
        yield KEY.not_checked("the erasures on record were not read", "a dry run of a bundle with subjects shows it")
    if folder and set_up.loading:
        yield FEATURES.skipped(failure) if (failure := first_failure(warehouse[:1])) else check_features(set_up)
    elif not folder and set_up.bundles:
        homes = (".".join(parts) for each in set_up.bundles for parts in (each.target.parts[:2], each.evidence_home))
        yield _RIGHTS.not_checked(f"Spark doesn't say who may write in {listed(homes)}", "a first load shows it")
    yield from filter(None, obstacles)
    yield from check_sources(set_up, ready)
    yield from check_source_tables(set_up, first_failure(warehouse[:1])) if folder else source_tables(set_up)[1]


def _on_spark(
    set_up: SetUp, sources: list[DistinctSource], wrong_library: Finding | None, may_write: bool
) -> Iterator[Finding]:
    yield from (java := [] if set_up.workspace.settings.spark_remote else [check_java(set_up.options.timeout_seconds)])
    failure = wrong_library or first_failure(java)
    yield from skip_spark(set_up, sources, failure) if failure else check_spark(set_up, sources, may_write)
