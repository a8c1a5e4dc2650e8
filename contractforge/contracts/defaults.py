"""Filling the gaps of a bundle from its project's `defaults`."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from contractforge.contracts.documents import Block, merged, without
from contractforge.contracts.operations import lifted


def defaults_for(file: Path, defaults: Mapping[str, Any]) -> Block:
    """The defaults, overlaid by those of the adapter whose `contracts/<adapter>/` folder holds the file."""
    result, adapters = without(defaults, "adapters"), defaults.get("adapters") or {}
    for parent, folder in pairwise(file.parts[:-1]):
        if parent == "contracts" and adapters.get(folder):
            result = merged(result, adapters[folder])
    return result


def _layer_key(by_layer: Mapping[str, Any], layer: str) -> str | None:
    keys = {key.lower(): key for key in by_layer}
    return keys.get(layer) or keys.get("default")


def with_defaults(bundle: Mapping[str, Any], defaults: Mapping[str, Any]) -> Block:
    layer = str(bundle.get("layer") or "bronze").lower()
    filling, target = Block(), Block()
    for key in ("mode", "schema_policy", "on_quality_fail"):
        value = defaults.get(key)
        if isinstance(value, Mapping):
            if chosen := _layer_key(value, layer):
                filling.take(key, value, chosen)
        elif value is not None:
            filling.take(key, defaults)
    for key in ("catalog", "schema"):
        if defaults.get(key) is not None:
            target.take(key, defaults)
    schemas = defaults.get("schemas") or {}
    if (chosen := _layer_key(schemas, layer)) and (chosen.lower() == layer or "schema" not in target):
        target.take("schema", schemas, chosen)
    if isinstance(bundle.get("target"), Mapping):
        filling["target"] = target
    if defaults.get("annotations"):
        filling.take("annotations", defaults)
    if defaults.get("operations"):
        filling.take("operations", defaults)
        filling["operations"] = lifted(defaults["operations"])
    return merged(filling, bundle)
