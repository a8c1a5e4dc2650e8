"""What is refused before a job starts or access changes: policies, dedicated compute, and what stops a MERGE."""

import json
import re
from dataclasses import replace

import pytest

from contractforge import load_bundle
from contractforge.contracts.functions import load_functions
from contractforge.errors import GovernanceError, UsageError
from contractforge.governance.access_items import AccessState, desired_access
from contractforge.governance.access_plan import plan_access
from contractforge.governance.function_limits import merge_obstacle
from contractforge.governance.personal_data import tagged_or_masked_in
from contractforge.governance.tag_policies import Policy, match
from contractforge.sql.dialect import parse_query
from contractforge.steps.load_guards import check_target
from contractforge.steps.validate_access import obstacles
from tests.databricks.canned import ME, UNITY, canned, paged, refused, succeeded

KEYED = "mode: upsert\nmerge_keys: id\n"
TABLE, POLICIES = f"GET {UNITY}/tables/main.s.a", f"GET {UNITY}/policies/TABLE/main.s.a"
PII = "columns: {email: {pii: {type: email}}}"
LOOKUP = "EXISTS (SELECT 1 FROM s.acl WHERE who = current_user() AND area = v)"


def mask_policy(**changes):
    return {
        "name": "hide_pii",
        "on_securable_type": "CATALOG",
        "on_securable_fullname": "main",
        "for_securable_type": "TABLE",
        "policy_type": "POLICY_TYPE_COLUMN_MASK",
        "to_principals": ["account users"],
        "match_columns": [{"alias": "c", "condition": "has_tag_value('pii', 'true')"}],
        "column_mask": {"function_name": "main.central.hide", "on_column": "c"},
    } | changes


@pytest.fixture
def server():
    def answer(request):
        statement = json.loads(request.content)["statement"]
        if groups := re.findall(r"is_account_group_member\('(.*?)'\)", statement):
            return succeeded(groups, [[json.dumps(group == "nested") for group in groups]], "BOOLEAN")
        return succeeded(["column_name", "tag_name", "tag_value"], running.tags)

    with canned() as running:
        running.tags = []
        names = ["id", "email", "region"]
        columns = [{"name": name, "type_text": "string", "position": at} for at, name in enumerate(names)]
        running.routes |= {TABLE: {"owner": ME, "columns": columns}, POLICIES: {}}
        running.routes["POST /api/2.0/sql/statements"] = answer
        yield running


@pytest.fixture
def check(project, server):
    def run(contract, *, full_refresh=False, **settings):
        bundle = load_bundle(project.bundle("a", extra=contract))
        return check_target(bundle, server.workspace(project.root, **settings), full_refresh=full_refresh)

    return run


@pytest.mark.parametrize(
    ("when", "columns", "verdict"),
    [
        (None, [], "filters"),
        ("has_tag('domain')", ["has_tag('pii')", "hasTagValue('geo', 'region')"], "filters"),
        ("hasTag('domain') AND NOT (has_tag_value('domain', 'hr') OR has_tag('x'))", [], "filters"),
        ("has_tag('Domain')", [], None),
        ("has_tag('pii')", [], None),
        (None, ["has_tag('domain')"], None),
        (None, ["has_tag('pii') AND has_tag('geo')"], None),
        (None, ["has_tag('pii')", "has_tag('absent')"], None),
        ("has_identity_attribute('x')", [], "may filter"),
        ("not ( valid", [], "may filter"),
        ("has_identity_attribute('x') AND has_tag('absent')", [], None),
        ("has_identity_attribute('x') OR has_tag('domain')", [], "filters"),
    ],
)
def test_a_policy_matches_by_the_tables_tags_and_each_columns_own(when, columns, verdict):
    policy = Policy("p", "schema main.s", "f", frozenset(), when=when, column_conditions=tuple(columns))
    found = match(policy, {"domain": "crm"}, {"id": {}, "email": {"pii": ""}, "region": {"geo": "region"}})
    assert (found and str(found)) == (verdict and f"the policy p on schema main.s {verdict} its rows")


def test_a_keyed_load_is_refused_under_a_policy_that_its_own_pii_tags_will_set_off(project, server, check):
    granting = {"name": "g", "policy_type": "POLICY_TYPE_GRANT", "to_principals": ["account users"]}
    server.routes[POLICIES] = paged("policies", [granting, mask_policy()])
    assert check(KEYED).warnings == []
    project.write("a.annotations.yaml", PII)
    for contract in (KEYED, KEYED + "access: {writer_exempt: true}"):
        with pytest.raises(GovernanceError, match=r"the policy hide_pii on catalog main masks email.*EXCEPT"):
            check(contract)
    assert server.sent(POLICIES)[0].query["include_inherited"] == "true"
    assert check("mode: append\nquality_rules: {references: {columns: id, table: s.b}}").warnings == []
    for rule in (
        "max_removed_ratio: 0",
        "references: {columns: id, table: s.a}",
        "queries: {name: q, query: SELECT 1}",
    ):
        with pytest.raises(GovernanceError, match="masks email"):
            check(f"mode: append\nquality_rules: {{{rule}}}")
    project.write("functions/f.sql", "CREATE FUNCTION central.hide(v STRING) RETURN v")
    assert check(KEYED + "access: {writer_exempt: true}").warnings == []

    del server.routes[TABLE]
    server.routes[f"GET {UNITY}/policies/SCHEMA/main.s"] = server.routes[POLICIES]
    with pytest.raises(GovernanceError, match="masks email"):
        check(KEYED)


