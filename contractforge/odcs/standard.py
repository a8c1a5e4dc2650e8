"""Reading a contract of versions 3.0 to 3.2, and checking one against the standard's JSON Schema."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jsonschema import Draft201909Validator
from open_data_contract_standard.model import OpenDataContractStandard as Contract
from pydantic import BaseModel, ValidationError

from contractforge.contracts.documents import KeyPath, Locator, read_document
from contractforge.contracts.fields import Finding, as_text, findings_of, keys_of
from contractforge.errors import ContractError, suggestion
from contractforge.odcs.notes import Notes
from contractforge.odcs.yaml_text import plain

__all__ = ["API_VERSION", "Contract", "contract_of", "read_contract", "schema_errors"]

API_VERSION = "v3.2.0"
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_FLAGS = (
    "required", "unique", "primaryKey", "partitioned", "criticalDataElement", "deprecated", "uniqueItems", "timezone",
    "normalized", "exclusiveMinimum", "exclusiveMaximum",
)  # fmt: skip
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOT_IN_THE_PACKAGE = ("spatialExtent",)
_FREE_FORM = ("value", "implementation", "arguments", "examples")


@cache
def _published_schema() -> Any:
    return json.loads(files("open_data_contract_standard").joinpath("schema.json").read_bytes())


def schema_errors(document: dict[str, Any]) -> list[Finding]:
    """Validate an export against the standard's JSON Schema, exactly as it is published."""
    tables = [
        table | {"properties": [part for column in table.get("properties", ()) for part in _flattened(column)]}
        for table in document["schema"]
    ]
    return _errors(_published_schema(), document | {"schema": tables})


