"""The keys of a source that are well formed and have no effect on its kind."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.fields import Finding, Model, keys_of
from contractforge.contracts.sources import Family, Limits, Read, Source
from contractforge.contracts.store_options import AUTH_KEYS
from contractforge.contracts.unread_keys import unknown_keys

_PROGRESS = "progress_location checkpoint_location schema_tracking_location schema_hints trigger discovery state"
_ALWAYS_READ = {"columns", "source_complete", "full_snapshot"}
_DATABASE_READ = {"ddl", "fetchsize", "partition_column", "lower_bound", "upper_bound", "num_partitions"}
_HTTP_AUTH = {
    "none": set(),
    "basic": {"username", "password"},
    "username_password": {"username", "password"},
    "bearer_token": {"token"},
    "api_key": {"value", "header"},
    "oauth_client_credentials": {"token_url", "tenant_id", "client_id", "client_secret", "scope", "scopes"},
}
_PAGINATION = {
    "page": {"page_param", "start_page", "limit_param", "page_size"},
    "offset": {"offset_param", "limit_param", "page_size"},
    "cursor": {"next_cursor_path", "cursor_param", "limit_param", "page_size"},
}


def _honoured(source: Source) -> dict[str, set[str]]:
    """For each of the source's maps, the keys that its kind reads."""
    if source.family is Family.DATABASE:
        return {
            "read": _DATABASE_READ if source.is_postgres else _DATABASE_READ - {"ddl"},
            "auth": {"username", "password"},
            "incremental": {"watermark_column", "initial_value", "watermark_value"},
        }
    if source.family in (Family.HTTP_FILE, Family.REST):
        is_api, is_json = source.family is Family.REST, "json" in str(source.file_format)
        is_raw = is_api and source.response is not None and source.response.mode == "raw"
        return {
            "read": set() if is_raw else {"ddl"},
            "auth": _HTTP_AUTH[source.auth.type] if source.auth else set(),
            "limits": set(Limits.model_fields) - (set() if is_api else {"max_pages", "max_records"}),
            "response": {"records_path", "mode", "raw_column"} if is_api else {"records_path"} if is_json else set(),
            "pagination": _PAGINATION.get(
                source.pagination.type if source.pagination else "", {"limit_param", "page_size"}
            ),
            "incremental": set(source.incremental.model_fields_set) if source.incremental else set(),
        }
    if source.file_format:
        in_store = "://" in (source.path or "") or "{{" in (source.path or "")
        read = set() if source.file_format == "delta" else {"ddl", "file_regex"}
        return {"read": read, "auth": set(AUTH_KEYS) if in_store else set()}
    return {}


def source_warnings(source: Source) -> Iterator[Finding]:
    yield from unknown_keys(source.read.model_extra, keys_of(Read) - {"columns"}, "read")
    for key in _PROGRESS.split():
        if getattr(source, key) is not None:
            yield [key], "has no effect: the control tables keep which files are loaded, and read.schema gives types"
    honoured, unused = _honoured(source), []
    for name in ("read", "auth", "limits", "response", "pagination", "incremental"):
        block: Model | None = getattr(source, name)
        for key in block.model_dump(exclude_defaults=True, by_alias=False) if block else ():
            if key in type(block).model_fields and key not in {"type", *_ALWAYS_READ, *honoured.get(name, ())}:  # type: ignore[union-attr]
                unused.append([name, "schema" if key == "ddl" else key])
    if source.family in (Family.SQL, Family.TABLE, Family.FRAME) and not source.path:
        unused += [["options", key] for key in source.options if key.lower() != "truncatenanoseconds"]
    if source.format not in (None, source.kind) and source.file_format is None:
        unused.append(["format"])
    yield from ((path, f"has no effect on this {source.kind} source") for path in unused)
