"""The impact of a change on every consumer, and what that does not establish."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from contractforge.impact.compatibility import Field, Published, Transition, Verdict

REPORT_FORMAT = 1


def described(field: Field | None) -> str:
    if field is None:
        return "absent"
    return ", ".join(filter(None, [field.type or "type unknown", field.unit, "" if field.nullable else "not null"]))


@dataclass(frozen=True)
class TableImpact:
    table: str
    before: Published
    after: Published
    verdicts: Sequence[Verdict]
    bundle: str | None = None
    digest_before: str | None = None
    digest_after: str | None = None
    unknown_because: str = ""
    reconciliation: Mapping[str, Any] | None = None
    """The latest result of reconciling the table with one that the proposed contract loaded."""

    @property
    def differences(self) -> Iterator[tuple[str, str, str]]:
        """What differs (a column, the grain or the bundle), before, and after."""
        before, after = self.before, self.after
        if after.is_removed:
            yield "the bundle", "loads the table", "removed"
            return
        if before.fields and after.fields:
            for key in sorted({*before.fields, *after.fields}):
                was, now = before.fields.get(key), after.fields.get(key)
                origins = now.renamed_from if now and not (was and was.renamed_from) else ()
                origin = next((before.fields[old].name for old in origins if old in before.fields), None)
                if described(was) != described(now) or origin:
                    note = f", renamed from {origin}" if origin else ""
                    yield (now or before.fields[key]).name, described(was), described(now) + note
        if set(map(str.lower, before.grain)) != set(map(str.lower, after.grain)):
            yield "the grain", ", ".join(before.grain) or "not stated", ", ".join(after.grain) or "not stated"


@dataclass(frozen=True)
class Report:
    tables: Sequence[TableImpact]
    against: str | None = None
    """What a project was compared with. A case file has none."""
    warnings: Sequence[str] = ()

    @property
    def verdicts(self) -> list[Verdict]:
        return [verdict for table in self.tables for verdict in table.verdicts]

    def fails(self, *, strict: bool) -> bool:
        return any(v.is_broken_by_the_change or (strict and v.is_incompatible) for v in self.verdicts)

    @property
    def rows_validated(self) -> bool:
        changed = [table for table in self.tables if table.digest_before != table.digest_after]
        return bool(changed) and all(t.reconciliation and t.reconciliation["status"] == "SUCCESS" for t in changed)

    @property
    def headline(self) -> str:
        verdicts = self.verdicts
        broken = sum(verdict.is_broken_by_the_change for verdict in verdicts)
        rest = [verdict for verdict in verdicts if not verdict.is_broken_by_the_change]
        old, unknown = sum(v.is_incompatible for v in rest), sum(v.transition is Transition.UNKNOWN for v in rest)
        parts = [f"This change breaks {broken} of {len(verdicts)} consumers." if broken else "No new break was found."]
        parts += [f"Already incompatible: {old}."] * bool(old) + [f"Unknown: {unknown}."] * bool(unknown)
        return " ".join(parts + ["No consumer is known."] * (not verdicts))

    @property
    def not_established(self) -> list[str]:
        rows = "That the rows are right: this compares schemas, and no matching reconciliation covers the whole change."
        return [
            *[rows] * (not self.rows_validated),
            "That every consumer is known: nobody who is neither declared nor a bundle of the project is found.",
            "That the table in a cloud catalog has this schema.",
            "Approval for production. That is for people to give.",
        ]

    def as_json(self, *, strict: bool = False) -> dict[str, Any]:
        verdicts = self.verdicts
        content: dict[str, Any] = {
            "newlyIncompatible": sorted(
                {v.needs.id for v in verdicts if v.transition is Transition.BECAME_INCOMPATIBLE}
            ),
            "incompatibleAfter": sorted({v.needs.id for v in verdicts if v.is_incompatible}),
            "actualRowsValidated": self.rows_validated,
            "allConsumersDiscovered": False,
            "cloudSchemaValidated": False,
            "productionApproval": False,
        }
        if self.against is None:
            return content | {"results": [verdict.as_json() for verdict in verdicts]}
        return content | {
            "reportFormat": REPORT_FORMAT,
            "status": "FAILED" if self.fails(strict=strict) else "SUCCESS",
            "against": self.against,
            "results": [_project_result(table, verdict) for table in self.tables for verdict in table.verdicts],
            "tables": [
                {
                    "table": table.table,
                    "bundle": table.bundle,
                    "digestBefore": table.digest_before,
                    "digestAfter": table.digest_after,
                    "differences": [
                        dict(zip(("subject", "before", "after"), d, strict=True)) for d in table.differences
                    ],
                    "unknownBecause": table.unknown_because or None,
                    "reconciliation": table.reconciliation,
                }
                for table in self.tables
            ],
        }


def _project_result(table: TableImpact, verdict: Verdict) -> dict[str, Any]:
    needs = verdict.needs
    return verdict.as_json() | {
        "table": table.table,
        "owner": needs.owner,
        "due": needs.due and needs.due.isoformat(),
        "declared": not needs.is_bundle,
        "note": needs.note,
        "newIssues": [issue.as_json() for issue in verdict.new],
        "oldIssues": [issue.as_json() for issue in verdict.old],
    }
