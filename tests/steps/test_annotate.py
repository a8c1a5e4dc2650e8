import json

import pytest

from contractforge.errors import GovernanceError


def tags(project):
    return json.loads(project.delta("main.s.a").metadata().configuration["contractforge.tags"])


def test_tag_values_stay_the_text_that_was_written(project):
    project.bundle(
        "a", extra="annotations:\n  table:\n    tags: {a: 010, b: NO, c: true, d: 1.50}\n    aliases: [x, y]"
    )
    project.cli("run")
    assert tags(project)["table"] == {"a": "010", "b": "NO", "c": "true", "d": "1.50", "alias_1": "x", "alias_2": "y"}


def test_only_differences_are_applied_and_only_our_own_tags_are_removed(project):
    project.bundle("a", extra="mode: upsert\nmerge_keys: id")
    project.write("a.annotations.yaml", "table: {tags: {keep: 1, drop: 2}}\ncolumns: {email: {pii: {type: email}}}")
    project.cli("run")
    theirs = tags(project)
    theirs["table"]["theirs"] = "3"
    project.delta("main.s.a").alter.set_table_properties(
        {"contractforge.tags": json.dumps(theirs)}, raise_if_not_exists=False
    )
    version = project.delta("main.s.a").version()
    assert project.json("run")["bundles"][0]["annotate"]["applied"] == 0
    assert project.delta("main.s.a").version() == version

    project.write("a.annotations.yaml", "# to do")
    project.cli("run")
    assert tags(project) == theirs
    project.write("a.annotations.yaml", "table: {tags: {keep: 1}}")
    project.cli("run")
    assert tags(project) == {"format": 1, "table": {"keep": "1", "theirs": "3"}, "columns": {}}


@pytest.fixture
def unwritable_tags(embedded):
    embedded.load([{"id": 1}])
    embedded.delta().alter.set_table_properties({"contractforge.tags": "not ours"}, raise_if_not_exists=False)
    return embedded


@pytest.mark.parametrize(("policy", "status"), [("warn", "WARNED"), ("ignore", "IGNORED")])
def test_under_warn_and_ignore_the_run_goes_on(unwritable_tags, policy, status):
    result = unwritable_tags.load([{"id": 2}], annotations={"policy": policy, "table": {"tags": {"a": "b"}}})
    assert (result.status, bool(result.warnings)) == ("SUCCESS", policy == "warn")
    assert unwritable_tags.evidence("annotations", "key", "status") == [("a", status)]


def test_under_fail_the_run_fails_and_the_data_stays(unwritable_tags):
    with pytest.raises(GovernanceError, match="the loaded data stays written") as caught:
        unwritable_tags.load([{"id": 2}], annotations={"policy": "fail", "table": {"tags": {"a": "b"}}})
    assert (caught.value.result["status"], caught.value.result["write_committed"]) == ("FAILED", True)
    assert unwritable_tags.rows("id") == [(1,), (2,)]
    assert unwritable_tags.evidence("annotations", "status") == [("FAILED",)]
