"""The product as a new user gets it: in a new environment, and from an empty folder."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.prerequisites import require
from tests.projects import REPOSITORY
from tests.provider.running_airflow import free_port

pytestmark = pytest.mark.slow


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def lend_bytecode(venv):
    """Saves compiling Airflow again. Python ignores bytecode whose source has another size or time."""
    ours, theirs = Path(sysconfig.get_path("purelib")), next(venv.glob("lib/python*/site-packages"))
    for cache in ours.rglob("__pycache__"):
        if (copy := theirs / cache.relative_to(ours)).parent.is_dir():
            shutil.copytree(cache, copy, dirs_exist_ok=True)


def installed_and_run(requirement, tmp_path):
    """Returns the command, and the folder that it has run a project in."""
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", "--constraint", REPOSITORY / "constraints.txt", requirement)
    lend_bytecode(tmp_path / "venv")
    command, folder = tmp_path / "venv/bin/contractforge", tmp_path / "empty"
    folder.mkdir()
    (folder / "people.csv").write_text("id;joined\n1;2024-01-31\n2;2024-02-01\n")

    def run(*arguments):
        return json.loads(subprocess.check_output([command, *arguments, "--json"], cwd=folder))

    run("init", "people.csv", "--target", "main.hr.people")
    assert run("run")["bundles"][0]["ingest"]["rows_inserted"] == 2
    [bundle] = run("airflow", "run")["bundles"]
    assert (bundle["ingest"]["dag_id"], bundle["validate_access"]["status"]) == ("contractforge_empty", "SUCCESS")
    return command, folder


def test_the_wheel_runs_a_project_serves_its_pages_and_stops_cleanly(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, REPOSITORY)
    command, folder = installed_and_run(next(tmp_path.glob("*.whl")), tmp_path)
    arguments = [command, "airflow", "serve", "--json", "--port", str(free_port())]
    server = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE)
    try:
        login = json.loads(server.stdout.readline())
        with httpx.Client(base_url=login["url"].partition("/plugin")[0], trust_env=False, timeout=60) as client:
            token = client.post("/auth/token", json={"username": login["user"], "password": login["password"]}).json()
            page = client.get("/contractforge/", headers={"Authorization": f"Bearer {token['access_token']}"}).text
        assert "main.hr.people" in page.replace("<wbr>", "")
        assert "Succeeded" in page
        children = subprocess.check_output(["pgrep", "-P", str(server.pid)]).split()
    finally:
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
    for child in children:
        with suppress(ProcessLookupError):
            os.kill(int(child), 0)
            pytest.fail("a process of Airflow's is left")


def test_a_git_url_runs_a_project(tmp_path):
    require((REPOSITORY / ".git").exists(), "needs a git clone")
    installed_and_run(f"git+{REPOSITORY.as_uri()}", tmp_path)
