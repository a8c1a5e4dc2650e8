"""What `run` prints: a line for each table as it ends, and a summary."""

from __future__ import annotations

import shlex
from collections import Counter
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from contractforge.cli import output
from contractforge.cli.checks import print_checks, rules_of_a_dry_run
from contractforge.durations import spoken

if TYPE_CHECKING:
    from contractforge.contracts.graph import Graph
    from contractforge.contracts.loading import Entry
    from contractforge.steps.lifecycle import BundleRun

_IN_THE_SUMMARY = {
    "SUCCESS": "succeeded",
    "WARNED": "warned",
    "SKIPPED": "skipped",
    "FAILED": "failed",
    "HELD UP": "held up",
}
_WIDEST_NAME = 48


def table_label(entry: Entry) -> str:
    """The table, and also the bundle's name where that is not the table's."""
    if entry.target is None:
        return entry.stem
    return str(entry.target) + f" ({entry.stem})" * (entry.stem.lower() != entry.target.table)


def _outcome(run: BundleRun) -> str:
    if run.status != "SUCCESS":
        return "HELD UP" if run.waits_for else run.status
    load = next(step for step in run.steps if step.step == "ingest")
    if load["quality_status"] == "WARNED" or any(step.status == "WARNED" for step in run.steps):
        return "WARNED"
    return "SKIPPED" if load.status == "SKIPPED" and not load["dry_run"] else "SUCCESS"


def _summary(run: BundleRun) -> str:
    if run.waits_for:
        return f"it waits for {', '.join(run.waits_for)}"
    parts = []
    for step in run.steps:
        if step.error_message:
            parts += [step.summary()] if step.get("windows_loaded") else []
            parts.append(f"{step.step} failed")
        elif step.step == "ingest":
            parts.append(step.summary())
        elif left := [f"{step[name]} {name}" for name in ("pending", "drifted") if step.get(name)]:
            parts.append(f"access: {', '.join(left)}")
    return "; ".join(parts)


class RunReport:
    def __init__(self, graph: Graph, *, as_json: bool, by_step: bool) -> None:
        self._graph, self._as_json, self._by_step = graph, as_json, by_step
        self._runs: dict[str, BundleRun] = {}
        self._width = min(max(len(table_label(entry)) for entry in graph.entries.values()), _WIDEST_NAME)

    @property
    def count(self) -> int:
        return len(self._runs)

    @property
    def exit_status(self) -> int:
        return max((output.exit_status(run.error) for run in self._runs.values()), default=0)

    def add(self, run: BundleRun) -> None:
        stem = run.entry.stem
        self._runs[stem] = run
        if self._as_json or self._by_step:
            self._print_steps(run)
        else:
            self._print_line(run)
        if run.needs_loaded:
            output.warn([f"{stem} can't be tried until {', '.join(run.needs_loaded)} is loaded"], "  ")
        if run.tried_before:
            unseen = f"what {', '.join(run.tried_before)} would change"
            output.warn([f"{stem} was tried without {unseen}, so a real run may differ"], "  ")

    def _print_line(self, run: BundleRun) -> None:
        took = f"  [{spoken(timedelta(seconds=run.seconds))}]" if run.steps else ""
        click.echo(
            f"{output.status_word(_outcome(run))} {table_label(run.entry):<{self._width}}  {_summary(run)}{took}"
        )
        output.warn(dict.fromkeys(warning for step in run.steps for warning in step.warnings), "    ")
        for step in run.steps:
            if step.error_message:
                output.fail(step.error_message, "    ")
                print_checks(run.entry.bundle, step, quiet=True, with_stem=len(self._graph.entries) > 1)

    def _print_steps(self, run: BundleRun) -> None:
        if not self._as_json:
            click.echo(f"{run.entry.stem} -> {run.entry.target or '?'}")
        for step in run.steps:
            output.print_step(step, quiet=self._as_json)
            print_checks(run.entry.bundle, step, quiet=self._as_json, with_stem=len(self._graph.entries) > 1)
        if run.waits_for:
            output.fail(f"{run.entry.stem} did not run: it waits for {', '.join(run.waits_for)}", "  ")

    def finish(self, seconds: float, warehouse: str, *, is_dry_run: bool) -> None:
        runs = [self._runs[stem] for stem in self._graph.entries]
        if self._as_json:
            output.print_json(
                {"status": "FAILED" if self.exit_status else "SUCCESS", "bundles": list(map(_as_json, runs))}
            )
            return
        counts = Counter(map(_outcome, runs))
        listed = ", ".join(
            f"{counts[outcome]:,} {word}" for outcome, word in _IN_THE_SUMMARY.items() if counts[outcome]
        )
        click.echo(f"\n{'Dry run: ' * is_dry_run}{listed} in {spoken(timedelta(seconds=seconds))}. Tables: {warehouse}")
        if counts["HELD UP"] + counts["FAILED"] not in (0, len(runs)):
            left = " ".join(shlex.quote(run.entry.stem) for run in runs if run.error or run.waits_for)
            click.echo(f"To run only what is left: --select {left}")


def _as_json(run: BundleRun) -> dict[str, Any]:
    steps = {step.step: step.as_json() | rules_of_a_dry_run(run.entry.bundle, step) for step in run.steps}
    return {"bundle": run.entry.stem, "target_table": str(run.entry.target or ""), "status": run.status, **steps}
