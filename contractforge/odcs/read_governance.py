"""A contract's descriptions, team, service levels and roles, as annotations, operations and access."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, get_args

from open_data_contract_standard.model import SchemaObject, SchemaProperty, ServiceLevelAgreementProperty, Team

from contractforge.contracts.annotations import PiiType
from contractforge.contracts.operations import OWNER_ROLES
from contractforge.contracts.quality import parse_age
from contractforge.odcs import custom
from contractforge.odcs.column_types import TIMES, parts_of
from contractforge.odcs.notes import Notes, UnenforceableError
from contractforge.odcs.read_relationships import column_at
from contractforge.odcs.rule_set import RuleSet
from contractforge.odcs.tables import Field, Table, find_table
from contractforge.odcs.yaml_text import filled

RUNBOOK = "runbook"
FREQUENCIES = {"hourly": (1, "h"), "daily": (1, "d"), "weekly": (7, "d"), "monthly": (1, "month")}
_MINUTES = {
    "ms millisecond": 1 / 60_000, "s sec second": 1 / 60, "m min minute": 1, "h hr hour": 60, "d day": 1440,
    "w week": 10_080, "mo month": 43_200, "y yr year": 525_600,
}  # fmt: skip
_UNITS = {form: minutes for names, minutes in _MINUTES.items() for n in names.split() for form in (f"{n}s", n)} | {
    "ms": 1 / 60_000
}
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
    """Values are withheld by column, so a personal field makes its whole column personal."""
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


def _about(table: Table, entries: Iterable[Any] | None) -> Iterator[Any]:
    for entry in entries or ():
        names = custom.value_of(entry, custom.TABLES)
        if not isinstance(names, list) or any(table.is_called(str(name)) for name in names):
            yield entry


def operations_of(rules: RuleSet) -> dict[str, Any]:
    """A latency of a column also becomes a rule."""
    table, notes, team = rules.table, rules.notes, rules.table.contract.team
    values: dict[str, Any] = {"groups": [team.name]} if isinstance(team, Team) and team.name else {}
    for member in _about(table, team.members if isinstance(team, Team) else team):
        role = _ROLES.get(re.sub(r"\W+", "_", (member.role or "").lower()))
        if not (member.username or "").strip() or member.dateOut or not (role or member.role == "Contact"):
            notes.leave("team members who are no current owner", member.username or member.name or "?")
        elif role and role not in values:
            values[role] = member.username
        else:
            values.setdefault("owners", []).append(member.username)
    for channel in _about(table, table.contract.support):
        if channel.channel == RUNBOOK and channel.url:
            values["runbook_url"] = channel.url
        elif values.setdefault("support_group", channel.channel) != channel.channel or channel.url:
            notes.leave("support addresses and further channels", channel.channel)
    for level in table.contract.slaProperties or ():
        _add_service_level(rules, level, values)
    return values


def _minutes(value: Any, unit: str | None) -> float:
    text = f"{value} {unit or ''}".strip()
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]+)", text.lower())
    if found and found[2] in _UNITS and float(found[1]):
        return float(found[1]) * _UNITS[found[2]]
    return parse_age(text).total_seconds() / 60


def _elements(rules: RuleSet, written: str) -> list[Field | None]:
    """The parts of this table that a service level is about. None stands for the whole table."""
    table, found = rules.table, list[Field | None]()
    for element in (part.strip() for part in written.split(",")):
        if not element or find_table(element, table, rules.tables) is table:
            found.append(None)
        elif len(table.contract.schema_ or ()) == 1 and (field := table.find(element)):
            found.append(field)
        elif not find_table(element, table, rules.tables):
            try:
                holder, field = column_at(element, table, rules.tables)
                found += [field] if holder is table else []
            except UnenforceableError as error:
                rules.notes.not_enforced.append(
                    f"a service level's element: {error}, so it is taken for the whole table"
                )
                holder_named = find_table(element.partition(".")[0], table, rules.tables)
                found += [None] if holder_named in (None, table) else []
    return found


def _add_service_level(rules: RuleSet, level: ServiceLevelAgreementProperty, values: dict[str, Any]) -> None:
    table, name = rules.table, (level.property or "").lower()
    if name not in ("latency", "ly", "freshness", "frequency", "fy"):
        return rules.notes.leave("slaProperties", level.property or "")
    for field in _elements(rules, level.element or table.contract.slaDefaultElement or ""):
        if name in ("frequency", "fy"):
            word = str(level.value).lower()
            with suppress(ValueError):
                minutes = _minutes(level.value, level.unit)
                word = next((key for key, every in FREQUENCIES.items() if _minutes(*every) == minutes), word)
            if word in FREQUENCIES:
                values["expected_frequency"] = word
            else:
                rules.notes.leave("slaProperties", f"frequency of {level.value} {level.unit or ''}".strip())
            continue
        with rules.or_listed(f"{table.name}: {name}"):
            whole = math.ceil(_minutes(level.value, level.unit))
            if field is None or not table.remainder:
                values["freshness_sla_minutes"] = min(whole, values.get("freshness_sla_minutes", whole))
            if field and (field.type.kind not in TIMES or "freshness" in rules.values):
                raise UnenforceableError(f"only one date or time is checked for its age, and {field.name} is not it")
            if field:
                rules.values["freshness"] = {"column": field.name, "max_age": age_text(whole)}
    return None


def age_text(minutes: int) -> str:
    size, unit = next(pair for pair in ((1440, "day"), (60, "hour"), (1, "minute")) if minutes % pair[0] == 0)
    return f"{minutes // size} {unit}{'s' if minutes != size else ''}"


def grants_of(table: Table, notes: Notes) -> list[dict[str, Any]]:
    granted: dict[str, list[str]] = {}
    on_servers = [role for server in table.contract.servers or () for role in server.roles or ()]
    for role in _about(table, [*(table.contract.roles or ()), *on_servers]):
        words = set(re.findall(r"[a-z]+", (role.access or "").lower()))
        writes, reads = words & {"write", "readwrite", "rw", "modify"}, words & {"read", "readonly", "ro", "select"}
        if not (writes or reads) or not role.role.strip() or not role.role.isprintable():
            notes.leave("roles that neither read nor write", role.role)
        elif writes or role.role not in granted:
            granted[role.role] = ["SELECT", "MODIFY"] if writes else ["SELECT"]
        if role.firstLevelApprovers or role.secondLevelApprovers:
            notes.leave("approvers of roles", role.role)
    return [{"principal": principal, "privileges": privileges} for principal, privileges in granted.items()]
