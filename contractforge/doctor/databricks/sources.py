"""Checks of the sources that a Databricks job will read. Only some can be checked from the worker."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from contractforge.backends.databricks.api import Api
from contractforge.contracts.placeholders import fill
from contractforge.doctor.databricks.needs import Need, volume_at
from contractforge.doctor.databricks.volume import check_path
from contractforge.doctor.findings import Finding, Status
from contractforge.doctor.set_up import SetUp, placeholders_in
from contractforge.doctor.sources import DRY_RUN, DistinctSource, check_sources, distinct_sources, obstacle
from contractforge.storage.locations import is_url


def _why_not_checked(set_up: SetUp, source: DistinctSource) -> Finding | None:
    if placeholders_in(source.bundle, "secret"):
        return source.check.not_checked("it needs a secret, which only a job reads", DRY_RUN)
    return obstacle(set_up, source)


def _path(set_up: SetUp, source: DistinctSource) -> str:
    return str(fill(source.bundle.ingestion.source.path or "", set_up.context_of(source.bundle).placeholder))


def source_volumes(set_up: SetUp) -> Iterator[Need]:
    for source in distinct_sources(set_up):
        if not _why_not_checked(set_up, source) and (volume := volume_at(_path(set_up, source))):
            yield Need(volume, ("READ VOLUME",))


def check_job_sources(api: Api, set_up: SetUp, refused: Mapping[str, Finding]) -> Iterator[Finding]:
    """`refused` maps a securable's name to its privilege finding, for the findings that are not ok."""
    in_the_project, elsewhere = [], []
    for source in distinct_sources(set_up):
        if finding := _why_not_checked(set_up, source):
            yield finding
        elif volume := volume_at(path := _path(set_up, source)):
            cause, may_be_empty = refused.get(str(volume)), source.bundle.ingestion.source.tracks_files
            yield source.check.skipped(cause) if cause else check_path(api, source.check, path, may_be_empty)
        elif not path:
            elsewhere.append(source)
        elif is_url(path) or Path(path.removeprefix("file://")).is_absolute():
            yield source.check.not_checked("a job reads this path, with the cluster's files and sign-in", DRY_RUN)
        elif not _is_inside(source.bundle.root, path):
            yield source.check.failed(f"{path} is outside the project", "move it into the project, or into a Volume")
        else:
            in_the_project.append(source)
    yield from check_sources(set_up, in_the_project)
    yield from map(_seen_from_here, check_sources(set_up, elsewhere))


def _is_inside(root: Path, path: str) -> bool:
    return Path(os.path.normpath(root / path.removeprefix("project://").removeprefix("file://"))).is_relative_to(root)


def _seen_from_here(finding: Finding) -> Finding:
    """Soften a finding made on this machine. A job has another network, so its result may differ either way."""
    if finding.status is Status.NOT_CHECKED:
        return finding
    status = Status.WARNING if finding.status is Status.FAILED else Status.NOT_CHECKED
    message = f"a job has its own network. From this machine: {finding.message}"
    return replace(finding, status=status, message=message, remedy=finding.remedy or DRY_RUN)
