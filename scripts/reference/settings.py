"""The page of the engine's settings."""

from __future__ import annotations

from dataclasses import fields

from contractforge.authoring.key_descriptions import described_keys
from contractforge.redaction import variable_for
from contractforge.settings import Settings
from scripts.reference.markdown import explained_in, paragraphs, table


def settings_page() -> str:
    texts = described_keys(Settings)
    rows = [(f"`{each.name}`", f"`CONTRACTFORGE_{each.name.upper()}`", texts[each.name]) for each in fields(Settings)]
    return paragraphs(
        "# Settings",
        "Each setting is an extra of the Airflow connection or, where that leaves it unset, an environment variable. "
        + explained_in("engines databricks"),
        table(("Extra", "Variable", "Meaning"), rows),
        f"The secret `{{{{ secret:shop/password }}}}` is the variable `{variable_for('shop', 'password')}`. "
        + explained_in("contracts"),
    )
