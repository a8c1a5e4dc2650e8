"""The tutorial as a new user follows it: installed in a new environment, and from an empty folder."""

import json
import shutil
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import pytest

from tests.manual import tutorial
from tests.prerequisites import require
from tests.projects import REPOSITORY, Project
from tests.servers.chromium import chromium

pytestmark = pytest.mark.slow


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def lend_bytecode(venv):
    """Saves compiling Airflow again. Python ignores bytecode whose source has another size or time."""
    ours, theirs = Path(sysconfig.get_path("purelib")), next(venv.glob("lib/python*/site-packages"))
    for cache in ours.rglob("__pycache__"):
        if (copy := theirs / cache.relative_to(ours)).parent.is_dir():
            shutil.copytree(cache, copy, dirs_exist_ok=True)


def install_and_follow_the_tutorial(requirement, in_airflow, tmp_path, monkeypatch):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv", "--constraint", REPOSITORY / "constraints.txt", requirement)
    lend_bytecode(tmp_path / "venv")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)
    command = tmp_path / "venv/bin/contractforge"
    tutorial.follow(command, monkeypatch, in_airflow)

    rows = Project(tmp_path / "shop").rows("customer_id", "country", table="main.crm.customers")
    assert rows == [(1, "PT"), (2, "NL"), (3, "FR"), (4, "ES")]
    [bundle] = json.loads(subprocess.check_output([command, "airflow", "run", "--json"]))["bundles"]
    assert (bundle["ingest"]["dag_id"], bundle["validate_access"]["status"]) == ("contractforge_shop", "SUCCESS")


def test_the_wheel_runs_the_tutorial_with_its_clicks_in_airflow(tmp_path, monkeypatch):
    require(shutil.which("chromium"), "needs Chromium")
    uv("build", "--wheel", "--out-dir", tmp_path, REPOSITORY)
    with chromium() as browser:
        clicks = partial(tutorial.approve_in_the_browser, browser)
        install_and_follow_the_tutorial(next(tmp_path.glob("*.whl")), clicks, tmp_path, monkeypatch)


def test_a_git_url_runs_the_tutorial(tmp_path, monkeypatch):
    require((REPOSITORY / ".git").exists(), "needs a git clone")
    url = f"git+{REPOSITORY.as_uri()}"
    install_and_follow_the_tutorial(url, tutorial.approve_through_the_api, tmp_path, monkeypatch)
