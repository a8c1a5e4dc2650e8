"""docs/reference and the schemas, which are generated from the models and the command line."""

import re
from dataclasses import fields

import pytest

from contractforge.authoring.json_schemas import MODELS, json_schema
from contractforge.authoring.key_descriptions import descriptions
from contractforge.contracts.store_options import OPTIONS as STORE_OPTIONS
from contractforge.settings import Settings
from scripts.reference import generated_files
from tests.projects import REPOSITORY

REFERENCE = REPOSITORY / "docs" / "reference"


@pytest.fixture(scope="module")
def schema_keys():
    """(definition, key) to the key's schema."""
    definitions = {name: each for part in MODELS for name, each in json_schema(part)["definitions"].items()}
    return {
        (name, key): schema for name, each in definitions.items() for key, schema in each.get("properties", {}).items()
    }


def test_the_generated_files_are_current():
    generated = generated_files()
    stale = [file.name for file, text in generated.items() if file.read_text(encoding="utf-8") != text]
    assert not stale, "run `make reference`"
    assert set(REFERENCE.iterdir()) <= generated.keys()


def test_every_key_has_a_description_for_an_editor_to_show(schema_keys):
    lacking = [key for key, schema in schema_keys.items() if not schema.get("description", "").endswith(".")]
    assert not lacking, "describe them in contractforge/authoring/key_descriptions.toml"
    assert not [key for key, schema in schema_keys.items() if "$ref" in schema], "draft 7 hides these descriptions"


def test_no_description_outlives_its_key(schema_keys):
    known = {key for _, key in schema_keys} | {each.name for each in fields(Settings)} | {*STORE_OPTIONS, "wrapper"}
    assert [(model, key) for model, texts in descriptions().items() for key in texts if key not in known] == []


def test_the_reference_has_a_row_for_every_key_that_the_schemas_take(schema_keys):
    text = "".join(page.read_text(encoding="utf-8") for page in REFERENCE.glob("*keys.md"))
    listed = {name for cell in re.findall(r"^\| (`[^|]*)", text, re.M) for name in re.findall(r"`(.*?)`", cell)}
    assert {key for _, key in schema_keys} - listed == {"_metadata"}


@pytest.mark.parametrize(
    ("page", "row"),
    [
        ("keys.md", "| `on_bad_value` | `fail`, `quarantine` | `fail` | Whether"),
        ("keys.md", "| `mode` | `append` (`scd0_append`), "),
        ("keys.md", "| `partition_columns` (`partition_column`) | list of text |"),
        ("keys.md", "| `target` | [block](#target) | required |"),
        ("keys.md", "| `max_null_ratio` | map of ratio |"),
        ("keys.md", "| `derive` | map of SQL expression |"),
        ("source-keys.md", "| `table` | text |  | The table whose changes are loaded. |"),
        ("commands.md", "## slots drop\n"),
        ("commands.md", "## airflow serve\n"),
        ("commands.md", "| `--timeout SECONDS` | `30` |"),
        ("commands.md", "```sh\ncontractforge airflow serve"),
        ("commands.md", "| `--key COLUMN` | A's keys or grain |"),
        ("settings.md", "| `memory_limit` | `CONTRACTFORGE_MEMORY_LIMIT` |"),
    ],
)
def test_a_row_has_the_type_the_default_and_the_other_spellings(page, row):
    assert row in (REFERENCE / page).read_text(encoding="utf-8")
