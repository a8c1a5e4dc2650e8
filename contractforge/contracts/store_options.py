"""A source's object store settings and credentials, under the option names that delta-rs and obstore share."""

from __future__ import annotations

from contractforge.contracts.fields import as_text
from contractforge.contracts.sources import Source

AUTH_KEYS = (
    *("access_key_id", "secret_access_key", "session_token"),
    *("account_key", "sas_token", "tenant_id", "client_id", "client_secret"),
    "service_account_key",
)
_SHARED = ("endpoint", "region", "profile", "allow_http", "skip_signature", "account_name", "max_retries")
OPTIONS = {name: name for name in _SHARED} | {
    "fs.s3a.endpoint": "endpoint",
    "fs.s3a.endpoint.region": "region",
    "fs.s3a.access.key": "access_key_id",
    "fs.s3a.secret.key": "secret_access_key",
    "fs.s3a.session.token": "session_token",
}


def store_options(source: Source) -> dict[str, str]:
    options = {OPTIONS[key.lower()]: value for key, value in source.options.items() if key.lower() in OPTIONS}
    options |= source.auth.model_dump(include=set(AUTH_KEYS), exclude_none=True) if source.auth else {}
    return {name: str(as_text(value)) for name, value in options.items()}