@pytest.mark.parametrize(
    ("principals", "is_refused", "statements"),
    [
        ({"except_principals": [ME.upper()]}, False, 0),
        ({"except_principals": ["data-loaders"]}, False, 0),
        ({"except_principals": ["nested"]}, False, 2),
        ({"except_principals": ["others"]}, True, 2),
        ({"to_principals": ["others"]}, False, 2),
        ({"to_principals": ["others", "nested"]}, True, 2),
        ({"to_principals": ["data-loaders"]}, True, 1),
    ],
)
def test_only_a_policy_that_binds_the_loader_stops_it(project, server, check, principals, is_refused, statements):
    server.tags, server.routes[POLICIES] = [["EMAIL", "pii", "true"]], {"policies": [mask_policy(**principals)]}
    if is_refused:
        with pytest.raises(GovernanceError, match="masks email"):
            check(KEYED)
    else:
        assert check(KEYED).warnings == []
    assert len(server.statements) == statements


def test_a_column_that_a_policy_masks_for_others_is_personal(project, server):
    policy = mask_policy(except_principals=[ME], match_columns=[{"alias": "c", "condition": "has_tag('class.geo')"}])
    server.tags, server.routes[POLICIES] = [["region", "class.geo", ""]], {"policies": [policy]}
    target = load_bundle(project.bundle("a")).target
    assert list(tagged_or_masked_in(server.workspace(project.root).catalog, target)) == ["region"]


def test_a_table_inherits_its_catalogs_and_schemas_tags(server, check):
    filtering = {"policy_type": "POLICY_TYPE_ROW_FILTER", "row_filter": {"function_name": "main.central.f"}}
    policy = mask_policy(**filtering, match_columns=[], when_condition="has_tag_value('level', 'secret')")
    tags = f"GET {UNITY}/entity-tag-assignments"
    server.routes |= {POLICIES: {"policies": [policy]}, f"{tags}/schemas/main.s/tags": {}}
    server.routes[f"{tags}/catalogs/main/tags"] = paged(
        "tag_assignments", [{"tag_key": "level", "tag_value": "secret"}]
    )
    with pytest.raises(GovernanceError, match="filters its rows"):
        check(KEYED)
    server.tags = [[None, "level", "open"]]
    assert check(KEYED).warnings == []
    server.tags, server.routes[f"{tags}/catalogs/main/tags"] = [], refused(403, "PERMISSION_DENIED", "no")
    with pytest.raises(GovernanceError, match="filters its rows"):  # tags that can't be read may be any
        check(KEYED)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (refused(403, "PERMISSION_DENIED"), f"GRANT READ METADATA ON TABLE `main`.`s`.`a` TO `{ME}`"),
        (refused(404, "ENDPOINT_NOT_FOUND", "No API found."), "No API found."),
    ],
)
def test_policies_that_cannot_be_listed_are_unchecked(server, check, answer, reason):
    server.routes[POLICIES] = answer
    [warning] = check(KEYED).warnings
    assert warning.startswith("unchecked: whether a tag-driven policy filters or masks main.s.a")
    assert warning.endswith(reason)
    assert server.statements == []


def test_a_missing_catalog_is_named_before_a_job_starts(server, check):
    del server.routes[TABLE], server.routes[f"GET {UNITY}/catalogs/main"]
    with pytest.raises(UsageError, match="Unity Catalog has no catalog 'main'"):
        check("")


@pytest.mark.parametrize(
    ("settings", "cluster", "is_dedicated"),
    [
        ({}, None, False),
        ({"databricks_job_cluster": {"data_security_mode": "DATA_SECURITY_MODE_STANDARD"}}, None, False),
        ({"databricks_job_cluster": {"num_workers": 1}}, None, True),
        ({"databricks_cluster_id": "c"}, {"data_security_mode": "USER_ISOLATION"}, False),
        ({"databricks_cluster_id": "c"}, {"data_security_mode": "SINGLE_USER"}, True),
        ({"databricks_cluster_id": "c"}, refused(403, "PERMISSION_DENIED"), True),
    ],
)
def test_dedicated_compute_never_overwrites_a_protected_table(server, check, settings, cluster, is_dedicated):
    server.routes["GET /api/2.1/clusters/get"] = cluster
    assert check("mode: overwrite", **settings).overwrite_refusal is None
    server.routes[TABLE]["row_filter"] = {"function_name": "main.s.f", "input_column_names": ["region"]}
    assert bool(check("mode: append", **settings).overwrite_refusal) == is_dedicated
    for contract, full_refresh in [("mode: overwrite", False), ("mode: append", True)] * is_dedicated:
        with pytest.raises(GovernanceError, match="dedicated compute can only append to or merge into"):
            check(contract, full_refresh=full_refresh, **settings)


