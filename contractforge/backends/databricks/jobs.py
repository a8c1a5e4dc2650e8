"""Staging files in a Volume, and running the staged library as a one-off job."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from databricks.sdk import errors
from databricks.sdk.service import jobs
from databricks.sdk.service.files import FilesAPI

from contractforge.backends.databricks.api import Api
from contractforge.backends.databricks.wheel import ENTRY_POINT, library_wheel, pinned
from contractforge.errors import InternalError, PrivilegeError, UsageError
from contractforge.settings import Settings
from contractforge.unexpected import BUG

_ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")
_SERVERLESS_VERSION = "4"
_STANDARD_ACCESS = ("USER_ISOLATION", "DATA_SECURITY_MODE_STANDARD")


@dataclass(frozen=True)
class JobRun:
    url: str
    state: str
    """The life-cycle state while the run lasts, and then the result state."""
    has_ended: bool
    message: str
    task_run_id: int | None

    @property
    def has_failed(self) -> bool:
        return self.has_ended and self.state != "SUCCESS"


def _state_of(run: jobs.Run) -> tuple[str, str | None, str]:
    """The life-cycle state, the result and the message. `state` is deprecated, and `status` is to replace it."""
    if (state := run.state) and state.life_cycle_state:
        result = state.result_state.value if state.result_state else None
        return state.life_cycle_state.value, result, state.state_message or ""
    status = run.status or jobs.RunStatus()
    end = status.termination_details or jobs.TerminationDetails()
    return status.state.value if status.state else "PENDING", end.code.value if end.code else None, end.message or ""


class Jobs:
    def __init__(self, api: Api, settings: Settings) -> None:
        self.api = api
        self._settings = settings

    @property
    def volume(self) -> str:
        path = (self._settings.databricks_volume or "").removeprefix("dbfs:").rstrip("/")
        if not re.fullmatch(r"/Volumes(/[\w-][\w.-]*){3,}", path):
            raise UsageError(
                "name a Volume to stage loads in, such as /Volumes/main/ops/contractforge: "
                "databricks_volume, or CONTRACTFORGE_DATABRICKS_VOLUME"
            )
        return path

    @property
    def _files(self) -> FilesAPI:
        # `client.files` would send large files straight to cloud storage, which a worker may not reach.
        return FilesAPI(self.api.client.api_client)

    def put(self, path: str, content: BinaryIO) -> None:
        with self.api.errors():
            self._files.upload(f"{self.volume}/{path}", content, overwrite=True)

    def put_once(self, path: str, content: bytes) -> None:
        """For a file that is named by its content. It is never overwritten, since a job may be reading it."""
        if self.api.find(lambda _: self._files.get_metadata(f"{self.volume}/{path}")) is None:
            with self.api.errors(), suppress(errors.ResourceConflict):
                self._files.upload(f"{self.volume}/{path}", io.BytesIO(content), overwrite=False)

    def put_by_content(self, folder: str, content: bytes) -> str:
        self.put_once(path := f"{folder}/{hashlib.sha256(content).hexdigest()}.json", content)
        return path

    def get(self, path: str) -> bytes | None:
        with self.api.errors(), suppress(errors.NotFound):
            contents = self._files.download(f"{self.volume}/{path}").contents
            assert contents
            with contents:
                return contents.read()
        return None

    def remove(self, path: str) -> None:
        with self.api.errors(), suppress(errors.NotFound):
            self._files.delete(f"{self.volume}/{path}")

    def may_run_dedicated(self) -> bool:
        """False only on serverless, and on a cluster that is known to have the standard access mode."""
        if cluster_id := self._settings.databricks_cluster_id:
            with suppress(PrivilegeError):
                cluster = self.api.call("GET", "/api/2.1/clusters/get", query={"cluster_id": cluster_id})
                return cluster.get("data_security_mode") not in _STANDARD_ACCESS
            return True
        cluster = self._settings.job_cluster
        return bool(cluster) and cluster.get("data_security_mode") not in _STANDARD_ACCESS

    def _compute(self, wheel: str, extras: Sequence[str]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        settings = self._settings
        libraries = [{"whl": wheel}, *({"pypi": {"package": each}} for each in extras)]
        if settings.databricks_cluster_id and settings.job_cluster:
            raise UsageError("give databricks_cluster_id or databricks_job_cluster, not both")
        if settings.databricks_cluster_id:
            return {"existing_cluster_id": settings.databricks_cluster_id, "libraries": libraries}, []
        if settings.job_cluster:
            return {"new_cluster": settings.job_cluster, "libraries": libraries}, []
        version = str(settings.databricks_environment_version or _SERVERLESS_VERSION)
        spec = {"environment_version": version, "dependencies": [wheel, *extras]}
        environment = {"environment_key": "contractforge", "spec": spec}
        # Serverless would otherwise try a failed task again by itself.
        return {"environment_key": "contractforge", "disable_auto_optimization": True}, [environment]

    def submit(self, name: str, folder: str, token: str, extras: Sequence[str], timeout_seconds: int | None) -> int:
        """Returns the run's id. For a token that was used before, Databricks returns that run and starts none."""
        wheel = library_wheel()
        task, environments = self._compute(f"{self.volume}/packages/{wheel.file_name}", list(map(pinned, extras)))
        self.put_once(f"packages/{wheel.file_name}", wheel.content)
        call = {"package_name": wheel.package, "entry_point": ENTRY_POINT, "parameters": [f"{self.volume}/{folder}"]}
        body = {
            "run_name": name,
            "idempotency_token": token,
            "tasks": [{"task_key": "ingest", "python_wheel_task": call, "max_retries": 0, **task}],
            **({"environments": environments} if environments else {}),
            **({"timeout_seconds": timeout_seconds} if timeout_seconds else {}),
        }
        return int(self.api.call("POST", "/api/2.2/jobs/runs/submit", body=body)["run_id"])

    def look(self, run_id: int) -> JobRun:
        with self.api.errors():
            run = self.api.client.jobs.get_run(run_id)
        life, result, message = _state_of(run)
        return JobRun(
            url=run.run_page_url or "",
            state=result if life in _ENDED and result else life,
            has_ended=life in _ENDED,
            message=message,
            task_run_id=run.tasks[-1].run_id if run.tasks else None,
        )

    def error_of(self, run: JobRun) -> str:
        """Why a run ended without a result, such as a library that failed to install. Raises for an internal error."""
        cause = run.message
        if run.task_run_id:
            with suppress(OSError):
                cause = self.api.client.jobs.get_run_output(run.task_run_id).error or cause
        if bug := re.search(f"{BUG}.*", cause):
            raise InternalError(f"{bug[0]}. The Databricks run: {run.url}")
        return cause

    def cancel(self, run_id: int) -> None:
        with self.api.errors():
            self.api.client.jobs.cancel_run(run_id)
