"""A contract's descriptions, team and roles, as annotations, operations and access."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from open_data_contract_standard.model import SchemaObject, SchemaProperty, Team

from contractforge.contracts.annotations import PiiType
from contractforge.contracts.operations import OWNER_ROLES
from contractforge.odcs import custom
from contractforge.odcs.column_types import parts_of
from contractforge.odcs.notes import Notes
from contractforge.odcs.read_service_levels import add_service_level
from contractforge.odcs.rule_set import RuleSet
from contractforge.odcs.tables import Table
from contractforge.odcs.yaml_text import filled

RUNBOOK = "runbook"
_SENSITIVITIES = ("public", "internal", "restricted", "confidential")
_PERSONAL = ("restricted", "confidential", "pii", "sensitive", "personal", "secret")
_ROLES = {role: role for role in OWNER_ROLES} | {"data_steward": "steward"}
_ROLES |= dict.fromkeys(("owner", "data_owner", "product_owner", "data_product_owner", "dpo"), "business_owner")


def _tags(written: Iterable[str] | None) -> dict[str, str]:
    pairs = (tag.partition(":") for tag in written or ())
    return {key.strip(): value.strip() for key, _, value in pairs if key.strip()}


def _described(element: SchemaObject | SchemaProperty, tags: dict[str, str]) -> dict[str, Any]:
    names = [element.businessName, *(each.synonym for each in element.synonyms or ())]
    aliases = list({name.lower(): name for name in names if name and name.strip()}.values())
    deprecated = {"deprecated": "true"} if element.deprecated else {}
    return filled({"description": element.description, "tags": tags | deprecated, "aliases": aliases})


def _is_personal(written: SchemaProperty) -> bool:
    """Whether the column or any of its nested fields is personal data, since values are redacted by whole column."""
    tags = {key.lower(): value.lower() for key, value in _tags(written.tags).items()}
    is_marked = tags.get("pii", "false") != "false" or (written.classification or "").lower() in _PERSONAL
    return is_marked or any(map(_is_personal, parts_of(written)))


def _column(written: SchemaProperty) -> dict[str, Any]:
    tags, level, pii = _tags(written.tags), (written.classification or "").lower(), None
    if _is_personal(written):
        kind = tags.pop("pii", "")
        kind = tags.pop("pii_type", kind)
        pii = {"type": kind} if kind in get_args(PiiType) and kind != "unknown" else {}
        pii |= {} if level in ("internal", "") else {"sensitivity": level if level in _SENSITIVITIES else "restricted"}
    if written.classification and (pii is None or level not in _SENSITIVITIES):
        tags["classification"] = written.classification
    if written.criticalDataElement:
        tags["critical_data_element"] = "true"
    return _described(written, tags) | ({} if pii is None else {"pii": pii})


def annotations_of(table: Table) -> dict[str, Any]:
    columns = filled({each.name: _column(each.written) for each in table.fields})
    described = _described(table.written, _tags(table.contract.tags) | _tags(table.written.tags))
    return filled({"table": described, "columns": columns})


def _entries_for(table: Table, entries: Iterable[Any] | None) -> Iterator[Any]:
    for entry in entries or ():
        names = custom.value_of(entry, custom.TABLES)
        if not isinstance(names, list) or any(table.is_called(str(name)) for name in names):
            yield entry


def operations_of(rules: RuleSet) -> dict[str, Any]:
    """The table's `operations`. A column's latency also adds a freshness rule to `rules`."""
    table, notes, team = rules.table, rules.notes, rules.table.contract.team
    values: dict[str, Any] = {"groups": [team.name]} if isinstance(team, Team) and team.name else {}
    for member in _entries_for(table, team.members if isinstance(team, Team) else team):
        role = _ROLES.get(re.sub(r"\W+", "_", (member.role or "").lower()))
        if not (member.username or "").strip() or member.dateOut or not (role or member.role == "Contact"):
            notes.leave("team members who are no current owner", member.username or member.name or "?")
        elif role and role not in values:
            values[role] = member.username
        else:
            values.setdefault("owners", []).append(member.username)
    for channel in _entries_for(table, table.contract.support):
        if channel.channel == RUNBOOK and channel.url:
            values["runbook_url"] = channel.url
        elif values.setdefault("support_group", channel.channel) != channel.channel or channel.url:
            notes.leave("support addresses and further channels", channel.channel)
    for level in table.contract.slaProperties or ():
        add_service_level(rules, level, values)
    return values


def grants_of(table: Table, notes: Notes) -> list[dict[str, Any]]:
    granted: dict[str, list[str]] = {}
    on_servers = [role for server in table.contract.servers or () for role in server.roles or ()]
    for role in _entries_for(table, [*(table.contract.roles or ()), *on_servers]):
        words = set(re.findall(r"[a-z]+", (role.access or "").lower()))
        writes, reads = words & {"write", "readwrite", "rw", "modify"}, words & {"read", "readonly", "ro", "select"}
        if not (writes or reads) or not role.role.strip() or not role.role.isprintable():
            notes.leave("roles that neither read nor write", role.role)
        elif writes or role.role not in granted:
            granted[role.role] = ["SELECT", "MODIFY"] if writes else ["SELECT"]
        if role.firstLevelApprovers or role.secondLevelApprovers:
            notes.leave("approvers of roles", role.role)
    return [{"principal": principal, "privileges": privileges} for principal, privileges in granted.items()]
