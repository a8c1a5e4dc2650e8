import subprocess
import sys

import pytest

import contractforge_provider as provider
from contractforge import load_bundle
from contractforge.redaction import Secrets
from contractforge.results import StepResult
from contractforge.workspace import Workspace

STEPS = ["validate", "ingest", "annotate", "validate_access"]


def test_the_example_becomes_a_scheduled_dag_of_wired_and_documented_groups(project):
    dag = provider.build_dags(
        project.copy_example().root, default_args={"retries": 3}, task_args={"ingest": {"pool": "loads"}}
    )[0]
    assert (dag.dag_id, dag.schedule, dag.timezone.name, dag.catchup) == (
        "contractforge_crm",
        "0 6 * * *",
        "Europe/Lisbon",
        False,
    )
    assert [task.task_id for task in dag.task_group.children["s_customers"]] == [
        f"s_customers.{step}" for step in STEPS
    ]
    assert dag.get_task("g_revenue_by_region.validate").upstream_task_ids == {
        "s_customers.annotate",
        "s_orders.annotate",
    }
    ingest = dag.get_task("s_customers.ingest")
    assert [asset.uri for asset in ingest.outlets] == ["contractforge://main/crm/s_customers"]
    assert (ingest.retries, ingest.pool, dag.get_task("s_customers.annotate").pool) == (3, "loads", "default_pool")
    for doc in (dag.doc_md, ingest.doc_md):
        for fact in ("data-platform", "high", "https://example.org/runbooks/crm-customers", "mode: hash_diff_upsert"):
            assert fact in doc


@pytest.mark.parametrize(
    ("choice", "groups"),
    [
        ({"select": "layer:bronze"}, {"b_customers", "b_orders"}),
        ({"select": ["folder:gold", "tag:domain=crm"]}, {"g_revenue_by_region", "s_customers"}),
        ({"select": "folder:silver", "exclude": "bundle:s_orders"}, {"s_customers"}),
        ({"select": "+s_customers b_orders"}, {"b_customers", "s_customers", "b_orders"}),
    ],
)
def test_bundles_are_selected_by_folder_layer_or_tag(project, choice, groups):
    assert set(provider.build_dags(project.copy_example().root, **choice)[0].task_group.children) == groups


def test_split_gives_each_bundle_a_dag_linked_by_assets(project):
    dags = {dag.dag_id: dag for dag in provider.build_dags(project.copy_example().root, split="bundle")}
    assert dags["contractforge_crm_b_orders"].schedule == "0 6 * * *"
    [read], [referenced] = (
        dags[f"contractforge_crm_{stem}"].get_task(f"{stem}.annotate").outlets for stem in ("b_orders", "s_customers")
    )
    assert dags["contractforge_crm_s_orders"].schedule == [read, referenced]


def test_a_users_own_task_runs_first_and_one_not_given_warns(project):
    from airflow.providers.standard.operators.empty import EmptyOperator

    project.write(
        "project.yaml", "execution_order: [{name: load, contracts: {x: a.ingestion.yaml}, depends_on: [export, other]}]"
    )
    project.bundle("a")
    dag = provider.build_dags(project.root, external_tasks={"export": lambda: EmptyOperator(task_id="export")})[0]
    assert (dag.dag_id, dag.schedule, dag.get_task("a.validate").upstream_task_ids) == (
        "contractforge_shop",
        None,
        {"export"},
    )
    assert "'other', which is neither a step nor in external_tasks" in dag.doc_md


def test_a_task_group_fits_into_a_users_own_dag(project):
    from airflow.sdk import DAG

    root = project.copy_example().root
    with DAG("mine") as dag:
        provider.ContractTaskGroup(root / "bronze") >> provider.ContractTaskGroup(root / "silver/s_orders")
    assert dag.get_task("s_orders.validate").upstream_task_ids == {
        "bronze.b_customers.validate_access",
        "bronze.b_orders.validate_access",
    }


def test_an_invalid_project_is_a_failing_dag_and_no_import_error(project):
    project.bundle("a")
    project.write("project.yaml", "name: my shop\nschedule: {cron: every day}")
    [dag] = provider.build_dags(project.root)
    assert dag.dag_id == "contractforge_my_shop"
    assert "project.yaml:2: schedule.cron" in dag.get_task("validate").message


