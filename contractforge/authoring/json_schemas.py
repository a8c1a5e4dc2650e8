"""JSON Schemas of the files as people write them, which allow more spellings than the models' fields show."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from contractforge.authoring.key_descriptions import described_keys, descriptions
from contractforge.contracts.bundle import SIBLINGS
from contractforge.contracts.consumers import Consumer, Consumers
from contractforge.contracts.fields import keys_of
from contractforge.contracts.file_options import FileOptions
from contractforge.contracts.ingestion import DatabricksExtension, Ingestion
from contractforge.contracts.modes import MODE_ALIASES, Mode
from contractforge.contracts.operations import Operations
from contractforge.contracts.project_file import ProjectFile
from contractforge.contracts.source_kinds import BUILT_IN, kind_class, name_clashes, plugins
from contractforge.contracts.sources import Source
from contractforge.errors import UsageError
from contractforge.testing.model import TestsFile

Json = dict[str, Any]

MODELS: dict[str, type[BaseModel]] = {"ingestion": Ingestion, **SIBLINGS, "connection": Source, "project": ProjectFile}
MODELS["tests"] = TestsFile
SYNONYMS: dict[str, Mapping[str, str]] = {
    "Source": {"table_ref": "ref"},
    "Consumer": Consumer.synonyms,
    "DatabricksExtension": DatabricksExtension.synonyms,
    "Access": {"policy": "mode"},
    "FileOptions": {"delimiter": "sep"},
}
"""Model name to a map from each alternative spelling of a key to the key."""


def _words(choices: Iterable[str]) -> Json:
    """An editor suggests the words as listed, and accepts them in any letter case and with hyphens."""
    words = list(choices)
    loose = ("".join("[-_]" if c == "_" else f"[{c.lower()}{c.upper()}]" for c in word) for word in words)
    return {"anyOf": [{"enum": words}, {"type": "string", "pattern": f"^({'|'.join(loose)})$"}]}


def _reference(model: type[BaseModel]) -> Json:
    return {"$ref": f"#/definitions/{model.__name__}"}


def _described(key: Json, text: str | None) -> Json:
    if text is None:
        return key
    # Draft 7 ignores whatever stands beside a $ref.
    return ({"allOf": [key]} if "$ref" in key else key) | {"description": text}


class _Generator(GenerateJsonSchema):
    def __init__(self) -> None:
        super().__init__(ref_template="#/definitions/{model}")
        self.texts: dict[str, dict[str, str]] = {}
        """Model name to the descriptions of its keys, collected during generation."""

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        self.texts[schema["cls"].__name__] = described_keys(schema["cls"])
        return super().model_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        has_plain_default = isinstance(schema.get("default"), str | int | float)
        return super().default_schema(schema) if has_plain_default else self.generate_inner(schema["schema"])

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        return self.generate_inner(schema["schema"])

    def literal_schema(self, schema: core_schema.LiteralSchema) -> Json:
        return _words(schema["expected"])

    def enum_schema(self, schema: core_schema.EnumSchema) -> Json:
        aliases = MODE_ALIASES if schema["cls"] is Mode else ()
        return _words([*(member.value for member in schema["members"]), *aliases])

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> Json:
        """Each `BeforeValidator` accepts one more way to write a value."""
        inner, name = self.generate_inner(schema["schema"]), schema["function"]["function"].__name__
        if name in ("_prepare", "as_word", "_mode_named"):
            return inner
        if name == "as_text":
            return {"type": ["string", "number", "boolean", "null"]}
        if name == "refuse":
            return {"not": {}}
        if name == "_rows_or_file":
            return {"anyOf": [inner, {"type": "array", "items": {"type": "object"}}, {"type": "string"}]}
        if name == "_as_list":
            return {"anyOf": [inner, {"allOf": [inner["items"], {"not": {"type": "object"}}]}]}
        is_list = inner.get("type") == "array"
        return {"anyOf": [inner, {"type": ["string", "object"] if is_list else ["string", "boolean", "array", "null"]}]}


def _plugin_keys() -> dict[str, frozenset[str]]:
    """The name of each installed plug-in's kind, and its keys."""
    if clashes := name_clashes():
        raise UsageError("; ".join(clashes.values()))
    try:
        return {name: keys_of(kind_class(name)) for name in sorted(plugins())}
    except ValueError as error:
        raise UsageError(str(error)) from None


