"""An erasure on Databricks, seen from the worker: a job surveys, and another does the work."""

from __future__ import annotations

import io
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter

from contractforge.context import RunContext, new_id
from contractforge.contracts.bundle import packed
from contractforge.contracts.names import TableName
from contractforge.erasure.request import Findings, Request, Unreached
from contractforge.erasure.survey import HOLDING_VALUES
from contractforge.errors import ContractForgeError, UsageError
from contractforge.ledger.erasures import Action
from contractforge.ledger.rows import ErasureRow
from contractforge.results import ErasureResult
from contractforge.steps.erasure_guards import require_all_rows_visible
from contractforge.steps.job_messages import ERASURE, ErasureRequest
from contractforge.steps.job_runs import raise_its_error, run_folder, run_to_its_end
from contractforge.subjects.keys import HOW_TO_SET, find_key
from contractforge.workspace import Workspace

_UNREADABLE_SHADOWS_AND_CLONES = Unreached(
    "Unity Catalog",
    "shadow tables that this principal can't read aren't found, and a clone keeps its own rows",
)


class ErasureJob:
    def __init__(self, request: Request, workspace: Workspace, context: RunContext) -> None:
        self._request, self._workspace, self._context = request, workspace, context

    def survey(self) -> Findings:
        return self._run_with_visibility_checks(None)

    def carry_out(self, opening: ErasureRow, engine_name: str) -> Findings:
        return self._run_with_visibility_checks(opening)

    def _run_with_visibility_checks(self, opening: ErasureRow | None) -> Findings:
        request, workspace = self._request, self._workspace
        if find_key(self._context.secrets, workspace.project_root) is None:
            raise UsageError(f"on Databricks a job searches for the people, so even a plan needs the key: {HOW_TO_SET}")
        if request.action is Action.LIFT:
            return self._run(opening)
        known = {bundle.target for bundle in request.bundles}
        known |= {workspace.ledger(home).tables.name(kind.table) for home in request.homes for kind in HOLDING_VALUES}
        unchecked = self._require_visible(known)
        findings = self._run(opening)
        # The shadow tables are known only once the job has found them.
        unchecked += self._require_visible(
            {TableName.parse(each.table) for each in findings.tables if each.incarnation} - known
        )
        findings.unreached += [*unchecked, _UNREADABLE_SHADOWS_AND_CLONES]
        return findings

    def _require_visible(self, tables: Iterable[TableName]) -> list[Unreached]:
        bundles, kinds = self._request.bundles, self._request.kinds
        found = (require_all_rows_visible(name, bundles, kinds, self._workspace) for name in sorted(tables, key=str))
        return list(filter(None, found))

    def _run(self, opening: ErasureRow | None) -> Findings:
        request, jobs, folder = self._request, self._workspace.jobs, run_folder(token := new_id())
        sent = ErasureRequest(
            action=request.action,
            people=request.people,
            kinds=request.kinds,
            bundles=list(map(packed, request.bundles)),
            quoting=list(map(packed, request.quoting)),
            other_tables=request.other_tables,
            key_check=request.key.check,
            starts_over=request.starts_over,
            context=replace(self._context, parameters={}),
            opening=opening,
        )
        try:
            jobs.put(f"{folder}/{ERASURE}", io.BytesIO(sent.as_json()))
            outcome = run_to_its_end(jobs, request.action.value if opening else "plan erasure", folder, token)
        finally:
            with suppress(ContractForgeError):  # the job removes it too, once it has started
                jobs.remove(f"{folder}/{ERASURE}")
        done = TypeAdapter(ErasureResult).validate_python(outcome.result)
        raise_its_error(jobs, outcome, done)
        return Findings(done.tables, done.unreached, done.warnings)
