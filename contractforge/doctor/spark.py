"""Spark's checks run in a process of their own.

A JVM can't be unloaded, keeps the settings that it started with, and may wait for a repository or a master for ever.
None of that may happen to the caller, which can be Airflow's API server.
"""

from __future__ import annotations

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from contractforge.backends.base import SparkBackend
from contractforge.contracts.bundle import packed
from contractforge.doctor import sources
from contractforge.doctor.findings import Check, Finding, Status, first_failure
from contractforge.doctor.probes import probe_place, remove_probes, written_folders
from contractforge.doctor.set_up import SetUp, placeholders_in
from contractforge.doctor.source_tables import absent_table, source_tables
from contractforge.doctor.sources import DistinctSource
from contractforge.doctor.spark_request import CATALOG, DELTA, SESSION, STAGING, Request, Source, SourceTable
from contractforge.doctor.tables import FEATURES
from contractforge.errors import UsageError

_TIMEOUT_FACTOR = 20
"""The process may take this many times the timeout of one request, since a first start downloads jars."""
_SECONDS_TO_CLEAN_UP = 60
_MADE_BY_SPARK = ("spark-warehouse", "artifacts")
_CAUSES = re.compile(
    r"unresolved dependency: [^\s\]]+: not found|download failed: \S+|UnsupportedClassVersionError"
    r"|Could not create the Java Virtual Machine|Invalid (?:initial|maximum) heap size|Could not parse Master URL"
    r"|Master must either be yarn or start with [\w, ]+|All masters are unresponsive|Failed to connect to master"
)
"""The only parts of Spark's output that are shown. The rest may quote settings that hold credentials."""


def _checks(set_up: SetUp, asked: Sequence[DistinctSource]) -> list[Check]:
    staging = [STAGING] if set_up.workspace.settings.spark_staging else []
    if set_up.workspace.folder:
        return [SESSION, *staging, DELTA, *(source.check for source in asked)]
    tables = (Check(sources.AREA, str(table)) for table in source_tables(set_up)[0])
    features = [FEATURES] if set_up.loading else []
    return [SESSION, *staging, DELTA, CATALOG, *features, *tables, *(source.check for source in asked)]


def skip_spark(set_up: SetUp, asked: Sequence[DistinctSource], cause: Finding) -> list[Finding]:
    return [check.skipped(cause) for check in _checks(set_up, asked)]


def check_spark(set_up: SetUp, asked: Sequence[DistinctSource], may_write: bool) -> list[Finding]:
    """`asked` are the sources that Spark reads itself. `may_write` is false if the folder's own checks failed."""
    backend, seconds = set_up.workspace.backend, set_up.options.timeout_seconds
    assert isinstance(backend, SparkBackend)
    try:
        folders = [
            written_folders(set_up, backend.folder)[0] if may_write and backend.folder else None,
            backend.staging_folder,
        ]
    except UsageError as error:
        failure = STAGING.raised(error, "correct spark_staging")
        return [failure, *(check.skipped(failure) for check in _checks(set_up, asked) if check != STAGING)]
    probes = [probe_place(folder, seconds) if folder else None for folder in folders]
    try:
        with _without_new_folders():
            found, output, ending = _run_in_subprocess(
                _request(set_up, asked, *(str(p) if p else None for p in probes))
            )
    finally:
        left = remove_probes([probe for probe in probes if probe])
    if causes := list(dict.fromkeys(_CAUSES.findall(output))):
        found = [_with_causes(each, causes) for each in found]
    answered = {Check(each.area, each.subject) for each in found}
    cause = first_failure(each for each in found if each.area != sources.AREA)
    for check in (check for check in _checks(set_up, asked) if check not in answered):
        if cause:
            found.append(check.skipped(cause))
        else:
            remedy = "check spark_master and, on a closed network, spark_repository or spark_jars; or raise --timeout"
            found.append(cause := _with_causes(check.failed(f"Spark's process {ending}", remedy), causes))
    return [*found, *left]


def _with_causes(finding: Finding, causes: Sequence[str]) -> Finding:
    if finding.subject != SESSION.subject or finding.status is not Status.FAILED or not causes:
        return finding
    return replace(finding, message=f"{finding.message} ({'; '.join(causes)})")


def _request(set_up: SetUp, asked: Sequence[DistinctSource], probe: str | None, staging_probe: str | None) -> Request:
    named = {name for source in asked for name in placeholders_in(source.bundle, "secret")}
    tables = {} if set_up.workspace.folder else source_tables(set_up)[0]
    return Request(
        root=str(set_up.workspace.project_root),
        settings=asdict(set_up.workspace.settings),
        bundles=[packed(bundle) for bundle in set_up.bundles],
        sources=[
            Source(source.bundle.stem, source.check, dict(set_up.context_of(source.bundle).parameters))
            for source in asked
        ],
        tables=[SourceTable(table, absent_table(set_up, table, stems)) for table, stems in tables.items()],
        secrets={name: set_up.options.context.secrets.resolve(name) for name in named},
        timeout_seconds=set_up.options.timeout_seconds,
        for_access=set_up.options.for_access,
        probe=probe,
        staging_probe=staging_probe,
    )


@contextmanager
def _without_new_folders() -> Iterator[None]:
    """Remove the empty folders that Spark creates in the working directory, which its relative paths need."""
    absent = [folder for name in _MADE_BY_SPARK if not (folder := Path(name).absolute()).exists()]
    try:
        yield
    finally:
        for folder in absent:
            with suppress(OSError):
                folder.rmdir()


def _run_in_subprocess(request: Request) -> tuple[list[Finding], str, str]:
    """The findings, Spark's own output, and how the process ended."""
    seconds = _TIMEOUT_FACTOR * request.timeout_seconds
    command = [sys.executable, "-P", "-m", "contractforge.doctor.spark_session"]
    with tempfile.TemporaryFile() as answers, tempfile.TemporaryFile() as output:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=answers, stderr=output, env=environment, start_new_session=True
        )
        try:
            process.communicate(json.dumps(asdict(request), default=str).encode(), seconds)
            ending = f"ended with status {process.returncode}"
        except subprocess.TimeoutExpired:
            ending = f"gave no answer within {seconds:g} seconds"
        finally:
            _stop(process)
        answers.seek(0)
        output.seek(0)
        lines = [line for line in answers if line.startswith(b'{"area"') and line.endswith(b"\n")]
        return list(map(TypeAdapter(Finding).validate_json, lines)), output.read().decode(errors="replace"), ending


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Give the process time to drop its probe, and then end its process group, which includes the JVM."""
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_CLEAN_UP)
    finally:
        process.kill()
        if os.name == "posix":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGTERM)
        process.wait()
