"""What `run` prints, and `--jobs`."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from contractforge.cli import progress
from contractforge.cli.help import EXAMPLES
from contractforge.cli.main import main
from contractforge.steps import side_by_side
from contractforge.steps.run_request import RunRequest

SQL = "{{type: sql, query: 'SELECT * FROM main.s.{}'}}".format


@pytest.fixture
def half_broken(project):
    project.bundle("a", extra="mode: overwrite\nquality_rules: {min_rows: 3}")
    project.bundle("b", SQL("a"), "mode: overwrite")
    project.bundle("c", extra="mode: overwrite\naccess: {grants: [{principal: team, privileges: [SELECT]}]}")
    project.bundle("d", SQL("c"), "mode: overwrite")
    return project


def lines(result):
    return [" ".join(re.sub(r"\[.*?\]| in [\d.]+ s.*", "", line).split()) for line in result.stdout.splitlines()]


def test_a_line_for_each_table_and_a_summary_that_says_what_is_left(half_broken):
    result = half_broken.cli("run", status=1)
    assert lines(result) == [
        "FAILED main.s.a ingest failed",
        "SUCCESS main.s.c 2 read: 2 inserted; access: 1 pending",
        "HELD UP main.s.b it waits for a",
        "SUCCESS main.s.d 2 read: 2 inserted",
        "",
        "2 succeeded, 1 failed, 1 held up",
        "To run only what is left: --select a b",
    ]
    assert "--accept a:min_rows" in result.stderr
    assert lines(half_broken.cli("run", "--select", "a", "b", "--accept", "a:min_rows"))[-1] == "1 succeeded, 1 warned"
    assert re.search(r"\n  annotate +SUCCESS", half_broken.cli("run", "-s", "c", "--verbose").stdout)


def test_long_work_shows_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.001)
    with progress.working("orders"):
        while "Still working. orders: " not in capsys.readouterr().err:
            time.sleep(0.01)
    capsys.readouterr()
    time.sleep(0.02)
    assert capsys.readouterr().err == ""


def test_the_help_lists_every_command_by_job_with_an_example_that_parses(project):
    listed = project.cli("--help").stdout
    assert "From plug-ins" not in listed
    assert set(EXAMPLES) == {*main.commands, "airflow"}
    for name, examples in EXAMPLES.items():
        assert f"$ contractforge {examples[0]}\n" in listed
        for example in examples:
            assert f"contractforge {example}\n" in project.cli(name, "--help").stdout
            assert "Usage:" in project.cli(*shlex.split(example), "--help").stdout


@pytest.mark.slow
def test_jobs_give_the_results_of_one_process(half_broken, tmp_path):
    def outcomes(*options):
        bundles = half_broken.json("run", *options, status=2)["bundles"]
        return [(b["bundle"], b["status"], b.get("ingest", {}).get("rows_inserted"), list(b)) for b in bundles]

    half_broken.bundle("e", extra="mode: nonsense")
    assert outcomes("--jobs", "3") == outcomes("--warehouse", tmp_path / "alone")
    assert len(half_broken.rows(table="main.s.d")) == 2
    assert sorted(half_broken.evidence("runs", "bundle", "status")) == [
        ("a", "FAILED"),
        ("c", "SUCCESS"),
        ("d", "SUCCESS"),
    ]


MEETING = """
    import os, time
    from pathlib import Path

    def meet(own, other):
        Path(own + ".new").write_text(str(os.getpid()))
        Path(own + ".new").rename(own)
        for _ in range(2400):
            if Path(other).exists():
                yield {"id": 1}
                return
            time.sleep(0.05)
        raise RuntimeError("alone")
"""


def meeting(project, stem, other):
    project.write("python/meeting.py", MEETING)
    files = f"{{own: {project.root}/{stem}.pid, other: {project.root}/{other}.pid}}"
    project.bundle(stem, f"{{type: python, function: 'meeting:meet', arguments: {files}}}", "mode: overwrite")


@pytest.mark.slow
def test_independent_bundles_really_run_at_once(project):
    meeting(project, "a", "b")
    meeting(project, "b", "a")
    project.cli("run", "--threads", "2")
    assert project.rows("id", table="main.s.a") == project.rows("id", table="main.s.b") == [(1,)]


@pytest.mark.slow
@pytest.mark.parametrize("mishap", ["a worker dies", "ctrl-c", "the command is killed"])
def test_no_worker_outlives_a_mishap(project, mishap):
    meeting(project, "a", "go")
    meeting(project, "b", "go")
    command = [sys.executable, "-m", "contractforge", "run", "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        files = [project.root / "a.pid", project.root / "b.pid"]
        while not all(file.exists() for file in files):
            assert run.poll() is None, run.stderr.read()
            time.sleep(0.05)
        if mishap == "ctrl-c":
            os.killpg(run.pid, signal.SIGINT)
        else:
            os.kill(int(files[0].read_text()) if mishap == "a worker dies" else run.pid, signal.SIGKILL)
        said = run.communicate(timeout=60)[1]  # the workers hold the pipe open too
    assert run.returncode != 0
    assert "Traceback" not in said
    assert ("a process has died" in said) == (mishap == "a worker dies")
    project.write("go.pid", "")
    project.cli("run")
    assert project.rows("id", table="main.s.a") == [(1,)]


def test_a_worker_that_was_idle_at_ctrl_c_starts_no_load(project, monkeypatch):
    project.bundle("a")
    monkeypatch.setattr(side_by_side, "_worker", [])
    monkeypatch.setattr(side_by_side, "_interrupts", [])
    handler = signal.getsignal(signal.SIGINT)
    try:
        side_by_side._set_up_worker(RunRequest(project.root), None)
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            side_by_side._run_in_worker("a", None, {})
    finally:
        signal.signal(signal.SIGINT, handler)


def test_jobs_are_refused_on_a_local_spark(half_broken):
    assert "--jobs would start a Spark" in half_broken.cli("run", "-j", "2", "--engine", "spark", status=2).stderr


def test_a_failed_window_does_not_hide_the_windows_that_loaded(project):
    window = "{column: day, every: 1 day, start: 2026-03-01, end: 2026-03-03}"
    project.write("rows.csv", "id,day\n1,2026-03-01\n")
    project.bundle("a", extra=f"mode: replace\nquality_rules: {{min_rows: 1}}\nexecution: {{window: {window}}}")
    assert "2 windows (1 failed): 1 read: 1 inserted; ingest failed" in project.cli("run", status=1).stdout


def test_a_bundle_in_another_folder_is_suggested(project):
    project.bundle("a", folder="silver")
    assert "Did you mean 'silver/a'?" in project.cli("replay", "a", status=2).stderr


def test_a_column_that_left_the_source_comes_with_the_way_out(project):
    project.bundle("a", extra="mode: overwrite\ncolumns: {id: string, email: string, region: string}")
    project.cli("run")
    project.write("rows.csv", "id,mail,region\n1,a,eu\n")
    assert "give it renamed_from under columns" in project.cli("run", status=2).stderr
