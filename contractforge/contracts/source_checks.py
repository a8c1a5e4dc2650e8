"""What a source needs beyond well-formed keys: the keys of its kind, and no credentials in the clear."""

from __future__ import annotations

import re
from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.names import split_name
from contractforge.contracts.placeholders import PLACEHOLDER, faults, strings_in
from contractforge.contracts.sources import FAMILIES, FILE_FORMATS, Family, Read, Source
from contractforge.errors import suggestion

_COMMON = {"type", "connector", "connection", "system", "name", "intent", "read", "options", "auth", "limits", "format"}
_PROGRESS = "progress_location checkpoint_location schema_tracking_location schema_hints trigger discovery state"
_OWN_KEYS = {
    Family.SQL: "query",
    Family.TABLE: "table path ref",
    Family.FILES: "path",
    Family.OBJECT_STORE: "path",
    Family.INCREMENTAL_FILES: f"path {_PROGRESS}",
    Family.DATABASE: "url table query incremental",
    Family.HTTP_FILE: "url request response",
    Family.REST: "request response pagination incremental",
    Family.FRAME: "",
}
_PARTITIONING = ("partition_column", "lower_bound", "upper_bound", "num_partitions")
_CREDENTIAL_KEY = re.compile(r"(.*[._-])?(password|pwd|secret|token|authorization|api[_-]?key)|client_secret", re.I)
_CREDENTIAL_IN_URL = re.compile(r"://[^/@:]*:([^@]*)@|[?&;](?:password|pwd)=([^&;]*)", re.I)


def source_errors(source: Source) -> Iterator[Finding]:
    if source.kind not in FAMILIES:
        yield ["connector"], "type: connector needs the connector's kind, such as postgres or csv"
        return
    for key in sorted(source.model_fields_set - _COMMON - set(_OWN_KEYS[source.family].split())):
        yield [key], f"a {source.kind} source has no such key"
    if source.connector and source.connector != source.kind:
        yield ["connector"], f"disagrees with type: {source.type}"
    yield from _missing_keys(source)
    yield from _wrong_values(source)
    yield from _strings(source)


def _missing_keys(source: Source) -> Iterator[Finding]:
    request_url = source.request and source.request.url
    files: dict[str, object] = {"path": source.path, "format": source.file_format}
    needed: dict[Family, dict[str, object]] = {
        Family.SQL: {"query": source.query},
        Family.TABLE: {"table": source.table or source.path or source.ref},
        Family.FILES: files,
        Family.OBJECT_STORE: files,
        Family.INCREMENTAL_FILES: files,
        Family.DATABASE: {
            "url": source.url or source.options.get("url"),
            "table": source.table or source.query or source.options.get("dbtable") or source.options.get("query"),
        },
        Family.HTTP_FILE: {"url": source.url or request_url},
        Family.REST: {"request.url": request_url},
    }
    for key, given in needed.get(source.family, {}).items():
        if not given:
            yield key.split("."), f"a {source.kind} source needs this key"
    if source.pagination and source.pagination.type == "cursor" and not source.pagination.next_cursor_path:
        yield ["pagination", "next_cursor_path"], "cursor pagination needs this key"
    if 0 < sum(getattr(source.read, key) is not None for key in _PARTITIONING) < len(_PARTITIONING):
        yield ["read"], f"give all of {', '.join(_PARTITIONING)}, or none"


def _reader(file_format: str) -> str:
    return "json" if "json" in file_format else file_format


def _wrong_values(source: Source) -> Iterator[Finding]:
    if source.format and source.format not in (*FILE_FORMATS, source.kind):
        yield ["format"], f"'{source.format}' is not a file format.{suggestion(source.format, FILE_FORMATS)}"
    elif source.family is Family.FILES and source.format and _reader(source.format) != _reader(source.kind):
        yield ["format"], f"disagrees with the source's kind, {source.kind}"
    given = [key for key in ("table", "path", "ref", "query") if getattr(source, key)]
    if len(given) > 1 and source.family in (Family.TABLE, Family.DATABASE):
        yield [given[1]], f"give {given[0]} or {given[1]}, not both"
    if source.family is Family.TABLE and source.table:
        try:
            split_name(PLACEHOLDER.sub("x", source.table))
        except ValueError as error:
            yield ["table"], str(error)
    try:
        re.compile(source.read.file_regex or "")
    except re.error as error:
        yield ["read", "file_regex"], f"not a regular expression: {error}"


def _strings(source: Source) -> Iterator[Finding]:
    for path, text in strings_in(source.model_dump(exclude_defaults=True)):
        allowed = ("secret", "parameter", *(["table_ref"] if path[0] in ("query", "table") else []))
        yield from ((path, fault) for fault in faults(text, allowed))
        credentials = (
            [] if path[0] == "query" else ["".join(found) for found in _CREDENTIAL_IN_URL.findall(_masked(text))]
        )
        if _CREDENTIAL_KEY.fullmatch(str(path[-1])) or tuple(path) == ("auth", "value"):
            credentials.append(_masked(text))
        if any(credential and "\0" not in credential for credential in credentials):
            yield path, 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'
    for key, value in source.options.items():
        if isinstance(value, int | float) and not isinstance(value, bool) and _CREDENTIAL_KEY.fullmatch(key):
            yield ["options", key], 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'


def _masked(text: str) -> str:
    return PLACEHOLDER.sub(lambda match: "\0" if match[1] == "secret" else "x", text)


def source_warnings(source: Source) -> Iterator[Finding]:
    known = [field.alias or name for name, field in Read.model_fields.items()]
    for key in source.read.model_extra or {}:
        yield ["read", key], f"not a key that this product reads; it has no effect.{suggestion(key, known)}"
    if source.family not in (Family.SQL, Family.TABLE, Family.FILES, Family.FRAME):
        return
    unused: list[list[str]] = [[key] for key in ("auth", "limits") if getattr(source, key)]
    unused += [["read", key] for key in ("fetchsize", *_PARTITIONING) if getattr(source.read, key) is not None]
    if source.family is not Family.FILES or source.kind == "delta":
        unused += [["options", key] for key in source.options]
        unused += [
            ["read", key]
            for key, value in (("schema", source.read.ddl), ("file_regex", source.read.file_regex))
            if value
        ]
    for path in unused:
        yield path, f"has no effect on a {source.kind} source"
