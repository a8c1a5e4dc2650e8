"""A job renames and drops the columns of Unity Catalog's table in place."""

import pytest

from contractforge import load_bundle
from contractforge.steps.load_guards import check_target
from contractforge.workspace import Workspace
from tests.databricks.test_guards import mask_policy
from tests.servers.databricks.metastore import ADMIN, LOADER

RENAMED = """
mode: upsert
merge_keys: key
watermark_columns: key
column_mapping: {id: key}
drop_columns: fax
columns:
  key: {type: string, renamed_from: id}
  contact: {type: string, renamed_from: email}
  area: {type: string, renamed_from: region}
"""


def test_a_job_that_dies_between_two_renames_is_finished_by_the_next(project, stand_in, monkeypatch):
    stand_in.set_up("s")
    project.bundle("a", extra="mode: upsert\nmerge_keys: id\nwatermark_columns: id")
    project.write("rows.csv", "id,email,region,area,fax\n1,a@example.org,eu,,5\n2,b@example.org,,us,6\n")
    with monkeypatch.context() as patch:
        patch.setenv("DATABRICKS_TOKEN", f"token-of-{ADMIN}")
        project.cli("run", "--engine", "embedded", "--warehouse", stand_in.warehouse)
    for column in ("email", "region", "fax"):
        stand_in.sql(f"ALTER TABLE main.s.a ALTER COLUMN {column} SET TAGS ('was' = '{column}')")

    project.bundle("a", extra=RENAMED)
    project.write("rows.csv", "id,contact,area\n1,late@example.org,eu\n3,c@example.org,eu\n")
    stand_in.jobs.runner.dies_after = "ALTER TABLE `main`.`s`.`a` RENAME"
    project.cli("run", status=1)
    assert [field["name"] for field in stand_in.metastore.table(LOADER, None, "main.s.a").fields][:2] == [
        "key",
        "email",
    ]
    project.cli("run")
    assert stand_in.sql("SELECT * FROM main.s.a ORDER BY key") == [
        ["1", "a@example.org", "eu"],
        ["2", "b@example.org", "us"],
        ["3", "c@example.org", "eu"],
    ]
    tags = stand_in.sql("SELECT column_name, tag_value FROM main.information_schema.column_tags ORDER BY 1")
    assert tags == [["area", "region"], ["contact", "email"]]
    assert stand_in.evidence("schema_changes", "previous_name", "column_name", "applied") == [
        ("email", "contact", True),
        ("id", "key", True),
        ("region", "area", True),
        (None, "fax", True),
    ]


@pytest.mark.parametrize("kind", ["mask", "policy"])
def test_a_masked_column_is_guarded_before_a_job_could_rename_it(project, stand_in, kind):
    stand_in.set_up("s")
    stand_in.sql("CREATE FUNCTION main.security.hide(v STRING) RETURN '***'")
    stand_in.sql("CREATE TABLE main.s.a (id STRING, email STRING, region STRING) USING DELTA", LOADER)
    if kind == "mask":
        stand_in.sql("ALTER TABLE main.s.a ALTER COLUMN email SET MASK main.security.hide")
    else:
        stand_in.sql("ALTER TABLE main.s.a ALTER COLUMN email SET TAGS ('pii' = 'true')")
        stand_in.metastore.more["policies"]["hide_pii"] = mask_policy(except_principals=["data-loaders"])
    project.bundle("a", extra="columns: {contact: {type: string, renamed_from: email}}")
    guarded = check_target(load_bundle(project.root / "a"), Workspace(project.root)).protected
    assert guarded == {"email": "mask on email" if kind == "mask" else "policy hide_pii"}
