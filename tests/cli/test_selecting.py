"""`--select` and `--exclude`."""

import subprocess

import pytest

SQL = "{{type: sql, query: 'SELECT * FROM main.s.{}'}}".format


@pytest.fixture
def chain(project):
    """a -> b -> c -> d, and x alone."""
    project.bundle("a", extra="tags: [nightly, c++, team one]", folder="raw")
    project.bundle("x", extra="tags: [nightly]", folder="raw")
    for stem, upstream in ("ba", "cb", "dc"):
        project.bundle(stem, SQL(upstream), "layer: gold\nmode: overwrite" if stem == "d" else "mode: overwrite")
    return project


def chosen(project, *arguments):
    return "".join(sorted(each["bundle"] for each in project.json("validate", *arguments)["bundles"]))


@pytest.mark.parametrize(
    ("arguments", "stems"),
    [
        (["--select", "b"], "b"),
        (["--select", "+c"], "abc"),
        (["-s", "b+"], "bcd"),
        (["-s", "+b+"], "abcd"),
        (["-s", "1+d"], "cd"),
        (["-s", "a+2"], "abc"),
        (["-s", "b", "x"], "bx"),
        (["-s", "b x"], "bx"),
        (["-s", "b", "-s", "x"], "bx"),
        (["--select=b"], "b"),
        (["--select=b", "x"], "bx"),
        (["-s", "tag:nightly,+d"], "a"),
        (["-s", "tag:nightly+", "--exclude", "c+", "x"], "ab"),
        (["-s", "tag:c++"], "a"),
        (["-s", "tag:team one"], "a"),
        (["-s", "+layer:gold"], "abcd"),
        (["-s", "folder:raw"], "ax"),
        (["-s", "bundle:c"], "c"),
        (["-s", "MAIN.s.C+"], "cd"),
        (["-s", "main.s.*", "--exclude", "a+"], "x"),
        (["--exclude", "a", "raw"], "x"),
        (["raw", "-s", "a+"], "a"),
    ],
)
def test_selectors(chain, arguments, stems):
    assert chosen(chain, *arguments) == stems


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-s", "a", "main.s.bb+"], "no bundle here is named 'main.s.bb'"),
        (["--exclude", "raw"], "For the folder, write folder:raw"),
        (["-s", "state:modified"], "'state:modified' is not a selector"),
        (["-s", ""], "no bundle here is named ''"),
        (["-s", "+"], "no bundle here is named '+'"),
        (["-s", "a", "--exclude", "a"], "no bundle is left"),
    ],
)
def test_a_wrong_selector_runs_nothing(chain, arguments, message):
    assert message in chain.cli("run", *arguments, status=2).stderr
    assert not chain.warehouse.exists()


def test_a_bundle_in_a_folder_of_its_name_is_not_taken_for_the_path(chain):
    chain.bundle("e", SQL("a"), folder="e")
    assert chosen(chain, "--exclude", "layer:gold", "e") == "abcx"


def test_a_tag_that_nothing_has_is_warned_of(chain):
    assert "the selector 'tag:nighly' matches no bundle" in chain.cli("validate", "-s", "a", "tag:nighly").stderr


def test_a_run_loads_only_what_is_selected(chain):
    chain.cli("run", "-s", "+b")
    assert sorted(path.name for path in (chain.warehouse / "main/s").iterdir()) == ["a", "b"]


def test_a_shadow_run_reads_the_real_tables_of_what_is_left_out(chain):
    chain.cli("run", "-s", "a")
    chain.cli("run", "-s", "b", "c", "--shadow", "trial")
    assert sorted(path.name for path in (chain.warehouse / "main/trial").glob("?")) == ["b", "c"]
    assert len(chain.rows(table="main.trial.c")) == 2


def test_tests_are_selected_by_their_bundle(chain):
    for stem, upstream, quarantined in (("b", "a", 0), ("c", "b", 9)):
        case = f"{{name: n, given: {{main.s.{upstream}: [{{id: 1}}]}}, expect: {{quarantined: {quarantined}}}}}"
        chain.write(f"{stem}.tests.yaml", f"tests: [{case}]")
    assert [each["bundle"] for each in chain.json("test", "-s", "+b")["tests"]] == ["b"]
    chain.cli("test", "-s", "b+", status=1)
    assert "none of the selected bundles has tests" in chain.cli("test", "-s", "x").stderr


def test_impact_judges_only_the_selected_changes_and_all_of_their_readers(chain):
    chain.bundle("b", "{type: sql, query: 'SELECT email FROM main.s.a'}", "mode: overwrite")
    for command in (["init", "-q"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "."]):
        subprocess.run(["git", *command], check=True)
    chain.bundle("a", extra="select_columns: [id]", folder="raw")
    chain.cli("impact", "--against", "HEAD", "-s", "x")
    assert "email" in chain.cli("impact", "--against", "HEAD", "-s", "a", status=1).stdout


def test_impact_without_a_terminal_or_a_piped_case_judges_this_folder(chain):
    chain.cli("run", "-s", "a")
    assert chain.json("impact") == chain.json("impact", ".")
