"""The checks of a Databricks workspace, in order."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.backends.databricks.backend import DatabricksWorker
from contractforge.backends.databricks.sql_warehouse import SqlWarehouse
from contractforge.doctor import secrets, sources
from contractforge.doctor.databricks import privileges
from contractforge.doctor.databricks.compute import COMPUTE, SQL_WAREHOUSE, check_compute, check_sql_warehouse
from contractforge.doctor.databricks.grants import Grants
from contractforge.doctor.databricks.needs import Need, needs_of, volume_at
from contractforge.doctor.databricks.secret_scopes import check_secret_scopes
from contractforge.doctor.databricks.sources import check_job_sources, source_volumes
from contractforge.doctor.databricks.targets import check_targets
from contractforge.doctor.databricks.volume import VOLUME, check_volume
from contractforge.doctor.deadline import within
from contractforge.doctor.findings import SIGN_IN, Check, Finding, Status
from contractforge.doctor.set_up import SetUp
from contractforge.doctor.source_tables import source_tables
from contractforge.errors import ContractError, UsageError

_JOB, _PRIVILEGES = Check("databricks", "a job"), Check(privileges.AREA, "Unity Catalog")
_SIGN_IN_REMEDY = (
    "check the workspace's address and the token or service principal: DATABRICKS_HOST and DATABRICKS_TOKEN, "
    "a profile, or in Airflow the connection that databricks_conn_id names"
)


def check_workspace(set_up: SetUp) -> Iterator[Finding]:
    backend, seconds = set_up.workspace.backend, set_up.options.timeout_seconds
    assert isinstance(backend, DatabricksWorker)
    yield (sign_in := SIGN_IN.run(lambda: f"as {within(seconds, lambda: _principal(backend))}", _SIGN_IN_REMEDY))
    if sign_in.status is Status.FAILED:
        yield from (check.skipped(sign_in) for check in _after_sign_in(set_up))
        return
    warehouse, api = backend.sql_warehouse, backend.sql_warehouse.api
    yield (queried := check_sql_warehouse(warehouse, backend.settings, seconds))
    grants = Grants(warehouse, can_query=queried.status is Status.OK)
    if set_up.options.for_access:
        yield from _check_privileges(set_up, warehouse, grants, [])
        return
    yield (compute := check_compute(api, backend.settings, grants.is_member))
    yield _JOB.not_checked("none is started, so the right to run it and its libraries are unknown", sources.DRY_RUN)
    staging = _staging_folder(set_up)
    volume = volume_at(staging) if isinstance(staging, str) else None
    volumes = [*([Need(volume, ("READ VOLUME", "WRITE VOLUME"))] if volume else []), *source_volumes(set_up)]
    yield from (audited := list(_check_privileges(set_up, warehouse, grants, volumes)))
    yield from check_targets(set_up, audited, compute)
    refused = _refusals(audited)
    if isinstance(staging, Finding):
        yield staging
    else:
        yield from [VOLUME.skipped(refused[str(volume)])] if str(volume) in refused else check_volume(api, staging)
    yield from check_secret_scopes(api, set_up)
    yield from source_tables(set_up)[1]
    yield from check_job_sources(api, set_up, refused)


def _principal(backend: DatabricksWorker) -> str:
    return backend.sql_warehouse.api.principal


def _after_sign_in(set_up: SetUp) -> list[Check]:
    if set_up.options.for_access:
        return [SQL_WAREHOUSE, _PRIVILEGES]
    named = [Check(secrets.AREA, reference) for reference in secrets.secret_users(set_up)]
    return [SQL_WAREHOUSE, COMPUTE, _PRIVILEGES, VOLUME, *named, *(s.check for s in sources.distinct_sources(set_up))]


def _staging_folder(set_up: SetUp) -> str | Finding:
    """The staging path, or a finding. Without a project, a missing Volume only warns: applying access needs none."""
    try:
        return set_up.workspace.jobs.volume
    except UsageError as error:
        if set_up.loader is None and not set_up.workspace.settings.databricks_volume:
            return VOLUME.warning("none is named, so access can be applied but nothing loaded", str(error))
        return VOLUME.failed("none is named, or not by its path", str(error))


def _check_privileges(set_up: SetUp, warehouse: SqlWarehouse, grants: Grants, more: list[Need]) -> Iterator[Finding]:
    try:
        needs = [*needs_of(set_up), *more]
    except ContractError as error:
        yield _PRIVILEGES.raised(error, "correct the project's functions")
        return
    audit = privileges.Audit(grants, warehouse.api.principal, creates_schemas=not set_up.options.for_access)
    yield from audit.findings(needs)


def _refusals(audited: list[Finding]) -> dict[str, Finding]:
    """The findings that block a Volume's check, by subject. Grants that are only unknown block nothing."""
    if not any(finding.status is Status.FAILED for finding in audited):
        return {}
    return {finding.subject: finding for finding in audited if finding.status is not Status.OK}
