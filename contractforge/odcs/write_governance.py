"""Annotations, operations and grants as the standard's descriptions, team, support, service levels and roles."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from contractforge.contracts.access import ALL_PRIVILEGES
from contractforge.contracts.annotations import ColumnAnnotations, TableAnnotations
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.operations import Operations
from contractforge.odcs import custom
from contractforge.odcs.read_governance import RUNBOOK
from contractforge.odcs.read_service_levels import FREQUENCIES
from contractforge.odcs.remainder import Values
from contractforge.odcs.write_rules import latency
from contractforge.odcs.yaml_text import filled

_WRITING = {"MODIFY", "INSERT", "UPDATE", "DELETE", ALL_PRIVILEGES}


def described(annotations: TableAnnotations) -> Values:
    tags = [f"{key}:{value}" if value else key for key, value in annotations.tags.items()]
    pii = annotations.pii if isinstance(annotations, ColumnAnnotations) else None
    pii = pii if pii and pii.enabled else None
    return filled(
        {
            "description": annotations.description,
            "classification": pii.sensitivity if pii else None,
            "tags": [*tags, f"pii:{pii.type}"] if pii else tags,
            "synonyms": [{"synonym": name} for name in annotations.aliases],
            "deprecated": True if annotations.deprecated else None,
        }
    )


def _members(bundle: Bundle) -> Iterator[Values]:
    operations = bundle.operations or Operations()
    for role in ("business_owner", "technical_owner", "steward", "escalation_group"):
        if name := getattr(operations, role):
            yield {"username": name, "role": role.replace("_", " ").title()}
    contacts = dict.fromkeys(filter(None, [*operations.owners, bundle.ingestion.owner]))
    yield from ({"username": name, "role": "Contact"} for name in contacts)


def _channels(bundle: Bundle) -> Iterator[Values]:
    if bundle.operations and bundle.operations.support_group:
        yield {"channel": bundle.operations.support_group}
    if bundle.operations and bundle.operations.runbook_url:
        yield {"channel": RUNBOOK, "url": bundle.operations.runbook_url}


def _roles(bundle: Bundle) -> Iterator[Values]:
    for grant in bundle.access.grants if bundle.access else ():
        if _WRITING & set(grant.privileges) or "SELECT" in grant.privileges:
            yield {"role": grant.principal, "access": "write" if _WRITING & set(grant.privileges) else "read"}


def service_levels(bundle: Bundle, name: str) -> Iterator[Values]:
    operations = bundle.operations or Operations()
    if operations.freshness_sla_minutes:
        yield latency(operations.freshness_sla_minutes, name)
    if every := FREQUENCIES.get(operations.expected_frequency or ""):
        yield {"property": "frequency", "value": every[0], "unit": every[1], "element": name}


def people(bundles: Mapping[str, Bundle]) -> Values:
    """The contract's team, support and roles. They are contract-wide, so an entry for only some tables names them."""
    lists: dict[str, list[Values]] = {}
    for key, entries_of in (("members", _members), ("support", _channels), ("roles", _roles)):
        tables: dict[str, list[str]] = {}
        for name, bundle in bundles.items():
            for entry in entries_of(bundle):
                tables.setdefault(json.dumps(entry), []).append(name)
        lists[key] = [json.loads(entry) | _scope(names, len(bundles)) for entry, names in tables.items()]
    return filled({"team": filled({"members": lists.pop("members")}), **lists})


def _scope(names: list[str], count: int) -> Values:
    if len(set(names)) == count:
        return {}
    return {"description": f"Only for {', '.join(names)}.", **custom.entry(custom.TABLES, names)}
