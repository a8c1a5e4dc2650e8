"""What the command says about renames, dry runs of several bundles, and misplaced keys."""

import pytest


def test_a_load_says_what_it_renamed_and_a_dry_run_what_it_did_not_see(project):
    project.bundle("a", extra="mode: overwrite")
    project.bundle("b", "{type: sql, query: 'SELECT id FROM s.a'}", "mode: overwrite")
    project.cli("run")
    columns = "columns: {id: string, mail: {type: string, renamed_from: email}}"
    project.bundle("a", extra=f"mode: overwrite\ncolumn_mapping: {{email: mail}}\n{columns}\ndrop_columns: region")
    assert "b was tried without what a would change" in project.cli("run", "--dry-run").output
    assert "renamed email to mail; dropped region" in project.cli("run", "a").output
    assert "renamed" not in project.cli("run", "a").output


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("on_changed_file: reload", "unknown key. It belongs under source.read"),
        ("window: {column: id}", "unknown key. It belongs under execution"),
        ("execution: {sequence_by: id}", "unknown key. It belongs at the top level"),
        ("rename_columns: {id: key}", "with column_mapping, and a table's with renamed_from"),
        ("drop_columns: email, region", "write a list: [email, region]"),
        ("mode: replace\nreplace_by: id\ndrop_columns: id", "can't be dropped while it is in replace_by"),
    ],
)
def test_a_slip_is_refused_with_its_remedy(project, extra, message):
    project.bundle("a", extra=extra)
    assert message in project.cli("validate", "a", status=2).output
