"""A connection's test: the checks of `contractforge doctor`, as a verdict and one message."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from contractforge.context import RunContext
from contractforge.contracts.loading import Loader
from contractforge.doctor.examination import examine
from contractforge.doctor.findings import SIGN_IN, Finding, Status
from contractforge.doctor.set_up import Options
from contractforge.errors import UsageError
from contractforge.redaction import Secrets
from contractforge.workspace import Workspace

_ROLES = ("loader", "access")
_WORST_FIRST = (Status.FAILED, Status.WARNING, Status.NOT_CHECKED)
_MOST_CHARACTERS = 2000
"""Airflow truncates the message of a test that ran on a worker to this length."""
_CUT = "\n... and more; contractforge doctor prints all of it"


def run_test(
    open_workspace: Callable[[Path, str | None], Workspace],
    secrets: Secrets,
    extras: Mapping[str, Any],
    is_for_access: bool,
) -> tuple[bool, str]:
    if (role := extras.get("test_role") or _ROLES[is_for_access]) not in _ROLES:
        raise UsageError(f"test_role must be {' or '.join(_ROLES)}")
    project = extras.get("test_project")
    loader = Loader(str(project), extras.get("test_env") or None) if project else None
    root, warehouse = (loader.project.root, loader.project.default_warehouse) if loader else (Path.cwd(), None)
    workspace = open_workspace(root, warehouse)
    findings = list(examine(lambda: workspace, loader, Options(RunContext(secrets=secrets), role == "access")))
    signed_in = [each.message for each in findings if (each.subject, each.status) == (SIGN_IN.subject, Status.OK)]
    lines = [_line(each) for status in _WORST_FIRST for each in findings if each.status is status]
    message = "\n".join([", ".join([workspace.describe(), *signed_in]), *lines])
    if len(message) > _MOST_CHARACTERS:
        message = message[: _MOST_CHARACTERS - len(_CUT)].rpartition("\n")[0] + _CUT
    return all(each.status is not Status.FAILED for each in findings), message


def _line(finding: Finding) -> str:
    remedy = f". Remedy: {finding.remedy}" if finding.remedy else ""
    return " ".join(f"{finding.status.label.capitalize()}: {finding.subject}: {finding.message}{remedy}".splitlines())
