"""A private Airflow's long-running processes. `airflow standalone` would open log servers on every interface."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Self, TypeVar

import httpx

from contractforge.errors import TransientError, UsageError
from contractforge_provider.local.private_airflow import PrivateAirflow

T = TypeVar("T")
PASSWORDS_FILE = "simple_auth_manager_passwords.json.generated"
_SECONDS_TO_STOP = 15
_SECONDS_FOR_THE_LOCK = 60
"""SQLite waits 5 seconds for a lock by default, and the scheduler exits if that is not enough."""


def _answers(address: str) -> bool:
    return httpx.get(address, trust_env=False).is_success


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Services:
    """While it is entered, two API servers, the scheduler and the DAG processor run, on loopback alone.

    Tasks have an API server of their own. Airflow writes a user's action to its audit log on the event loop. If a
    task's request to the same server holds SQLite's one write lock, it needs that loop to commit, and the two wait for
    each other until the user's request fails.
    """

    def __init__(
        self, airflow: PrivateAirflow, port: int, roles: Mapping[str, str], *, prefix: str = "", triggerer: bool = False
    ) -> None:
        self.address = f"http://127.0.0.1:{port}{prefix}"
        self._airflow, self._home, self._port = airflow, airflow.home, port
        while (tasks_port := _free_port()) == port:
            pass
        self._for_tasks = f"http://127.0.0.1:{tasks_port}{prefix}/execution/"
        self._commands = {
            "api-server": ["api-server", "--apps", "core"],
            "task-api-server": ["api-server", "--apps", "execution", "--port", str(tasks_port)],
            "dag-processor": ["dag-processor"],
            "scheduler": ["scheduler", "--skip-serve-logs"],
            **({"triggerer": ["triggerer", "--skip-serve-logs"]} if triggerer else {}),
        }
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._settings = {
            "AIRFLOW__API__PORT": str(port),
            "AIRFLOW__API__BASE_URL": self.address + "/",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": self._for_tasks,
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{name}:{role}" for name, role in roles.items()),
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": str(_SECONDS_FOR_THE_LOCK),
        }

    def _environment(self, name: str) -> dict[str, str]:
        """The service's variables.

        The UI's API server has a shorter lock timeout, so that it fails before the scheduler does.
        """
        seconds = _SECONDS_FOR_THE_LOCK // 3 if name == "api-server" else _SECONDS_FOR_THE_LOCK
        database = {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self._home}/airflow.db?timeout={seconds}"}
        return self._settings | database | self._airflow.environment

    def __enter__(self) -> Self:
        try:
            socket.create_server(("127.0.0.1", self._port)).close()
        except OSError as error:
            raise UsageError(
                f"port {self._port} can't be used ({os.strerror(error.errno or 0)}); pass --port"
            ) from None
        try:
            for name, command in self._commands.items():
                with (self._home / f"{name}.log").open("wb") as log:
                    self._processes[name] = subprocess.Popen(
                        [sys.executable, "-m", "airflow", *command],
                        env=self._environment(name),
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
            # The tasks' server builds its routes at its first request, which takes longer than a task would wait.
            for health in (f"{self._for_tasks}health", f"{self.address}/api/v2/monitor/health"):
                self.wait_for(partial(_answers, health))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(signal.SIGTERM)
        self.stop(signal.SIGKILL)

    def stop(self, how: signal.Signals) -> None:
        for process in self._processes.values():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, how)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))

    def wait_for(self, find: Callable[[], T | None], seconds: float = 300) -> T:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if gone := next((name for name, process in self._processes.items() if process.poll() is not None), None):
                raise TransientError(f"Airflow's {gone} has stopped; see {self._home / gone}.log")
            with suppress(httpx.TransportError):
                if found := find():
                    return found
            time.sleep(0.5)
        raise TransientError(f"Airflow was not ready in {seconds:.0f} s; its logs are in {self._home}")

    def password(self, user: str) -> str:
        """The user's password, which Airflow generates at its first start."""
        return str(json.loads((self._home / PASSWORDS_FILE).read_text(encoding="utf-8"))[user])

    def client(self, user: str) -> httpx.Client:
        client = httpx.Client(base_url=f"{self.address}/api/v2", timeout=60, trust_env=False)
        answer = client.post(f"{self.address}/auth/token", json={"username": user, "password": self.password(user)})
        client.headers["Authorization"] = f"Bearer {answer.raise_for_status().json()['access_token']}"
        return client
