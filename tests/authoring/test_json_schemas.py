import re

import pytest
from jsonschema import Draft7Validator

from contractforge.authoring.json_schemas import MODELS, json_schema
from contractforge.contracts.documents import read_document
from tests.projects import REPOSITORY

LEAST = {"source": "a.b", "target": {"table": "t"}}


def test_the_committed_schemas_are_current(project):
    """Refresh them with: contractforge schema --out schemas"""
    project.cli("schema", "--out", "schemas")
    written = {file.name: file.read_text() for file in project.root.glob("schemas/*")}
    assert written == {file.name: file.read_text() for file in REPOSITORY.glob("schemas/*")}
    assert len(written) == len(MODELS)
    Draft7Validator.check_schema(project.json("schema"))


def test_every_example_names_its_schema_and_fits_it():
    files = [file for folder in ("contracts", "examples") for file in (REPOSITORY / folder).rglob("*.yaml")]
    for file in (file for file in files if ".contractforge" not in file.parts):
        named = file.parent / re.match(r"# yaml-language-server: \$schema=(\S+)", file.read_text())[1]
        assert named.is_file()
        Draft7Validator(json_schema(named.name.split(".")[0])).validate(read_document(file, file.name))


@pytest.mark.parametrize(
    ("keys", "is_valid"),
    [
        ({"mode": "SCD1-Upsert", "merge_keys": "id", "_metadata": {}}, True),
        ({"columns": {"a": "int"}, "transform": {"deduplicate": {"keys": ["a"], "order_by": "b DESC"}}}, True),
        ({"shape": {"flatten": True, "columns": {"a.b": "c"}}, "operations": {"ownership": {"steward": "x"}}}, True),
        ({"access": {"column_masks": {"email": "f"}, "access_policy": {"mode": "apply"}}}, True),
        ({"source": {"type": "csv", "options": {"header": "true", "other": 1}}}, True),
        ({"mode": "upsret"}, False),
        ({"merge_key": "id"}, False),
        ({"source": {"type": "cvs"}}, False),
        ({"quality_rules": {"min_rows": "many"}}, False),
        ({"annotations": {"columns": {"a": {"pii": {"type": "mail"}}}}}, False),
    ],
)
def test_the_formats_other_spellings_pass_and_mistakes_do_not(keys, is_valid):
    assert Draft7Validator(json_schema("ingestion")).is_valid(LEAST | keys) is is_valid
