"""A source's errors and warnings beyond the types of its keys: those of every kind, and its own kind's."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from contractforge.contracts.fields import Finding, Model, keys_of
from contractforge.contracts.placeholders import ITEM, PLACEHOLDER, faults, strings_in
from contractforge.contracts.source_kinds import FILE_FORMATS, blaming_plugin
from contractforge.contracts.sources import PARTITIONING, Read, Source
from contractforge.contracts.unread_keys import unknown_keys
from contractforge.errors import ContractForgeError, suggestion

_ALWAYS_READ = {"type", "changes", "columns", "source_complete", "full_snapshot"}
_CREDENTIAL_KEY = re.compile(
    r"(.*[._-])?(password|pwd|secret|token|authorization|(api|secret|access|account)[._-]?key)", re.I
)
_OTHER_CREDENTIALS = {("auth", "value"), ("auth", "private_key"), ("auth", "passphrase")}
_CREDENTIAL_IN_URL = re.compile(r"://[^/@:]*:([^@/]*)@|[?&;](?:\w*password|pwd|api_?key|access_token)=([^&;]*)", re.I)
_SIGNED_STORE_PATH = re.compile(r"(s3a?|gs|az|abfss?|wasbs?):.*[?&](sig|[\w-]*signature)=[^\0]", re.I)
_NO_CREDENTIAL = re.compile(r"fs\.s3a\.access\.key|.*(page|next|continuation|sync)[._-]?token", re.I)


def source_errors(source: Source) -> Iterator[Finding]:
    if source.kind == "connector":
        yield ["connector"], "type: connector needs the connector's kind, such as postgres or csv"
        return
    yield from (([key], f"a {source.kind} source has no such key") for key in source.foreign_keys)
    if source.connector and source.connector != source.kind:
        yield ["connector"], f"disagrees with type: {source.type}"
    yield from _hook_findings(source, source.errors)
    yield from _shared_key_errors(source)
    yield from _string_errors(source)


def _shared_key_errors(source: Source) -> Iterator[Finding]:
    if 0 < sum(getattr(source.read, key) is not None for key in PARTITIONING) < len(PARTITIONING):
        yield ["read"], f"give all of {', '.join(PARTITIONING)}, or none"
    if source.format and source.format not in (*FILE_FORMATS, source.kind) and "format" not in source.declared_keys():
        yield ["format"], f"'{source.format}' is not a file format.{suggestion(source.format, FILE_FORMATS)}"
    try:
        re.compile(source.read.file_regex or "")
    except re.error as error:
        yield ["read", "file_regex"], f"not a regular expression: {error}"


def _string_errors(source: Source) -> Iterator[Finding]:
    for path, text in strings_in(source.model_dump(exclude_defaults=True)):
        reads_tables = path[0] in ("query", "table") and source.reads_warehouse
        allowed = ("secret", "parameter", *(["table_ref"] if reads_tables else []))
        allowed += ("item",) if path[0] == "request" and path[-1:] != ("method",) and source.is_api else ()
        yield from ((path, fault) for fault in faults(text, allowed))
        credentials = (
            [] if path[0] == "query" else ["".join(found) for found in _CREDENTIAL_IN_URL.findall(_masked(text))]
        )
        key = str(path[-1])
        if (_CREDENTIAL_KEY.fullmatch(key) and not _NO_CREDENTIAL.fullmatch(key)) or tuple(path) in _OTHER_CREDENTIALS:
            credentials.append(_masked(text))
        if any(credential and "\0" not in credential for credential in credentials):
            yield path, 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'
    if _SIGNED_STORE_PATH.match(_masked(source.path or "")):  # a run would store it with the contract
        yield ["path"], "holds a signature in the clear; take it out, and give a SAS token as auth.sas_token"
    for key, value in source.options.items():
        if isinstance(value, int | float) and not isinstance(value, bool) and _CREDENTIAL_KEY.fullmatch(key):
            yield ["options", key], 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'


def _masked(text: str) -> str:
    return PLACEHOLDER.sub(lambda match: "\0" if match[1] == "secret" else "x", ITEM.sub("\0", text))


def source_warnings(source: Source) -> Iterator[Finding]:
    yield from unknown_keys(source.read.model_extra, keys_of(Read) - {"columns"}, "read")
    unused = ((path, f"has no effect on this {source.kind} source") for path in _unused_keys(source))
    yield from _hook_findings(source, lambda: [*source.warnings(), *unused])


def _hook_findings(source: Source, hook: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """The hook's findings. If a plug-in's hook fails, that is a finding too, so other bundles still load."""
    try:
        with blaming_plugin(source.kind):
            yield from hook()
    except ContractForgeError as error:
        yield ["type"], str(error)


def _unused_keys(source: Source) -> Iterator[list[str]]:
    honoured = {"read": set(), "auth": set(), "limits": set(), **source.honoured_keys()}
    options = {key.lower() for key in honoured.pop("options", ())} | {"truncatenanoseconds"}
    for name, keys in honoured.items():
        block: Model | None = getattr(source, name)
        if block is not None:
            fields, written = type(block).model_fields, block.model_dump(exclude_defaults=True, by_alias=False)
            unused = (key for key in written if key in fields and key not in keys | _ALWAYS_READ)
            yield from ([name, fields[key].alias or key] for key in unused)
    if source.file_format is None:  # a format's options have warnings of their own
        yield from (["options", key] for key in source.options if key.lower() not in options)
        if source.format not in (None, source.kind) and "format" not in source.declared_keys():
            yield ["format"]
