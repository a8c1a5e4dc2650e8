"""The files that are generated from the code and committed. `make reference` rewrites them."""

from __future__ import annotations

import json
from pathlib import Path

from contractforge.authoring.json_schemas import MODELS, json_schema
from scripts import sql_functions_doc
from scripts.reference.commands import commands_page
from scripts.reference.keys import key_pages
from scripts.reference.settings import settings_page

REPOSITORY = Path(__file__).parents[2]
_NOTICE = "<!-- Generated from the code by `make reference`. Don't edit this file. -->"


def pages() -> dict[Path, str]:
    made = key_pages() | {"commands.md": commands_page(), "settings.md": settings_page()}
    return {REPOSITORY / "docs" / "reference" / name: f"{text}\n\n{_NOTICE}\n" for name, text in made.items()}


def generated_files() -> dict[Path, str]:
    schemas = {
        REPOSITORY / "schemas" / f"{part}.schema.json": json.dumps(json_schema(part), indent=1) + "\n"
        for part in MODELS
    }
    return pages() | schemas | {sql_functions_doc.PAGE: sql_functions_doc.current_page()}