def _definitions() -> dict[str, Json]:
    generator = _Generator()
    kinds = list(dict.fromkeys(map(kind_class, BUILT_IN)))
    models: list[type[BaseModel]] = [*MODELS.values(), FileOptions, *kinds]
    for model in models:
        model.model_rebuild()
    _, generated = generator.generate_definitions([(m, "validation", m.__pydantic_core_schema__) for m in models])
    found = {str(name): dict(each) for name, each in generated.items()}
    for each in found.values():  # a class's name and docstring are for developers
        each.pop("title", None)
        each.pop("description", None)
    keys = {name: each.get("properties", {}) for name, each in found.items()}

    for kind in kinds:
        keys["Source"] |= keys[kind.__name__]
        generator.texts["Source"] = generator.texts[kind.__name__] | generator.texts["Source"]
    installed = _plugin_keys()
    keys["Source"] |= {key: {} for own in installed.values() for key in sorted(own) if key not in keys["Source"]}
    for model_name, names in SYNONYMS.items():
        keys[model_name] |= {other: keys[model_name][name] for other, name in names.items()}
    for name, option in keys["FileOptions"].items():
        keys["FileOptions"][name] = {"anyOf": [option, {"type": "string"}]}  # Spark's users quote them
    keys["Source"] |= {
        "type": _words([*BUILT_IN, *installed, "connector", "connection"]),
        "connector": _words([*BUILT_IN, *installed]),
        "connection_path": {"type": "string"},
        "query_file": {"type": "string"},
        "options": _reference(FileOptions),
    }
    del found["Source"]["required"]
    policy = {name: keys["Access"][name] for name in ("mode", "policy", "on_drift", "revoke_unmanaged")}
    _describe(policy, "Access", generator.texts["Access"])
    keys["Access"]["access_policy"] = {"type": "object", "properties": policy, "additionalProperties": False}
    keys["Operations"]["ownership"] = _reference(Operations)
    for name in SIBLINGS:
        keys["Ingestion"][name] = _reference(MODELS[name])
        own = keys[MODELS[name].__name__]
        own |= {
            "target": {},
            name: {"anyOf": [own[name], _reference(Consumers)]} if name in own else _reference(MODELS[name]),
        }
    keys["Source"]["source"] = _reference(Source)
    for model in MODELS.values():
        keys[model.__name__]["_metadata"] = {"type": "object"}
    for name, texts in generator.texts.items():
        _describe(keys[name], name, texts)
    return found


def _describe(keys: dict[str, Json], model_name: str, texts: Mapping[str, str]) -> None:
    shared = descriptions()["AnyFile"]
    for key, schema in keys.items():
        name = SYNONYMS.get(model_name, {}).get(key, key)
        is_wrapper = schema == {"$ref": f"#/definitions/{model_name}"}
        keys[key] = _described(schema, texts.get(name) or shared.get("wrapper" if is_wrapper else name))


def _referenced(node: Any, definitions: dict[str, Json], found: dict[str, Json]) -> dict[str, Json]:
    if isinstance(node, dict) and (name := str(node.get("$ref", "")).rpartition("/")[2]) and name not in found:
        found[name] = definitions[name]
        _referenced(found[name], definitions, found)
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _referenced(child, definitions, found)
    return found


def json_schema(part: str) -> Json:
    root = _reference(MODELS[part])
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": f"ContractForge {part} file",
        "allOf": [root],
        "definitions": _referenced(root, _definitions(), {}),
    }
