"""The text of an approval request, as Markdown whose lines wrap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from contractforge.erasure.text import AFTER_A_LIFT, lost_history, table_line
from contractforge.governance.plan_text import in_words
from contractforge.ledger.erasures import Action
from contractforge.markdown import escaped
from contractforge.plurals import counted
from contractforge.results import AccessResult, ErasureResult


def subject(changes: int, destructive: int) -> str:
    warning = f" ({destructive:,} destructive)" if destructive else ""
    return f"Apply {counted(changes, 'access change')}{warning}?"


def question(results: Sequence[AccessResult]) -> str:
    """Destructive changes and warnings come first, and the statements last."""
    changes = [(each.plan.table, change) for each in results if each.plan for change in each.plan.changes]
    lines = [(change.is_destructive, f"{table}: {in_words(change)}") for table, change in changes]
    changed = [each for each in results if each.plan and each.plan.changes]
    sections = {
        "Destructive: takes away access, or removes or replaces a filter or mask": [t for bad, t in lines if bad],
        "Warnings": [f"{each.target_table}: {warning}" for each in changed for warning in each.warnings],
        "Changes that take nothing away": [text for bad, text in lines if not bad],
        "The statements, in their order": [change.sql(table) or "" for table, change in changes],
    }
    return _as_markdown(sections)


def erasure_question(plan: ErasureResult) -> str:
    if plan.action == Action.LIFT:
        tables = {"Warnings": plan.warnings, "Loads let them in again": [each.table for each in plan.tables]}
        return f"{_as_markdown(tables)}\n\n{AFTER_A_LIFT}"
    going = [f"{each.table}: {line}" for each in plan.tables if (line := table_line(each))]
    parts = [
        _as_markdown({"Warnings": plan.warnings, "What goes. It can't be undone": going}),
        *(f"**{escaped(sentence)}**" for sentence in lost_history(plan.tables)),
        _as_markdown({"Not reached, and so not erased": [f"{each.what}: {each.why}" for each in plan.unreached]}),
    ]
    return "\n\n".join(filter(None, parts))


def _as_markdown(sections: Mapping[str, Sequence[str]]) -> str:
    return "\n\n".join(
        "\n".join([f"**{title}**\n", *(f"- {escaped(line)}" for line in listed)])
        for title, listed in sections.items()
        if listed
    )
