"""The command that runs the contracts' tests."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING

import click

from contractforge.cli import options, output
from contractforge.cli.opening import selected_graph
from contractforge.errors import UsageError, suggestion

if TYPE_CHECKING:
    from contractforge.contracts.loading import Loader
    from contractforge.testing.outcome import Outcome
    from contractforge.testing.suite import Suite

_COLOURS = {"PASSED": "green", "FAILED": "red", "INVALID": "red"}


@click.command(cls=options.SelectingCommand)
@options.path
@options.selecting
@click.option("--name", "-k", "names", multiple=True, metavar="TEXT", help="Only the tests whose name holds this text.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the results as JUnit XML.")
@click.option("--jobs", type=click.IntRange(1, 61), metavar="N", help="Processes to run tests in.  [default: by cores]")
@options.parameters
@options.env
@click.option("--engine", metavar="NAME", help="embedded, or spark on this machine.  [default: embedded]")
@options.as_json
def test(
    path: Path,
    select: Sequence[str],
    exclude: Sequence[str],
    names: Sequence[str],
    junit: Path | None,
    jobs: int | None,
    parameters: dict[str, str],
    env: str | None,
    engine: str | None,
    as_json: bool,
) -> None:
    """Run the <bundle>.tests.yaml files, each test in a scratch warehouse."""
    from contractforge.testing.junit import as_junit
    from contractforge.testing.running_many import Request, engine_for_tests, run_suites
    from contractforge.testing.suite import open_tests

    if junit:
        _write(junit, None)
    request = Request(path, env, engine_for_tests(engine), parameters)
    loader, suites = open_tests(path, env)
    if select or exclude:
        graph = selected_graph(loader, select, exclude)
        output.warn(graph.warnings)
        if not (suites := [suite for suite in suites if suite.stem in graph.entries]):
            output.warn(["none of the selected bundles has tests"])
    else:
        output.warn(loader.project.warnings)
    if not (suites or select or exclude):
        stem = loader.single().stem if loader.names_one_bundle else "<bundle>"
        raise UsageError(f"no tests in {path}: write them in {stem}.tests.yaml, beside {stem}.ingestion.yaml")
    outcomes: list[Outcome] = []
    running = closing(run_suites(request, loader, _chosen(suites, names), jobs))
    for outcome in click.get_current_context().with_resource(running):
        if not as_json:
            _print(outcome, is_first=not outcomes or outcomes[-1].file != outcome.file)
        outcomes.append(outcome)
    counts = {name.lower(): Counter(each.verdict.value for each in outcomes)[name] for name in _COLOURS}
    status = 2 if counts["invalid"] else 1 if counts["failed"] else 0
    if junit:
        _write(junit, as_junit(outcomes))
    if as_json:
        tests = [each.as_json() for each in outcomes]
        output.print_json({"status": "FAILED" if status else "SUCCESS", **counts, "tests": tests})
    else:
        click.echo(", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "no tests")
    raise SystemExit(status)


def invalid_tests(loader: Loader, *, quiet: bool) -> list[dict[str, object]]:
    """For `validate`: print the problems of the tests files, and return them for its JSON."""
    if not loader.project.tests_files:
        return []
    from contractforge.testing.suite import find_suites

    problems: list[dict[str, object]] = []
    for suite in (each for each in find_suites(loader) if each.problems):
        if not quiet:
            click.echo(f"{suite.file}\n  {'tests':<16} {click.style('FAILED', fg='red')}")
        output.fail("\n".join(map(str, suite.problems)), "    ")
        problems += map(vars, suite.problems)
    return problems


def _chosen(suites: list[Suite], names: Sequence[str]) -> list[Suite]:
    """An invalid file is always reported, since it may hold the test that was asked for."""
    every = [each.case.name for suite in suites for each in suite.tests]

    def holds(name: str, text: str) -> bool:
        return text.lower() in name.lower() or fnmatchcase(name.lower(), text.lower())

    for text in () if any(suite.problems for suite in suites) else names:
        if not any(holds(name, text) for name in every):
            raise UsageError(f"no test's name holds '{text}'.{suggestion(text, every)}")
    for suite in suites if names else ():
        suite.tests = [each for each in suite.tests if any(holds(each.case.name, text) for text in names)]
    return suites


def _print(outcome: Outcome, *, is_first: bool) -> None:
    verdict = click.style(f"{outcome.verdict:<8}", fg=_COLOURS[outcome.verdict])
    place = f" ({outcome.file}:{outcome.line})" if outcome.faults or outcome.diff else ""
    lines = [outcome.bundle] * is_first + [f"  {verdict} {outcome.name}{place}"]
    text = "\n".join([*lines, *filter(None, [indent(outcome.report, "    ")])])
    encoding = sys.stdout.encoding or "utf-8"  # a Windows code page can't hold every character
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def _write(file: Path, content: bytes | None) -> None:
    """Without content, an earlier report is removed, so that CI can't show it for a run that never started."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if content is not None:
            file.write_bytes(content)
        elif file.is_file() and b"<testsuites" in file.read_bytes()[:200]:
            file.unlink()
    except OSError as error:
        raise UsageError(f"--junit: {file} can't be written: {error.strerror}") from None
