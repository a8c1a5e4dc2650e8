"""What each key does. The sentences are in a data file, so that loading a contract never reads them."""

from __future__ import annotations

import tomllib
from functools import cache
from importlib.resources import files


@cache
def descriptions() -> dict[str, dict[str, str]]:
    """A model's name to the description of each of its keys."""
    return tomllib.loads(files("contractforge.authoring").joinpath("key_descriptions.toml").read_text(encoding="utf-8"))


def described_keys(model: type) -> dict[str, str]:
    """The model's own descriptions, over those of its base classes."""
    return {
        key: text for base in reversed(model.__mro__) for key, text in descriptions().get(base.__name__, {}).items()
    }
