"""Keys that are accepted, since other tools may write them, and that this product doesn't act on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from contractforge.contracts.documents import value_at
from contractforge.contracts.fields import Finding, Model, keys_of, under
from contractforge.contracts.ingestion import DatabricksExtension, Extensions
from contractforge.contracts.project_file import Environment, EvidenceHome, ProjectFile, is_plain_value
from contractforge.errors import suggestion

_LAYERS = ("bronze", "silver", "gold", "default")
_NO_EFFECT = "has no effect"


def unknown_keys(block: Any, known: Iterable[str], *path: str) -> Iterator[Finding]:
    names = sorted(known)
    for key in block if isinstance(block, Mapping) else ():
        if key not in (*names, "_metadata"):
            hint = suggestion(key, names) or f" The keys here are: {', '.join(names)}"
            yield [*path, key], f"not a key that this product reads; it has no effect.{hint}"


def _unknown_in(data: Any, model: type[Model], *path: str) -> Iterator[Finding]:
    return unknown_keys(value_at(data, path), {*keys_of(model), *model.synonyms}, *path)


def _without_effect(data: Any, reasons: Mapping[str, str]) -> Iterator[Finding]:
    for dotted, reason in reasons.items():
        if value_at(data, path := dotted.split(".")):
            yield path, f"{_NO_EFFECT}: {reason}"


def unread_in_ingestion(data: Mapping[str, Any]) -> Iterator[Finding]:
    for path, message in _unknown_in(data, Extensions, "extensions"):
        is_misplaced = path[-1] in keys_of(DatabricksExtension)
        yield path, f"{_NO_EFFECT} here; put it under extensions.databricks" if is_misplaced else message
    yield from _unknown_in(data, DatabricksExtension, "extensions", "databricks")
    reasons = {
        "source.read.columns": "select_columns chooses the columns, and read.schema gives their types",
        "runtime_parameters": "give a parameter's default under parameters in an environment file",
        "naming": "target names the table",
        "applied_presets": "no preset is applied; write its keys in the contract",
    }
    yield from _without_effect(data, reasons)


def unread_in_environment(data: Mapping[str, Any]) -> Iterator[Finding]:
    yield from _unknown_in(data, EvidenceHome, "evidence")
    for name, value in (data.get("parameters") or {}).items():
        if not is_plain_value(value):
            yield ["parameters", name], f"{_NO_EFFECT}: a parameter's default is a text, a number, true or false"
    read = "an environment sets evidence, catalogs, parameters and warehouse"
    reasons = dict.fromkeys(("runtime", "artifacts", "deployment", "capabilities"), read) | {
        "secrets": "secrets come from Airflow's connections, environment variables or Databricks's secret scopes",
        "defaults": "defaults belong in project.yaml",
    }
    yield from _without_effect(data, reasons)


def unread_in_environment_file(document: Mapping[str, Any]) -> Iterator[Finding]:
    if not isinstance(wrapped := document.get("environment"), Mapping):
        yield from unread_in_environment(document)
        return
    for path, message in unknown_keys(document, ["environment"]):
        is_misplaced = path[-1] in keys_of(Environment)
        yield path, f"{_NO_EFFECT} here; put it under environment" if is_misplaced else message
    yield from under(["environment"], unread_in_environment(wrapped))


def unread_in_project(document: Mapping[str, Any]) -> Iterator[Finding]:
    for path, message in _unknown_in(document, ProjectFile):
        is_misplaced = path[-1] in ("parameters", "catalogs", "evidence", "warehouse")
        yield path, f"{_NO_EFFECT} here; put it in an environment file" if is_misplaced else message
    reasons = {
        "schedule.queue": "give an Airflow queue in task_args of build_dags",
        "schedule.adapters": "the schedule is the same on every engine",
    }
    yield from _without_effect(document, reasons)
    adapters = value_at(document, ["defaults", "adapters"]) or ()
    for defaults in (["defaults"], *(["defaults", "adapters", name] for name in adapters)):
        for key in ("schemas", "mode", "schema_policy", "on_quality_fail"):
            by_layer = value_at(document, [*defaults, key])
            for layer in by_layer if isinstance(by_layer, Mapping) else ():
                # A layer may have any name, so only a near miss of a usual name gets a warning.
                if not any(usual in layer.lower() for usual in _LAYERS) and (hint := suggestion(layer, _LAYERS)):
                    yield [*defaults, key, layer], f"applies only to bundles whose layer is '{layer}'.{hint}"
