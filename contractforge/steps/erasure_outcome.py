"""Recording an erasure's outcome in the registers, and closing the earlier erasures that it has completed."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from contractforge.erasure.request import Request, TableReport
from contractforge.erasure.work import row_for
from contractforge.errors import ErasureError
from contractforge.ledger.erasures import Action, Progress, Register
from contractforge.ledger.rows import ErasureRow
from contractforge.results import ErasureResult
from contractforge.step_result import Status
from contractforge.workspace import Workspace


def registers_of(request: Request, workspace: Workspace) -> list[Register]:
    return [workspace.ledger(home).erasures() for home in request.homes]


def _progress(reports: list[TableReport], action: Action) -> Progress:
    if any(each.error or each.found_afterwards for each in reports):
        return Progress.FAILED
    if action is Action.LIFT:
        return Progress.LIFTED
    return Progress.PENDING if any(each.waits_for for each in reports) else Progress.ERASED


def record_outcome(
    result: ErasureResult, request: Request, workspace: Workspace, opening: ErasureRow, known: set[str]
) -> None:
    """Write each register's outcome rows in one commit, so that no erasure is recorded as partly finished.

    `known` holds the ids of the runs that were recorded before this run began.
    """
    progress, registers = _progress(result.tables, request.action), registers_of(request, workspace)
    _count_earlier_tries(result, registers[0])
    whole = replace(
        opening,
        status=progress.value,
        rows_removed=sum(each.rows for each in result.tables),
        rejected_rows_removed=sum(each.rejected_rows for each in result.tables),
        files_removed=sum(each.files_removed or 0 for each in result.tables),
        found_afterwards=None if request.action is Action.LIFT else sum(e.found_afterwards or 0 for e in result.tables),
    )
    rows = [replace(row_for(opening, each), status=_progress([each], request.action).value) for each in result.tables]
    rows += [
        replace(opening, target_table=each.what, status=Progress.NOT_REACHED.value, note=each.why)
        for each in result.unreached
    ]
    for register in registers:
        register.add([*rows, whole, *_earlier_erasures_closed(register, request, whole, known, result.tables)])
    if progress is Progress.FAILED:
        causes = (
            f"  {each.table}: {each.error or f'the search afterwards found {each.found_afterwards:,} rows or files'}"
            for each in result.tables
            if each.error or each.found_afterwards
        )
        raise ErasureError("\n".join([f"the {_noun(request)} is not complete; mend this, and run it again:", *causes]))
    result.status = Status.PENDING if progress is Progress.PENDING else Status.SUCCESS


def _noun(request: Request) -> str:
    return "lift" if request.action is Action.LIFT else "erasure"


def _highest_counts(register: Register, erasure_id: str | None) -> dict[str, ErasureRow]:
    """Table name to a row with the highest counts that any try of the erasure has planned or removed."""
    found: dict[str, ErasureRow] = {}
    for row in register.rows:
        if row.erasure_id == erasure_id and row.target_table and row.rows_removed is not None:
            earlier = found.get(row.target_table, row)
            found[row.target_table] = replace(
                row,
                rows_removed=max(row.rows_removed, earlier.rows_removed or 0),
                rejected_rows_removed=max(row.rejected_rows_removed or 0, earlier.rejected_rows_removed or 0),
            )
    return found


def _count_earlier_tries(result: ErasureResult, register: Register) -> None:
    """Include the planned rows that a killed try, or a concurrent erasure, has already removed."""
    counted = _highest_counts(register, result.erasure_id)
    for report in result.tables:
        if (row := counted.get(report.table)) and not report.error:
            report.rows = max(report.rows, row.rows_removed or 0)
            report.rejected_rows = max(report.rejected_rows, row.rejected_rows_removed or 0)


def _earlier_erasures_closed(
    register: Register, request: Request, whole: ErasureRow, known: set[str], reports: list[TableReport]
) -> Iterator[ErasureRow]:
    """Closing rows for earlier unfinished erasures of these kinds.

    This run removed everyone on record, so it has completed them too.
    """
    if whole.status == Progress.FAILED:
        return
    for row in {row.erasure_id: row for row in register.unfinished}.values():
        if row.erasure_id == whole.erasure_id or row.run_id not in known:
            continue
        people, note = json.loads(row.people_json), f"finished by run {whole.run_id}"
        is_covered = request.action in (row.action, Action.VERIFY) and people.keys() <= set(request.kinds)
        lifted = register.count_lifted(row) if row.action == Action.ERASE else 0
        if row.action == Action.LIFT:
            yield from [replace(row, status=Progress.LIFTED.value, note=note)] * is_covered
        elif lifted and lifted == sum(people.values()):
            yield replace(row, status=Progress.LIFTED.value, note="it was lifted before it was finished")
        elif is_covered:
            status = Progress.ERASED.value if _old_files_have_expired(register, row, reports) else whole.status
            note += f", but for the {lifted:,} lifted since" if lifted else ""
            yield from _closing_rows(register, replace(row, status=status, found_afterwards=0, note=note))


def _closing_rows(register: Register, whole: ErasureRow) -> list[ErasureRow]:
    """The closing rows of an erasure that another run has finished. The counts are those of its own tries."""
    outcome = {"status": whole.status, "found_afterwards": 0, "note": whole.note, "stamped_at_utc": None}
    rows = [replace(row, **outcome) for row in _highest_counts(register, whole.erasure_id).values()]  # type: ignore[arg-type]
    removed, rejected = sum(r.rows_removed or 0 for r in rows), sum(r.rejected_rows_removed or 0 for r in rows)
    return [*rows, replace(whole, rows_removed=removed, rejected_rows_removed=rejected)]


def _old_files_have_expired(register: Register, erasure: ErasureRow, reports: list[TableReport]) -> bool:
    """Whether this erasure's old files are gone, so that the tables are pending only for later erasures.

    Without this check, a project with an erasure every week would never finish any.
    """
    later = register.rows[register.rows.index(erasure) :]
    if any(row.action == Action.VERIFY and row.status == Progress.RECORDED for row in later):
        return False  # a verification has had to remove rows again
    own = (row for row in later if row.erasure_id == erasure.erasure_id and not row.target_table)
    done = next((row.recorded_at_utc for row in own if row.status == Progress.PENDING), None)
    return all(done and each.clean_before and done < each.clean_before for each in reports if each.waits_for)
