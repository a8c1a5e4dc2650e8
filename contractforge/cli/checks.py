"""What `run` and `replay` do about quality rules: take `--accept`, offer it, and list a dry run's results."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from contractforge.context import RunContext

if TYPE_CHECKING:
    from contractforge.contracts.bundle import Bundle
    from contractforge.results import StepResult


def accepting(context: RunContext, bundles: Mapping[str, Bundle | None]) -> RunContext:
    from contractforge.steps.accepting import login_name, require_known

    require_known(context.accept, bundles)
    return replace(context, accepted_by=login_name()) if context.accept else context


def rules_of_a_dry_run(bundle: Bundle | None, result: StepResult) -> dict[str, list[dict[str, Any]]]:
    """To add to the step's JSON."""
    from contractforge.steps.rule_findings import rule_findings

    return {"rules": rule_findings(bundle, result)} if result.get("dry_run") else {}


def print_checks(bundle: Bundle | None, result: StepResult, *, quiet: bool, with_stem: bool = False) -> None:
    from contractforge.steps.accepting import acceptable
    from contractforge.steps.rule_findings import as_line

    for finding in () if quiet else rules_of_a_dry_run(bundle, result).get("rules", ()):
        click.echo(f"    rule {as_line(finding)}")
    if rules := acceptable(bundle, result):
        names = (f"{result.bundle}:{rule}" if with_stem else rule for rule in rules)
        options = " ".join(f"--accept {shlex.quote(name)}" for name in names)
        click.echo(f"    To let it pass anyway, run it again and add {options}", err=True)