def test_contract_text_in_the_docs_stays_text(project):
    project.bundle("a", extra="description: '``` [x](y)'\noperations: {runbook_url: '[go](javascript:alert(1))'}")
    doc = provider.build_dags(project.root)[0].get_task("a.ingest").doc_md
    assert r"\[go\](javascript:alert(1))" in doc
    assert "\n````yaml\n" in doc


VERSION = """
import sys
from contractforge_provider import build_dags
dags = build_dags(sys.argv[1])
heavy = {"duckdb", "pyarrow", "deltalake", "pyspark"} & set(sys.modules)
from airflow.serialization.serialized_objects import LazyDeserializedDAG
print(heavy, [LazyDeserializedDAG.from_dag(dag).hash for dag in dags])
"""


@pytest.mark.slow
def test_parsing_loads_no_engine_and_the_version_moves_only_with_the_contracts(project):
    def parse():
        return subprocess.check_output([sys.executable, "-c", VERSION, project.root], text=True).splitlines()[-1]

    project.copy_example()
    first = parse()
    assert first.startswith("set() ")
    assert parse() == first
    project.edit("silver/s_orders.ingestion.yaml", "amount > 0", "amount > 1")
    assert parse() != first


def test_airflow_discovers_the_provider_and_its_connection_form():
    from airflow.providers_manager import ProvidersManager

    manager = ProvidersManager()
    assert "airflow-provider-contractforge" in manager.providers
    assert "extra__contractforge__warehouse" in manager.connection_form_widgets


@pytest.mark.parametrize(
    ("dag_id", "task_id", "split", "built"),
    [
        ("contractforge_crm", "s_orders.ingest", "project", {"b_orders", "s_orders", "b_customers", "s_customers"}),
        ("contractforge_crm_b_orders", "b_orders.annotate", "bundle", {"b_orders"}),
        ("contractforge_crm_access_apply", "apply", "project", {"plan", "approve", "apply", "verify", "check"}),
        ("another", "s_orders.ingest", "project", set()),
    ],
)
def test_a_running_task_builds_only_what_it_needs_unless_the_file_keeps_the_dags(
    project, monkeypatch, dag_id, task_id, split, built
):
    from airflow.sdk.definitions._internal.contextmanager import DagContext

    whole = [(dag.dag_id, dag.task_ids) for dag in provider.build_dags(project.copy_example().root, split=split)]
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", dag_id)
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", task_id)
    monkeypatch.setattr(DagContext, "autoregistered_dags", registered := set())
    monkeypatch.setattr(DagContext, "current_autoregister_module_name", "sys")
    provider.build_dags(project.root, split=split)
    assert {group for dag, _ in registered for group in dag.task_group.children} == built
    registered.clear()
    dags = provider.build_dags(project.root, split=split)
    assert type(dags) is list
    assert [(dag.dag_id, dag.task_ids) for dag in dags] == whole
    assert {id(dag) for dag, _ in registered} == set(map(id, dags))


def test_a_running_task_is_still_built_when_only_a_dependant_selects_it(project, monkeypatch):
    from airflow.sdk.definitions._internal.contextmanager import DagContext

    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "contractforge_crm")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "b_customers.ingest")
    monkeypatch.setattr(DagContext, "autoregistered_dags", registered := set())
    monkeypatch.setattr(DagContext, "current_autoregister_module_name", "sys")
    provider.build_dags(project.copy_example().root, select="+s_customers")
    assert "b_customers.ingest" in {task for dag, _ in registered for task in dag.task_ids}


@pytest.mark.parametrize(
    ("code", "discards"),
    [
        ("build(1)", True),
        ("module.build(\n    *[1], key=str(2)\n)", True),
        ("def make():\n    for each in [1]:\n        build(each)\nmake()", True),
        ("kept = build(1)", False),
        ("build(1).clear()", False),
        ("print(build(1))", False),
        ("build\n[].extend(map(build, [1]))", False),
        ("(lambda: build(1))()", False),
    ],
)
def test_only_a_bare_call_discards_its_result(code, discards):
    from types import SimpleNamespace

    from contractforge_provider.factory.running_task import discards_result

    answers = []

    def build(*_, **__):
        answers.append(discards_result(sys._getframe(1), "build"))
        return []

    exec(code, {"build": build, "module": SimpleNamespace(build=build)})
    assert answers == [discards]


