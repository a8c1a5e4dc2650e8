"""Files that are older than a declared column."""

import pytest

CSV = "options: {header: true, inferSchema: true}"
FEED = f"{{type: incremental_files, path: in, format: csv, {CSV}, read: {{on_changed_file: reload}}}}"
DAILY = f"{{type: csv, path: in, {CSV}, read: {{folder_columns: {{day: date}}}}}}"
WINDOWS = "mode: replace\nexecution: {window: {column: day, every: 1 day, start: 2026-03-01, end: 2026-03-05}}"


def run(project, *arguments, status=0):
    return project.cli("run", *arguments, status=status).output


def days(project, first, last, status=0):
    return run(project, "--from", f"2026-03-0{first}", "--to", f"2026-03-0{last + 1}", status=status)


def held(project):
    return sorted(project.rows("id", "v", "note", table="main.s.a"))


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ("mode: upsert\nmerge_keys: id\nsequence_by: v\nschema_policy: additive_only", "note"),
        ("mode: replace\nreplace_by: id\non_bad_value: quarantine", "note"),
        ("mode: replace\nreplace_by: id\ncolumn_mapping: {Remark: note}\ntransform: {cast: {note: int}}", "Remark"),
    ],
)
def test_an_old_file_is_corrected_alone_and_a_later_one_must_have_the_column(project, keys, name):
    project.write("in/1.csv", "id,v\n1,1\n")
    project.bundle("a", FEED, "\n".join([*keys.splitlines()[:2], "columns: {id: int, v: int}"]))
    run(project)
    project.write("in/2.csv", f"id,v,{name}\n2,1,7\n")
    project.bundle("a", FEED, f"{keys}\ncolumns: {{id: int, v: int, note: int}}")
    run(project)
    for v in (22, 333):
        project.write("in/1.csv", f"id,v\n1,{v}\n")
        assert "older than the column note" in run(project)
        assert held(project) == [(1, v, None), (2, 1, 7)]
    project.write("in/3.csv", "id,v\n3,1\n")
    assert "no such column" in run(project, status=2)
    project.write("in/3.csv", f"id,v,{name}\n3,1,8\n")
    run(project)
    project.write("in/2.csv", "id,v\n2,5\n")
    assert "add it to them, left empty" in run(project, status=2)


def test_an_old_window_is_reloaded_and_a_later_one_must_have_the_column(project):
    project.write("in/day=2026-03-01/a.csv", "id,v\n1,1\n")
    project.bundle("a", DAILY, f"{WINDOWS}\ncolumns: {{id: int, v: int, day: date}}")
    days(project, 1, 1)
    project.write("in/day=2026-03-02/a.csv", "id,v\n2,1\n")
    project.write("in/day=2026-03-03/a.csv", "id,v,note\n3,1,7\n")
    project.bundle("a", DAILY, f"{WINDOWS}\ncolumns: {{id: int, v: int, day: date, note: int}}")
    days(project, 3, 3)
    project.write("in/day=2026-03-01/a.csv", "id,v\n1,2\n")
    days(project, 1, 2)
    assert held(project) == [(1, 2, None), (2, 1, None), (3, 1, 7)]
    project.write("in/day=2026-03-04/a.csv", "id,v\n4,1\n")
    assert "no such column" in days(project, 4, 4, status=2)
    project.write("in/day=2026-03-04/a.csv", "id,v,note\n4,1,8\n")
    run(project, "--full-refresh")
    assert held(project) == [(1, 2, None), (2, 1, None), (3, 1, 7), (4, 1, 8)]


def test_a_window_before_the_first_load_may_lack_a_column_until_it_has_had_values(project):
    project.write("in/day=2026-03-01/a.csv", "id,v\n1,1\n")
    project.write("in/day=2026-03-02/a.csv", "id,v,note\n2,1,7\n")
    project.bundle("a", DAILY, f"{WINDOWS}\ncolumns: {{id: int, v: int, day: date, note: int}}")
    days(project, 2, 2)
    days(project, 1, 1)
    assert held(project) == [(1, 1, None), (2, 1, 7)]
    project.write("in/day=2026-03-01/a.csv", "id,v,note\n1,1,6\n")
    days(project, 1, 1)
    project.write("in/day=2026-03-01/a.csv", "id,v\n1,1\n")
    assert "add it to them, left empty" in days(project, 1, 1, status=2)
