"""The routes, and who may see them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user, requires_access_dag
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from starlette.exceptions import HTTPException

from contractforge.contracts.bundle import digest_of
from contractforge.errors import suggestion
from contractforge_provider.operators.windows import MOMENT_PATTERN
from contractforge_provider.ui.access_view import TableAccess, access_of, as_csv
from contractforge_provider.ui.contract_page import contract_page, status_of
from contractforge_provider.ui.database import Contract, Database
from contractforge_provider.ui.erasure_view import erasure_in
from contractforge_provider.ui.lineage_graph import MOST_NODES, Lineage
from contractforge_provider.ui.overview import overview
from contractforge_provider.ui.rendering import PRIVATE, Page, rendered
from contractforge_provider.ui.run_evidence import with_reports, work_in
from contractforge_provider.ui.windows_panel import windowing_of

# FastAPI serves its schema without the app's dependencies, so the schema is turned off.
app = FastAPI(openapi_url=None, dependencies=[Depends(get_user)])
_RIGHTS = (None, DagAccessEntity.XCOM)
# Airflow's guard reads the parameter `dag_id`, and lets everyone through if it has another name.
_DAG_GUARDS = [Depends(requires_access_dag("GET", entity)) for entity in _RIGHTS]
_REFUSALS = {
    401: "Log in to Airflow to see this page.",
    403: "This page needs the right to read the DAG and its XComs.",
}


def _database(user: GetUserDep) -> Iterator[Database]:
    with create_session(scoped=False) as session:

        def may_read(dag_id: str) -> bool:
            details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id, session=session))
            return all(
                get_auth_manager().is_authorized_dag(method="GET", access_entity=entity, details=details, user=user)
                for entity in _RIGHTS
            )

        yield Database(session, may_read)


Readable = Annotated[Database, Depends(_database)]


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> HTMLResponse:
    return rendered("message.html", error.status_code, message=_REFUSALS.get(error.status_code, error.detail))


@app.exception_handler(RequestValidationError)
def _incomplete(request: Request, error: RequestValidationError) -> HTMLResponse:
    return rendered("message.html", 400, message="This address is incomplete, or names no page.")


@app.get("/")
def contracts(database: Readable, q: str = "", show: str = "", page: str = "") -> HTMLResponse:
    rows = [row for row in overview(database, database.contracts()) if row.matches(q)]
    counts = Counter(flag for row in rows for flag in row.flags)
    shown = Page([row for row in rows if not show or show in row.flags], page, 50)
    broken, query = database.broken_projects(), {"q": q, "show": show}
    return rendered("contracts.html", rows=rows, counts=counts, page=shown, query=query, broken=broken)


def _access(database: Database, q: str) -> list[TableAccess]:
    views = [view for view in access_of(database, overview(database, database.contracts())) if view.matches(q)]
    return sorted(views, key=lambda v: ("pending" not in v.flags, not v.unmasked_pii, v.status.contract.card.table))


@app.get("/access")
def access(database: Readable, q: str = "", show: str = "", page: str = "") -> HTMLResponse:
    rows = _access(database, q)
    counts = Counter(flag for row in rows for flag in row.flags)
    shown = Page([row for row in rows if not show or show in row.flags], page, 50)
    broken, query = database.broken_projects(), {"q": q, "show": show}
    return rendered("access.html", rows=rows, counts=counts, page=shown, query=query, broken=broken)


@app.get("/access.csv")
def access_download(database: Readable, q: str = "", show: str = "") -> Response:
    content = as_csv([row for row in _access(database, q) if not show or show in row.flags])
    headers = {"Content-Disposition": 'attachment; filename="access.csv"', **PRIVATE}
    return Response(content, headers=headers, media_type="text/csv; charset=utf-8")


@app.get("/lineage")
def lineage(database: Readable, table: str = "") -> HTMLResponse:
    whole, wanted = Lineage(overview(database, database.contracts())), table.strip().lower()
    focus = whole.tables.get(wanted) or next((n for name, n in whole.tables.items() if wanted and wanted in name), None)
    missing = f"No table is named '{table}'.{suggestion(wanted, whole.tables)}" if wanted and not focus else ""
    if focus is None and (worst := next(iter(whole.tables.values()), None)):
        focus = worst if len(whole) > MOST_NODES or worst.label.tone == "bad" else None
    values = {"lineage": whole, "focus": focus, "drawing": whole.drawing(focus), "missing": missing}
    return rendered("lineage.html", 200, broken=database.broken_projects(), **values)


def _named(database: Database, dag_id: str, group: str) -> Contract:
    if (found := next((each for each in database.contracts() if each.key == (dag_id, group)), None)) is None:
        raise HTTPException(404, "This DAG has no such contract now.")
    return found


@app.get("/dags/{dag_id}/contracts/{group}", dependencies=_DAG_GUARDS)
def contract(database: Readable, dag_id: str, group: str, period: str = "") -> HTMLResponse:
    page = contract_page(database, _named(database, dag_id, group), database.contracts(), period)
    # A page that follows a load refreshes once more when the load ends, and then stops refreshing.
    return rendered("contract.html", page=page, version=page.version)


@app.get("/dags/{dag_id}/contracts/{group}/{action}", dependencies=_DAG_GUARDS)
def form(
    database: Readable,
    dag_id: str,
    group: str,
    action: Literal["run", "apply"],
    start: Annotated[str, Query(alias="from")] = "",
    to: str = "",
    accept: Annotated[list[str] | None, Query()] = None,
    full_refresh: bool = False,
    discard_history: bool = False,
) -> HTMLResponse:
    """The browser sends the form to Airflow's own API, which decides whether this user may trigger the DAG."""
    found = _named(database, dag_id, group)
    if action == "apply" and not (found.card.access_dag_id and database.may_read(found.card.access_dag_id)):
        raise HTTPException(404, "This contract has no access DAG that you may read.")
    [view] = access_of(database, [status_of(database, found, database.contracts())])
    values = {"contract": found, "access": view, "action": action, "is_alone": len(database.contracts(dag_id)) == 1}
    windows = {"windowing": windowing_of(found.card), "edges": {"from": start, "to": to}, "pattern": MOMENT_PATTERN}
    rules = {f"{found.card.stem}:{rule}": rule for rule in found.card.rules}
    ticked = {"accept": accept or (), "full_refresh": full_refresh, "discard_history": discard_history}
    return rendered("form.html", 200, rules=rules, ticked=ticked, **values, **windows)


@app.get("/dags/{dag_id}/evidence", dependencies=_DAG_GUARDS)
def evidence(
    database: Readable, dag_id: str, run_id: str, task_id: str = "", map_index: str = "", page: str = ""
) -> HTMLResponse:
    if erasure := erasure_in(database, dag_id, run_id):
        version = digest_of([(step.attempt.outcome.name, step.attempt.at) for step in erasure.work.steps])
        return rendered("erasure.html", erasure=erasure, version=version)
    index = int(map_index) if map_index.isdecimal() else -1
    found = [work for work in work_in(database, dag_id, run_id) if not task_id or work.has_task(task_id, index)]
    shown = Page(found, page, 20)
    with_reports(database, shown.items)
    query = {"run_id": run_id, "task_id": task_id, "map_index": map_index}
    states = [(step.attempt.outcome.name, step.attempt.at) for work in found for step in work.steps]
    version = digest_of([states, [work.backfill.progress.at for work in shown.items if work.backfill]])
    return rendered("evidence.html", everything=found, page=shown, query=query, version=version)
