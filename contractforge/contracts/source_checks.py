"""What a source needs beyond well-formed keys: the keys of its kind, and no credentials in the clear."""

from __future__ import annotations

import re
from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.json_paths import check_path, field_names, is_json_path
from contractforge.contracts.names import split_name
from contractforge.contracts.placeholders import PLACEHOLDER, faults, strings_in
from contractforge.contracts.sources import FAMILIES, FILE_FORMATS, Family, Source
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
_CREDENTIAL_KEY = re.compile(
    r"(.*[._-])?(password|pwd|secret|token|authorization|(api|secret|access|account)[._-]?key)", re.I
)
_CREDENTIAL_IN_URL = re.compile(r"://[^/@:]*:([^@/]*)@|[?&;](?:\w*password|pwd|api_?key|access_token)=([^&;]*)", re.I)
_NO_CREDENTIAL = re.compile(r"fs\.s3a\.access\.key|.*(page|next|continuation|sync)[._-]?token", re.I)
_AUTH_NEEDS = {
    "none": (),
    "basic": ("username", "password"),
    "username_password": ("username", "password"),
    "bearer_token": ("token",),
    "api_key": ("value",),
    "oauth_client_credentials": ("client_id", "client_secret"),
}
_REQUEST_FIELDS = (
    *(("pagination", f"{name}_param") for name in ("page", "offset", "limit", "cursor")),
    ("incremental", "watermark_body_field"),
)
_HTTP = (Family.HTTP_FILE, Family.REST)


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
    yield from path_errors(source)
    yield from _auth_errors(source)
    yield from _strings(source)


def _missing_keys(source: Source) -> Iterator[Finding]:
    files: dict[str, object] = {"path": source.path, "format": source.file_format}
    needed: dict[Family, dict[str, object]] = {
        Family.SQL: {"query": source.query},
        Family.TABLE: {"table": source.table or source.path or source.ref},
        Family.FILES: files,
        Family.OBJECT_STORE: files,
        Family.INCREMENTAL_FILES: files,
        Family.DATABASE: {
            "url": source.address,
            "table": source.table or source.query or source.option("dbtable") or source.option("query"),
        },
        Family.HTTP_FILE: {"url": source.address, "format": source.file_format},
        Family.REST: {"request.url": source.address},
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
    if source.family is Family.DATABASE and (source.table or source.query) and source.option("dbtable"):
        yield ["options"], "dbtable and the source's own table or query both name what to read; keep one"
    if source.file_format == "delta" and source.family in (Family.INCREMENTAL_FILES, Family.HTTP_FILE):
        yield ["format"], "a Delta table is no file; read it with type: delta, and a watermark"
    if source.family in _HTTP and source.address and not re.match(r"https?://|\{\{", source.address, re.I):
        yield ["url"] if source.url else ["request", "url"], "expected a URL that starts with https:// or http://"
    if source.request and source.request.json_body is not None and source.request.body is not None:
        yield ["request", "body"], "give json or body, not both"
    try:
        re.compile(source.read.file_regex or "")
    except re.error as error:
        yield ["read", "file_regex"], f"not a regular expression: {error}"


def path_errors(source: Source) -> Iterator[Finding]:
    """A path that holds a placeholder is checked once that is filled."""
    for block, key in (("response", "records_path"), ("pagination", "next_cursor_path"), *_REQUEST_FIELDS):
        if not (path := getattr(getattr(source, block), key, None)) or PLACEHOLDER.search(path):
            continue
        try:
            (field_names if (block, key) in _REQUEST_FIELDS else check_path)(path)
        except ValueError as error:
            yield [block, key], str(error)
        if key.endswith("_param") and is_json_path(path) and not (source.request and source.request.json_body):
            yield [block, key], "a JSONPath names a field of request.json, and the request has none"


def _auth_errors(source: Source) -> Iterator[Finding]:
    if not (auth := source.auth) or source.family not in (Family.DATABASE, *_HTTP):
        return
    if source.family is Family.DATABASE and auth.type not in ("none", "basic", "username_password"):
        yield ["auth", "type"], "a database takes none, basic or username_password"
    elif source.family in _HTTP and "type" not in auth.model_fields_set and auth.model_fields_set:
        yield ["auth", "type"], f"this key is required: one of {', '.join(_AUTH_NEEDS)}"
    yield from (
        (["auth", key], f"{auth.type} needs this key") for key in _AUTH_NEEDS[auth.type] if getattr(auth, key) is None
    )
    if auth.type == "oauth_client_credentials" and not (auth.token_url or auth.tenant_id):
        yield ["auth", "token_url"], f"{auth.type} needs token_url or tenant_id"


def _strings(source: Source) -> Iterator[Finding]:
    for path, text in strings_in(source.model_dump(exclude_defaults=True)):
        reads_tables = path[0] in ("query", "table") and source.family in (Family.SQL, Family.TABLE)
        allowed = ("secret", "parameter", *(["table_ref"] if reads_tables else []))
        yield from ((path, fault) for fault in faults(text, allowed))
        credentials = (
            [] if path[0] == "query" else ["".join(found) for found in _CREDENTIAL_IN_URL.findall(_masked(text))]
        )
        key = str(path[-1])
        if (_CREDENTIAL_KEY.fullmatch(key) and not _NO_CREDENTIAL.fullmatch(key)) or tuple(path) == ("auth", "value"):
            credentials.append(_masked(text))
        if any(credential and "\0" not in credential for credential in credentials):
            yield path, 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'
    for key, value in source.options.items():
        if isinstance(value, int | float) and not isinstance(value, bool) and _CREDENTIAL_KEY.fullmatch(key):
            yield ["options", key], 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'


def _masked(text: str) -> str:
    return PLACEHOLDER.sub(lambda match: "\0" if match[1] == "secret" else "x", text)