def test_a_job_that_finds_it_must_rewrite_the_table_stops_before_it_writes(project):
    from contractforge.context import RunContext
    from contractforge.steps.ingest import ingest
    from contractforge.workspace import Workspace

    def load(kind):
        contract = f"transform: {{cast: {{id: {kind}}}}}\nextensions: {{databricks: {{allow_type_widening: true}}}}"
        context = RunContext(overwrite_refusal="not on this compute")
        return ingest(load_bundle(project.bundle("a", extra=contract)), Workspace(project.root), context)

    assert load("int").rows_inserted == 2
    with pytest.raises(GovernanceError, match="not on this compute"):
        load("bigint")
    assert project.rows("id", table="main.s.a") == [(1,), (2,)]


@pytest.mark.parametrize(
    ("body", "obstacle"),
    [
        ("((is_account_group_member('a') OR v IN ('x', 'rand()')) AND current_date() > '2020-01-01')", None),
        ("exists(array('a'), x -> x = v) AND greatest(v, 'a') = array_max(array(v))", None),
        (LOOKUP, "a subquery"),
        ("v IN (SELECT area FROM s.acl LIMIT 1)", "a subquery"),
        ("(SELECT 1 UNION SELECT 2) = 1", "a subquery"),
        ("(SELECT max(area) FROM s.acl) = v", "a subquery"),
        ("random() < 0.5", "the non-deterministic random()"),
        ("concat(v, UUID())", "the non-deterministic uuid()"),
        ("monotonically_increasing_id() > 0", "the non-deterministic monotonically_increasing_id()"),
    ],
)
def test_what_stops_a_merge_is_named(body, obstacle):
    assert merge_obstacle(parse_query(f"SELECT {body}").selects[0]) == obstacle


@pytest.fixture
def obstacles_of(project, server):
    """Of the plan for the bundle `a`, whose filter calls `security.f`."""

    def find(contract, body, *, is_set=False):
        if body:
            project.write("functions/f.sql", f"CREATE FUNCTION security.f(v STRING) RETURN {body}")
        access = "access: {row_filters: [{function: security.f, columns: [region]}]}"
        bundle, workspace = load_bundle(project.bundle("a", extra=contract + access)), server.workspace(project.root)
        desired, functions = desired_access(bundle), load_functions(bundle.root, bundle.environment)
        plan = plan_access(bundle.target, "", desired, AccessState(desired if is_set else {}), {}, False)
        first = workspace.catalog.function_entries(bundle.target, [s.function for s in desired.values()], functions)
        return " ".join(obstacles(bundle, replace(plan, entries=(*first, *plan.entries)), workspace))

    return find


def test_a_plan_that_would_stop_a_merge_is_refused_whichever_bundle_merges(project, obstacles_of):
    assert obstacles_of(KEYED, "v = 'eu'") == obstacles_of("", LOOKUP) == ""
    for is_set in (False, True):
        assert "main.security.f, the function of the row filter, holds a subquery" in obstacles_of(
            KEYED, LOOKUP, is_set=is_set
        )
    project.write("project.yaml", "name: shop")
    project.bundle("b", extra=KEYED + "access: {column_masks: {email: security.f}}")
    assert "and b needs one for the mode upsert" in obstacles_of("", LOOKUP)


def test_the_catalogs_own_function_is_judged_too_but_not_once_it_is_set(server, obstacles_of):
    server.routes[f"GET {UNITY}/functions/main.security.f"] = {"routine_definition": "SELECT max(ok) FROM s.acl"}
    assert "holds a subquery" in obstacles_of(KEYED, None)
    assert obstacles_of(KEYED, None, is_set=True) == ""


def test_a_function_may_not_read_a_protected_table(server, obstacles_of):
    assert "reads main.s.a, and a filter or mask can't" in obstacles_of("", "EXISTS (SELECT 1 FROM s.a)")
    server.routes[f"GET {UNITY}/tables/main.s.acl"] = {"row_filter": {"function_name": "main.s.g"}}
    assert "reads main.s.acl, and a filter or mask can't" in obstacles_of("", LOOKUP)


def test_a_table_with_a_check_constraint_takes_no_filter(server, obstacles_of):
    server.routes[TABLE]["properties"] = {"delta.constraints.positive": "id > 0"}
    assert "can't be given a filter or mask, and main.s.a has positive" in obstacles_of("", "true")
