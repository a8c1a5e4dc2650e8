"""Rendering a template into a response whose security policy allows no external resource and only its own script."""

from __future__ import annotations

import json
import math
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import yaml
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from contractforge.durations import spoken
from contractforge.erasure.text import AFTER_A_LIFT
from contractforge.impact.compatibility import Issue
from contractforge.plurals import counted
from contractforge.sizes import spoken_size
from contractforge.state.attempts import Attempt, Outcome
from contractforge_provider import addresses
from contractforge_provider.failures import erasure_advice, how_to_accept
from contractforge_provider.load_notes import acceptance_in
from contractforge_provider.ui import lineage_graph
from contractforge_provider.ui.attempts import ACCESS_STEPS
from contractforge_provider.ui.calendar import MOST_GAPS
from contractforge_provider.ui.database import Contract

T = TypeVar("T")
PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class Page(Generic[T]):
    everything: Sequence[T]
    asked: str
    size: int

    @property
    def count(self) -> int:
        return max(1, math.ceil(len(self.everything) / self.size))

    @property
    def number(self) -> int:
        return min(int(self.asked), self.count) if re.fullmatch("[1-9][0-9]{0,8}", self.asked) else 1

    @property
    def items(self) -> Sequence[T]:
        return self.everything[(self.number - 1) * self.size :][: self.size]


def _query(given: Mapping[str, object], **changed: object) -> str:
    return "?" + urlencode({key: value for key, value in {**given, **changed}.items() if value}, doseq=True)


def _contract_url(contract: Contract, *more: str) -> str:
    return addresses.in_ui(addresses.PAGES, "dags", contract.dag_id, "contracts", contract.group, *more)


def _evidence_url(attempt: Attempt) -> str:
    task = attempt.place
    if attempt.outcome is Outcome.AWAITING_APPROVAL:
        return addresses.of_task(*task[:4]) + "/required_actions"
    return addresses.of_run_evidence(*task[:2]) if attempt.step in ACCESS_STEPS else addresses.of_evidence(*task[:4])


def _breakable(name: str) -> Markup:
    """A name may break after a dot or a slash, and within a long part after an underscore, but never within a word."""
    parts = re.split(r"(?<=[./])|(?<=\S\()", name)
    pieces = (piece for part in parts for piece in (re.split(r"(?<=_)", part) if len(part) > 20 else [part]))
    return Markup("<wbr>").join(map(escape, pieces))


def _access_row_label(row: Mapping[str, Any]) -> tuple[str, str]:
    """The text and the tone for one row of the access control table."""
    if row["status"] == "APPLIED":
        done = {"revoke": "Revoked", "drop": "Removed", "grant": "Granted"}.get(row["action"], "Applied")
        return (done if row["applied_sql"] else "In effect"), "good"
    if row["error_message"]:
        return ("Not tried", "warn") if row["status"] == "DEFERRED" else ("Failed", "bad")
    if row["is_drift"]:
        return "Drifted", "bad"
    return ("Pending", "warn") if row["action"] != "none" else (row["drift_status"].capitalize(), "none")


def _rule_label(rule: Mapping[str, Any], result: Mapping[str, Any]) -> tuple[str, str]:
    """The text and the tone for one row of the quality control table, in a step with that result."""
    if rule["status"] != "FAILED":
        return rule["status"].capitalize(), "good" if rule["status"] == "PASSED" else "warn"
    if rule["rule_name"] in (stopped_by := result.get("stopped_by") or ()):
        return "Failed", "bad"
    if result.get("rows_quarantined"):
        return "Quarantined", "warn"
    return ("Would quarantine", "warn") if stopped_by else ("Failed", "bad")


def _moment(value: datetime | str) -> str:
    return f"{(datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _in_four_characters(count: int) -> str:
    """For a cell of the calendar: 987, 1.2k, 45k, 3.4M."""
    value = float(count)
    for suffix in ("", "k", "M", "G"):
        if value < 999.5:
            return f"{value:.1f}{suffix}" if suffix and value < 9.95 else f"{value:.0f}{suffix}"
        value /= 1000
    return f"{value:.0f}T"


def _watermark(stored: str | None) -> str:
    return ", ".join(str(each["value"]) for each in json.loads(stored).values()) if stored else "none"


def _issues(stored: str) -> list[tuple[str, bool]]:
    return [(str(Issue(*map(each.get, Issue._fields))), each["new"]) for each in json.loads(stored)]


_templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
_templates.globals |= {
    "addresses": addresses,
    "with_query": _query,
    "contract_url": _contract_url,
    "evidence_url": _evidence_url,
    "access_row_label": _access_row_label,
    "rule_label": _rule_label,
    "acceptance_in": acceptance_in,
    "how_to_accept": how_to_accept,
    "erasure_advice": erasure_advice,
    "after_a_lift": AFTER_A_LIFT,
    "graph": lineage_graph,
    "most_gaps": MOST_GAPS,
}
_templates.filters |= {
    "breakable": _breakable,
    "number": "{:,}".format,
    "short": _in_four_characters,
    "moment": _moment,
    "size": spoken_size,
    "duration": lambda seconds: spoken(timedelta(seconds=seconds)),
    "watermark": _watermark,
    "issues": _issues,
    "parsed": json.loads,
    "counted": counted,
    "words": lambda name: re.sub("[_-]", " ", name),
    "yaml": lambda value: yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=100),
}


def rendered(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    nonce = secrets.token_urlsafe()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-{nonce}'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'self'; base-uri 'none'"
    )
    headers = {"Content-Security-Policy": policy, **PRIVATE}
    return HTMLResponse(_templates.get_template(template).render(nonce=nonce, **values), status, headers)
