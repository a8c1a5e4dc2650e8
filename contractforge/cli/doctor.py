"""The command that checks a set-up before the first load."""

from __future__ import annotations

import signal
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

from contractforge.cli import options, output
from contractforge.cli.opening import unused_parameters
from contractforge.context import RunContext
from contractforge.settings import Settings

if TYPE_CHECKING:
    from contractforge.doctor.findings import Finding

_COLOURS = {"OK": "green", "WARNING": "yellow", "FAILED": "red", "NOT_CHECKED": "cyan"}
_MARGIN = " " * 15


@click.command()
@options.path
@click.option("--access", "for_access", is_flag=True, help="Check the principal that applies access, not the loader.")
@options.timeout
@options.parameters
@options.on_tables
def doctor(
    path: Path,
    for_access: bool,
    timeout: float,
    parameters: dict[str, str],
    as_json: bool,
    env: str | None,
    engine: str | None,
    warehouse: str | None,
) -> None:
    """Check the engine, warehouse, privileges, secrets and sources."""
    from contractforge.contracts.graph import build_graph
    from contractforge.contracts.loading import Loader
    from contractforge.doctor.examination import examine
    from contractforge.doctor.findings import Status
    from contractforge.doctor.set_up import Options
    from contractforge.workspace import Workspace

    loader = Loader(path, env)
    has_project = bool(loader.project.file or loader.project.bundle_files)
    output.warn(unused_parameters(build_graph(loader), parameters) if has_project else ())
    chosen = Options(RunContext(parameters=parameters), for_access, timeout)
    findings: list[Finding] = []
    with _signals_as_interrupts():
        coming = examine(
            lambda: Workspace.of(loader.project, Settings(engine, warehouse)), loader if has_project else None, chosen
        )
        while finding := _next(coming):
            if not as_json:
                _print(finding, is_first_of_area=not findings or findings[-1].area != finding.area)
            findings.append(finding)
    counts = Counter(finding.status for finding in findings)
    if as_json:
        status = "FAILED" if counts[Status.FAILED] else "SUCCESS"
        output.print_json({"status": status, "findings": [asdict(finding) for finding in findings]})
    else:
        click.echo("\n" + ", ".join(f"{status.label}: {counts[status]}" for status in Status))
    raise SystemExit(1 if counts[Status.FAILED] else 0)


def _next(findings: Iterator[Finding]) -> Finding | None:
    with output.working("Checking"):
        return next(findings, None)


def _print(finding: Finding, *, is_first_of_area: bool) -> None:
    if is_first_of_area:
        click.secho(finding.area, bold=True)
    status = click.style(f"{finding.status.label:<12}", fg=_COLOURS[finding.status])
    click.echo(f"  {status} {indent(f'{finding.subject}: {finding.message}', _MARGIN).lstrip()}")
    if finding.remedy:
        click.echo(f"{_MARGIN}remedy: {indent(finding.remedy, _MARGIN + ' ' * 8).lstrip()}")


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """So that a probe is also removed when the process is terminated, or its terminal closed."""
    with ExitStack() as restore:
        for name in ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ():
            if (number := getattr(signal, name, None)) and signal.getsignal(number) is signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield
