"""Airflow's API server, scheduler and DAG processor as real processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(find, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := find():
                return found
        time.sleep(0.5)
    raise TimeoutError


@contextmanager
def running(airflow, users, *, triggerer=False, parallelism=2):
    """Yields a logged-in client for each user, given as name: role."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    (airflow.home / "simple_auth_manager_passwords.json.generated").write_text(
        json.dumps({name: name for name in users})
    )
    environment = airflow.environment | {
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": address,
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{address}/execution/",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{name}:{role}" for name, role in users.items()),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__PARALLELISM": str(parallelism),
        "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    }
    processes = []
    try:
        commands = [["api-server"], ["dag-processor"], ["scheduler", "--skip-serve-logs"]]
        for command in commands + [["triggerer", "--skip-serve-logs"]] * triggerer:
            with (airflow.home / f"{command[0]}.log").open("wb") as log:
                arguments = [sys.executable, "-m", "airflow", *command]
                processes.append(
                    subprocess.Popen(arguments, env=environment, stdout=log, stderr=log, start_new_session=True)
                )
        clients = {name: httpx.Client(base_url=f"{address}/api/v2", timeout=60, trust_env=False) for name in users}
        for name, client in clients.items():
            login = {"username": name, "password": name}
            token = eventually(lambda: client.post(f"{address}/auth/token", json=login).json()["access_token"])  # noqa: B023
            client.headers["Authorization"] = f"Bearer {token}"
        yield clients
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
