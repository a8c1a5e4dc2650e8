"""The erasure DAG's shape and form, and its guards. `tests/ui/test_erasure.py` runs it."""

from types import SimpleNamespace

import pytest

import contractforge_provider as provider
from contractforge.context import RunContext, Task
from contractforge.contracts.loading import Loader
from contractforge.errors import StalePlanError, UsageError
from contractforge.ledger.rows import now
from contractforge.redaction import Secrets
from contractforge.steps.erase import Consent, erase, plan_erasure
from contractforge.steps.ingest import ingest
from contractforge.workspace import Workspace
from tests.erasure.shop import ADA, Shop


@pytest.fixture
def shop(project):
    return Shop(project.root).with_orders()


def request(shop, run=None, **form):
    from contractforge_provider.operators.erasure_form import request_from

    return request_from({"action": "erase", **form}, Loader(shop.root), Workspace(shop.root), run or RunContext())


def test_the_dag_exists_while_any_bundle_of_the_project_has_subjects(project):
    def dags(**options):
        return {dag.dag_id: dag for dag in provider.build_dags(project.root, **options)}

    project.bundle("a", extra="description: about subjects\nannotations: {columns: {id: {pii: {type: name}}}}")
    project.bundle("b", extra="subjects: {}")
    assert "contractforge_shop_erase" not in dags()
    project.bundle("b", extra="subjects: {customer: id}")
    built = dags(select="bundle:a", default_args={"retries": 2})
    tasks = built["contractforge_shop_erase"].tasks
    assert [(task.task_id, task.retries) for task in tasks] == [("plan", 2), ("approve", 0), ("erase", 2)]
    assert "holds PII but names no customer" in built["contractforge_shop"].doc_md
    project.bundle("b", extra="subjects: {customer: [id")
    assert "contractforge_shop_erase" in dags()


def test_the_form_reads_three_kinds_of_list_and_repeats_no_field_in_an_error(shop, tmp_path):
    shop.write("lists/one.txt", "customer=1\n")
    run = RunContext(secrets=Secrets(lambda scope, key: "customer=2\ncustomer=3" if scope == "lists" else None))
    made = request(shop, run, people_file="lists/one.txt", people_secret="lists/two", people=["customer=4", ""])
    assert made.counts == {"customer": 4}
    (outside := shop.root.parent / "outside.txt").write_text("customer=1\n")
    (shop.root / "link.txt").symlink_to(outside)
    for form, cause in [
        *(({"people_file": name}, "no such file") for name in ("../outside.txt", str(outside), "link.txt", ADA)),
        ({"people_secret": f"customer={ADA}"}, "scope/key"),
        ({"people": [f"client={ADA}"]}, "subjects are customer"),
        ({"people": [" "]}, "name somebody"),
    ]:
        with pytest.raises(UsageError, match=cause) as refusal:
            request(shop, **form)
        assert ADA not in str(refusal.value)


def test_a_late_load_drops_its_sample_and_a_resumed_erasure_undoes_no_lift(shop, monkeypatch):
    from contractforge_provider.operators import erased_xcoms, erasure
    from contractforge_provider.reports import Report

    bundle, workspace, began = Loader(shop.root).single().require(), Workspace(shop.root), now()
    loaded = ingest(bundle, workspace, RunContext())
    report = Report(stem="orders", summary="", at=began, result={}, records={"sample": [{"cells": {"order_id": "5"}}]})
    xcoms = {"contractforge_report:orders": report.dumped()}
    monkeypatch.setattr(erased_xcoms.BaseXCom, "get_one", lambda key, **_: xcoms.get(key))
    monkeypatch.setattr(erased_xcoms.BaseXCom, "set", lambda key, value, **_: xcoms.update({key: value}))
    context = {"ti": SimpleNamespace(dag_id="d", run_id="r", task_id="t", map_index=-1)}

    def keeps_its_sample(since):
        xcoms["contractforge_report:orders"] = report.dumped()
        erased_xcoms.clean_own_task(context, bundle, workspace, loaded, since)
        return "sample" in xcoms["contractforge_report:orders"]

    assert keeps_its_sample(began)
    asked, run = request(shop, people=[f"customer={ADA}"]), RunContext(task=Task("erase_dag", "one", "erase", 1))
    erase(asked, workspace, run, Consent("dev", "sec", asked.digest))
    assert (keeps_its_sample(began), keeps_its_sample(now())) == (False, True)

    step = SimpleNamespace(run=run, request=asked, ledger=workspace.ledger(bundle.evidence_home))
    erasure._require_not_overtaken(step, began)
    shop.erase(ADA, arguments=("--yes", "--lift"))
    with pytest.raises(StalePlanError, match="could undo"):
        erasure._require_not_overtaken(step, began)


def test_the_approver_reads_each_table_once(shop):
    from contractforge_provider.operators.question import erasure_question

    shop.with_people().run()
    plan = plan_erasure(request(shop, people=[f"customer={ADA}"]), Workspace(shop.root), RunContext())
    question = erasure_question(plan)
    assert [question.count(table) for table in ("main.s.orders", "main.s.people")] == [1, 1]
    assert "are lost for these tables" in question
    plan.tables[0].loses_history = False
    assert f"are lost for {plan.tables[1].table}." in erasure_question(plan)
