"""Airflow's API server, scheduler and DAG processor as real processes, on loopback."""

import json
import signal
import socket
import time
from contextlib import contextmanager, suppress

import httpx

from contractforge_provider.local.services import PASSWORDS_FILE, Services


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


def heard_of_the_pause(airflow, run_id):
    """Airflow fails an approval that is answered before the scheduler has heard of its pause."""
    lines = (airflow.home / "scheduler.log").read_text().splitlines()
    return any("Received executor event" in line and f"task_id='approve', run_id='{run_id}'" in line for line in lines)


@contextmanager
def running(airflow, users, *, parallelism=2, **options):
    """Yields a logged-in client for each user, given as name: role. A user's password is its name."""
    (airflow.home / PASSWORDS_FILE).write_text(json.dumps({name: name for name in users}))
    airflow.environment |= {
        "AIRFLOW__CORE__PARALLELISM": str(parallelism),
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    }
    with Services(airflow, free_port(), users, **options) as services:
        try:
            yield {name: services.client(name) for name in users}
        finally:
            services.stop(signal.SIGKILL)
