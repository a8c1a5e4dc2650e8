"""Rebuilds an exported table's bundle, applying the edits made to the standard's fields since the export."""

from __future__ import annotations

from contextlib import suppress

from pydantic import ValidationError

from contractforge.contracts.bundle import SIBLINGS
from contractforge.contracts.documents import without
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.quality import QualityRules
from contractforge.contracts.rule_names import choices
from contractforge.odcs.notes import Notes
from contractforge.odcs.reading import PRIMARY_KEY
from contractforge.odcs.remainder import Values, merge
from contractforge.odcs.tables import Remainder, Table
from contractforge.odcs.yaml_text import plain


def restored(table: Table, remainder: Remainder, reading: Values, notes: Notes) -> Values:
    own, implied = remainder.own, remainder.implied

    def unapplied(key: str) -> None:
        notes.to_say.append(f"{table.name}: something was removed from {key}, and may still be in the bundle elsewhere")

    values: Values = plain(merge(own, implied, reading, unapplied))
    values.pop(PRIMARY_KEY, None)
    before, now = implied.get("columns", {}), reading.get("columns", {})
    if not remainder.declares_columns:
        values.pop("columns", None)
        _edit_undeclared_columns(values, before, now, remainder.has_all_columns)
    elif "columns" in values:
        values["columns"] = {name: column for name, column in values["columns"].items() if name in now}
    if (key := reading.get(PRIMARY_KEY, [])) != implied.get(PRIMARY_KEY, []):
        _edit_key(values, implied.get(PRIMARY_KEY, []), key, table, notes)
    _keep_required(values, now)
    _edit_severities(values, implied, reading)
    _only_propose_new_grants(values, remainder, table, notes)
    return values


def _extend(values: Values, rule: str, names: list[str]) -> None:
    if names:
        listed = values.setdefault("quality_rules", {}).setdefault(rule, [])
        listed += [name for name in names if name.lower() not in map(str.lower, listed)]


def _edit_undeclared_columns(values: Values, before: Values, now: Values, has_all_columns: bool) -> None:
    """Apply column edits to a bundle without `columns`. `before` has the columns that the export predicted.

    If the export knew every column, an edit of names or types makes the bundle declare them all.
    """
    retyped = {
        name: each["type"] for name, each in now.items() if name in before and each["type"] != before[name]["type"]
    }
    added = [name for name in now if name not in before]
    if has_all_columns and (retyped or now.keys() != before.keys()):
        listed = {name.lower() for name in values.get("quality_rules", {}).get("not_null", ())}
        # A column in not_null gets no `nullable: false`, which would override that rule's severity.
        values["columns"] = {
            name: {"type": each["type"]} if name.lower() in listed else each for name, each in now.items()
        }
    else:
        _extend(values, "required_columns", added)
        retyped |= {name: now[name]["type"] for name in added}
    derived = {name.lower() for name in values.get("transform", {}).get("derive", ())}
    if casts := {name: text for name, text in retyped.items() if name.lower() not in derived}:
        transform = values.setdefault("transform", {})
        if not transform.get("cast"):  # the bundle's own casts may be meant to round
            transform["exact_cast"] = True
        transform.setdefault("cast", {}).update(casts)


def _keep_required(values: Values, columns: Values) -> None:
    """Add a not_null rule for each `required` column that no rule, key or declaration enforces any longer."""
    with suppress(ValidationError):
        ingestion = Ingestion.model_validate(without(values, *SIBLINGS, "quality_rules"))
        declared = [name for name, column in ingestion.columns.items() if not column.nullable]
        enforced = {name.lower() for name in (*ingestion.identifying_columns, *declared)}
        required = [name for name, column in columns.items() if "nullable" in column]
        _extend(values, "not_null", [name for name in required if name.lower() not in enforced])


def _edit_key(values: Values, before: list[str], now: list[str], table: Table, notes: Notes) -> None:
    if [name.lower() for name in values.get("grain", ())] == [name.lower() for name in before]:
        values.pop("grain", None)
    if now and "merge_keys" in values:
        values["merge_keys"] = now
        notes.to_say.append(f"{table.name}: merge_keys is now {', '.join(now)}; a loaded table's key changes with it")
    elif now:
        values["grain"] = now
        _extend(values, "not_null", [name for name in now if name not in before])
    elif "merge_keys" in values:
        notes.to_say.append(
            f"{table.name}: the primary key was removed, and merge_keys is kept; choose a mode without it"
        )


def _edit_severities(values: Values, implied: Values, reading: Values) -> None:
    """Abort on rules that were edited from warning to error, and drop the severities of removed rules."""
    rules = values.get("quality_rules", {})
    before, now = (each.get("quality_rules", {}).get("severities", {}) for each in (implied, reading))
    raised = {name: "abort" for name, severity in before.items() if severity == "warn" and name not in now}
    severities = raised | rules.pop("severities", {})
    with suppress(ValidationError):  # the check of the written bundle reports it
        names = choices(Ingestion.model_construct(quality_rules=QualityRules.model_validate(rules)))  # type: ignore[call-arg]
        severities = {name: severity for name, severity in severities.items() if name.lower() in names}
    if severities:
        rules["severities"] = severities


def _only_propose_new_grants(values: Values, remainder: Remainder, table: Table, notes: Notes) -> None:
    def pairs(grants: list[Values]) -> set[tuple[str, str]]:
        return {(grant.get("principal", ""), each) for grant in grants for each in grant.get("privileges", ())}

    access = values.get("access", {})
    if pairs(access.get("grants", [])) - pairs(remainder.own.get("access", {}).get("grants", [])):
        if access.get("mode") != "ignore":
            access["mode"] = "validate_only"
        notes.to_say.append(
            f"{table.name}: roles were added, so the grants are only proposed; review them, and set mode: apply"
        )
