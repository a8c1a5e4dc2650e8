"""An impact report for people: as lines for a terminal, and as a decision record in Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from contractforge.impact.compatibility import Issue, Needs, Transition, Verdict
from contractforge.impact.report import Report, TableImpact
from contractforge.markdown import escaped


def _who(needs: Needs) -> str:
    return needs.id + " (a bundle)" * needs.is_bundle


def _remarks(table: TableImpact, verdict: Verdict) -> list[str]:
    remarks = [verdict.needs.note] if verdict.needs.note else []
    if not verdict.needs.confirmed and not verdict.needs.is_bundle:
        remarks.append("its needs are not confirmed")
    if not verdict.columns_known and not table.after.is_removed:
        remarks.append("the table's columns are not fully known")
    return remarks


def as_text(report: Report) -> str:
    lines = []
    for table in report.tables:
        lines.append(f"{table.bundle} -> {table.table}" if table.bundle else table.table)
        lines += [f"  {subject}: {was} -> {now}" for subject, was, now in table.differences]
        lines += [f"  not known: {table.unknown_because}"] * bool(table.unknown_because)
        for verdict in table.verdicts:
            about = "; ".join([f"owner {verdict.needs.owner or 'unknown'}", *_remarks(table, verdict)])
            lines.append(f"  {verdict.transition:<20} {_who(verdict.needs)} [{about}]")
            lines += [f"      new: {issue}" for issue in verdict.new]
            lines += [f"      already there: {issue}" for issue in verdict.old]
    against = f"Compared with {report.against}. " if report.against else ""
    return "\n".join([*lines, f"{against}{report.headline} This is no approval for production."])


def _table(heading: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [" | ".join(escaped("" if cell is None else str(cell)) for cell in row) for row in (heading, *rows)]
    rule = "|".join("---" for _ in heading)
    return "\n".join([f"| {lines[0]} |", f"|{rule}|", *(f"| {line} |" for line in lines[1:])])


def _remedy(needs: Needs, issue: Issue, *, is_new: bool) -> str:
    keep = "keep" if is_new else "publish"
    producer, consumer = {
        "missing": (f"{keep} {issue.field}", f"stops using {issue.field}"),
        "unexpected": (f"leave {issue.field} out", f"accepts {issue.field}, or any additional field"),
        "nullable": (f"declare {issue.field} with nullable: false", f"handles null in {issue.field}"),
        "grain": (f"{keep} the grain ({issue.expected})", "works at the table's grain"),
        "removed": ("keep the bundle", "stops reading the table"),
    }.get(issue.reason, (f"{keep} {issue.field} as {issue.expected}", f"takes {issue.field} as it is published"))
    recorded = "its contract is changed to match" if needs.is_bundle else "its entry says so"
    return f"The consumer {consumer}, and {recorded}; or {producer}."


def _problems(verdicts: Iterable[Verdict], *, new: bool) -> Iterator[tuple[object, ...]]:
    for verdict in verdicts:
        needs = verdict.needs
        for issue in verdict.new if new else verdict.old:
            yield needs.id, issue, needs.owner or "unknown", needs.due, _remedy(needs, issue, is_new=new)


def _reconciliation(result: Mapping[str, Any] | None) -> list[str]:
    if result is None:
        return ["None was recorded for this version of the contract."]
    outcome = "**They agree.**" if result["status"] == "SUCCESS" else "**They differ.**"
    mapped = "".join(f", with {name} as {text}" for name, text in result["mapped"].items())
    mapped += f", ignoring {', '.join(result['ignored'])}" if result["ignored"] else ""
    counts = ("rows_a", "rows_b", "missing", "extra", "duplicated_a", "duplicated_b", "differing")
    parts = [
        f"{outcome} {escaped('A is {a} and B is {b}'.format_map(result) + mapped)}.",
        _table([name.replace("_a", " in A").replace("_b", " in B") for name in counts], [[result[n] for n in counts]]),
    ]
    if result["totals"]:
        parts.append(_table(["Total of", "A", "B"], ([name, *pair] for name, pair in result["totals"].items())))
    if result["inexact"]:
        parts.append(_table(["Column", "Inexact conversions"], result["inexact"].items()))
    return parts


def _section(table: TableImpact, *, in_project: bool) -> Iterator[str]:
    yield f"## {escaped(table.table)}"
    if in_project:
        digests = (f"`{digest[:12]}`" if digest else "none" for digest in (table.digest_before, table.digest_after))
        yield "Bundle {}. Contract before: {}. After: {}.".format(escaped(table.bundle or ""), *digests)
    yield "### Before and after"
    if differences := list(table.differences):
        yield _table(["", "Before", "After"], differences)
    if table.unknown_because or not differences:
        yield f"Not known: {escaped(table.unknown_because)}." if table.unknown_because else "The schema is the same."
    yield "### Consumers"
    rows = [
        (_who(v.needs), v.needs.owner or "unknown", v.transition, "; ".join(_remarks(table, v))) for v in table.verdicts
    ]
    yield _table(["Consumer", "Owner", "Transition", "Remarks"], rows) if rows else "None is known."
    heading = ["Consumer", "Problem", "Owner", "Due", "What would settle it"]
    for title, new in (("New problems", True), ("Problems that were already there", False)):
        if problems := list(_problems(table.verdicts, new=new)):
            yield from (f"### {title}", _table(heading, problems))
    if unknown := [v for v in table.verdicts if v.transition is Transition.UNKNOWN]:
        asks = {True: "Declare the bundle's columns.", False: "Its owner confirms what it needs."}
        yield "### Open questions"
        yield _table(
            ["Consumer", *heading[2:]],
            ((v.needs.id, v.needs.owner or "unknown", v.needs.due, asks[v.needs.confirmed]) for v in unknown),
        )
    if in_project and table.digest_after not in (None, table.digest_before):
        yield from ("### Reconciliation", *_reconciliation(table.reconciliation))


def as_markdown(report: Report) -> str:
    against = f" Compared with {escaped(report.against)}." if report.against else ""
    parts = ["# Impact of the change", f"**{report.headline}**{against}"]
    parts += [part for table in report.tables for part in _section(table, in_project=report.against is not None)]
    return "\n\n".join([*parts, "## Not established", "\n".join(f"- {line}" for line in report.not_established)])