def test_a_running_task_still_sees_the_cycle_that_it_is_on(project):
    from contractforge.contracts.graph import build_graph
    from contractforge.contracts.loading import Loader

    for stem, source in {"a": "s.c", "b": "s.a", "c": "s.b", "other": None}.items():
        project.bundle(stem, source)
    entries = build_graph(Loader(project.root), around="a").entries
    assert (set(entries), "in a cycle" in str(entries["a"].problems)) == ({"a", "b", "c"}, True)


def test_alerts_join_the_users_callbacks_and_need_no_result(project):
    from types import SimpleNamespace

    project.bundle("loud", extra="operations: {alert_on_failure: true, technical_owner: team}")
    project.bundle("quiet")
    heard = []
    dag = provider.build_dags(
        project.root,
        notifier=lambda context: heard.append(context["contract_alert"]),
        default_args={"on_failure_callback": [lambda context: heard.append("own")]},
    )[0]
    for task in map(dag.get_task, ("loud.ingest", "quiet.ingest")):
        instance = SimpleNamespace(dag_id=dag.dag_id, run_id="r", task_id=task.task_id, map_index=-1, task=task)
        for callback in task.on_failure_callback:
            callback({"task": task, "ti": instance})
    assert [getattr(each, "owner", each) for each in heard] == ["own", "team", "own"]
    assert "The load may have committed" in heard[1].message


def test_an_unrelated_bundle_does_not_decide_which_writer_of_a_table_goes_first(project):
    for stem, source in {"x": None, "y": None, "a": "s.y"}.items():
        project.bundle(stem, source)
    for stem, source in {"w1": "s.x", "w2": "s.y"}.items():
        project.write(f"{stem}.ingestion.yaml", f"source: {source}\ntarget: {{schema: s, table: shared}}")
    assert "w1.annotate" in provider.build_dags(project.root)[0].get_task("w2.validate").upstream_task_ids


@pytest.mark.page_fault(4)
@pytest.mark.parametrize(
    "source",
    [
        "{type: http_file, url: 'https://me:HUNTER2@127.0.0.1/a.csv', format: csv}",
        "{type: s3, path: 's3://me:HUNTER2@b/a.csv', format: csv}",
        "{type: s3, path: 's3://b/a.csv', format: csv, auth: {access_key_id: a, secret_access_key: HUNTER2}}",
    ],
)
def test_a_password_that_made_a_bundle_invalid_stays_out_of_its_dag(project, source):
    from contractforge_provider import build_dags

    project.bundle("a", source, "operations: {steward: stewards}")
    task = build_dags(project.root)[0].get_task("a.validate")
    assert ("in the clear" in task.doc_json, "stewards" in task.doc_json) == (True, True)
    assert "HUNTER2" not in task.doc_json + task.doc_md


@pytest.mark.parametrize("keys", ["topics: [a, b]", "options: {subscribe: 'a,b'}", "assign: {a: [0], b: [1]}"])
def test_a_kafka_source_is_named_by_its_topics_on_the_pages_and_in_lineage(project, keys):
    from contractforge.contracts.loading import load_bundle
    from contractforge.redaction import Secrets
    from contractforge.workspace import Workspace
    from contractforge_provider import build_dags
    from contractforge_provider.lineage import _sources
    from contractforge_provider.reports import Card

    file = project.bundle("t", f"{{type: kafka_available_now, bootstrap_servers: '127.0.0.1:9092', {keys}}}")
    card = Card.parsed(build_dags(project.root)[0].get_task("t.validate").doc_json)
    assert (card.source, card.has_slot) == ("kafka_available_now a, b", False)
    datasets = _sources(load_bundle(file), Workspace(project.root), Secrets())
    assert list(datasets) == [("kafka://127.0.0.1:9092", topic) for topic in "ab"]


def test_a_load_that_failed_before_it_began_has_no_lineage(project):
    operator = provider.ContractIngestOperator(task_id="ingest", bundle=str(project.bundle("a")))
    operator._load = load_bundle(operator.bundle), Workspace(project.root), Secrets()
    named = {"bundle": "a", "target_table": "", "run_id": "", "contract_digest": None}
    operator.step_result = StepResult(step="ingest", status="FAILED", **named)
    assert operator.get_openlineage_facets_on_complete(None) is None