def _flattened(column: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Flatten a nested column into separate columns, since validation time multiplies with each level."""
    any_part = {"logicalType": "string"}
    hollow = {"properties": [], "items": any_part, "map": {"key": any_part, "value": any_part}}
    yield {"name": "part", **column} | {key: value for key, value in hollow.items() if key in column}
    for part in filter(None, [*column.get("properties", ()), column.get("items"), *column.get("map", {}).values()]):
        yield from _flattened(part)


def _errors(schema: dict[str, Any], document: dict[str, Any]) -> list[Finding]:
    # The schema refers only to its own parts, and a contract is only ever the instance: nothing is fetched.
    found: list[Finding] = []
    for error in Draft201909Validator(schema).iter_errors(document):
        message = error.message
        if error.validator in ("anyOf", "oneOf"):
            deepest = max(error.context, key=lambda each: len(each.absolute_path), default=error)
            is_deeper = len(deepest.absolute_path) > len(error.absolute_path)
            error = deepest if is_deeper else error
            needs_operator = any("'mustBe'" in each.message for each in error.context)
            message = "needs an operator such as mustBe" if needs_operator else deepest.message
        if isinstance(error.instance, dict | list):
            message = message.replace(repr(error.instance), "this")
        found.append((list(error.absolute_path), message))
    return found


def _open_to_any_key(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _open_to_any_key(item) for key, item in node.items() if key != "unevaluatedProperties"}
    return [_open_to_any_key(item) for item in node] if isinstance(node, list) else node


@cache
def _schema_for_import(is_3_0: bool) -> dict[str, Any]:
    """The published schema, relaxed: it refuses some of what 3.0 allows and some of the standard's own examples.

    Unknown keys are found by `_unknown_keys`, which can name the key's line.
    """
    schema: dict[str, Any] = _open_to_any_key(_published_schema())
    parts = schema["$defs"]
    for name in ("StableId", "ShorthandReference", "FullyQualifiedReference"):
        parts[name] = {"type": "string"}
    parts["Server"] = {"type": "object", "required": ["server", "type"]}
    parts["RelationshipBase"]["properties"]["type"] = {"type": "string"}
    parts["DataQualityOperators"]["anyOf"] = parts["DataQualityOperators"].pop("oneOf")
    column = parts["SchemaBaseProperty"]
    column["properties"]["logicalType"]["enum"] += ["geometry", "geography"]
    for case in column["allOf"]:
        if "if" in case:
            case["if"]["required"] = ["logicalType"]
            if is_3_0:
                case["then"]["properties"].pop("logicalTypeOptions", None)
    if is_3_0:
        parts["DataQualityLibrary"] = parts["DataQualityOperators"] = {}
        parts["DataQuality"]["properties"]["dimension"] = {"type": "string"}
        for part in (parts["TeamMember"], parts["Role"], parts["ServiceLevelAgreementProperty"], parts["SupportItem"]):
            part.pop("additionalProperties", None)
        parts["TeamMember"].pop("required")
    return schema


def _as_number(value: Any, kind: type[float] | type[Decimal]) -> Any:
    if isinstance(value, list):
        return [_as_number(item, kind) for item in value]
    return kind(value) if isinstance(value, str) and NUMBER.fullmatch(value) else value


def _tag(written: Any) -> Any:
    if isinstance(written, dict) and len(written) == 1:
        [(key, value)] = written.items()
        return f"{key}:{'' if value is None else as_text(value)}"
    return as_text(written)


def _normalized(node: Any, *, has_numbers: bool = False) -> Any:
    """The document with `1.50` and `yes` typed where the standard wants a number or a flag, and only there."""
    if isinstance(node, list):
        return [_normalized(item) for item in node]
    if not isinstance(node, dict):
        return node
    result = {}
    for key, value in node.items():
        if key in _FREE_FORM:
            result[key] = value
        elif key in _FLAGS and isinstance(value, str) and value.lower() in _TRUTH:
            result[key] = _TRUTH[value.lower()]
        elif key in _BOUNDS and has_numbers:
            result[key] = _as_number(value, Decimal)
        elif key.startswith("must") or key == "priceAmount":
            result[key] = _as_number(value, float)
        elif key == "tags" and isinstance(value, list):
            result[key] = [_tag(each) for each in value]
        elif key in ("name", "id", "version", "physicalName"):
            result[key] = as_text(value)
        else:
            result[key] = _normalized(value, has_numbers=node.get("logicalType") in ("integer", "number"))
    if "rule" in result and "validValues" in result:  # 3.0 has no `arguments`
        result["arguments"] = {"validValues": result.pop("validValues")}
    return result


def _unknown_keys(model: Any, written: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, frozenset[str]]]:
    if isinstance(model, list):
        for index, item in enumerate(model):
            yield from _unknown_keys(item, written[index], (*path, index))
    elif isinstance(model, BaseModel):
        fields = {field.alias or name: name for name, field in type(model).model_fields.items()}
        for key, value in written.items():
            if key not in fields:
                yield (*path, key), keys_of(type(model))
            elif key != "servers":
                yield from _unknown_keys(getattr(model, fields[key]), value, (*path, key))


def _version_errors(document: dict[str, Any]) -> Iterator[Finding]:
    version = str(document.get("apiVersion") or "")
    if "dataContractSpecification" in document:
        yield [], "this is a Data Contract Specification file; convert it to the Open Data Contract Standard, version 3"
    elif re.match(r"v?2\.", version) or (not version and {"dataset", "datasetName", "quantumName"} & set(document)):
        yield ["apiVersion"], "this is version 2 of the standard; only versions 3.0 to 3.2 can be imported"
    elif not version:
        yield [], "not a contract of the Open Data Contract Standard: it has no apiVersion, such as v3.1.0"
    elif not re.fullmatch(r"v3\.[0-2]\.\d+", version):
        yield ["apiVersion"], f"'{version}' can't be imported; the versions are v3.0.0 to {API_VERSION}"


def contract_of(written: dict[str, Any], file: str, notes: Notes) -> Contract:
    """Raises ContractError."""
    at, document = Locator(written, file), _normalized(plain(written))
    if errors := list(_version_errors(document)):
        raise ContractError(at.problems(errors))
    is_3_0 = document["apiVersion"].startswith("v3.0.")
    if errors := _errors(_schema_for_import(is_3_0), document | {"apiVersion": API_VERSION}):
        raise ContractError(at.problems(errors))
    try:
        contract = Contract.model_validate(document)
    except ValidationError as error:
        raise ContractError(at.problems(findings_of(error))) from None
    for path, known in _unknown_keys(contract, document):
        message = f"not a key of the standard.{suggestion(str(path[-1]), known)}"
        if path[-1] in _NOT_IN_THE_PACKAGE:
            notes.leave(str(path[-1]), f"line {at.problem(path, '').line}")
        elif is_3_0:  # which allows them
            notes.leave(str(path[-1]), f"line {at.problem(path, '').line} ({message.removesuffix('.')})")
        else:
            errors.append((path, message))
    if not contract.schema_:
        errors.append((["schema"], "the contract has no table, so there is nothing to import"))
    if errors:
        raise ContractError(at.problems(errors))
    return contract


def read_contract(path: Path, notes: Notes) -> Contract:
    return contract_of(read_document(path, str(path)), str(path), notes)
