"""The keys of an SFTP source, and their validation."""

from __future__ import annotations

from collections.abc import Iterator

from contractforge.contracts.fields import Finding
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import Auth, Source
from contractforge.sources.sftp.address import Address
from contractforge.sources.sftp.host_keys import parse_pins

HONOURED_KEYS = {
    "auth": {"username", "password", "private_key", "passphrase", "host_key"},
    "limits": {"timeout_seconds"},
    "options": {"settleseconds"},
}
_LONGEST_SETTLING = 3600


def settle_seconds(source: Source) -> int:
    """How long a recent file must keep its size and date. SFTP's dates are in whole seconds, so at least 1."""
    given = source.option("settleseconds")
    if not (text := "1" if given is None else str(given)).isdecimal() or not 1 <= int(text) <= _LONGEST_SETTLING:
        raise ValueError(f"expected a whole number from 1 to {_LONGEST_SETTLING}")
    return int(text)


def sftp_errors(source: Source) -> Iterator[Finding]:
    """A missing host key is left to the read, whose refusal can show the server's fingerprint."""
    auth, path = source.auth or Auth(), source.path or ""
    if source.file_format == "delta":
        yield ["path"], "a Delta table can't be read over SFTP; copy it to a folder or an object store"
    if not source.conn_id:
        yield from _sign_in_errors(path, auth)
    try:
        parse_pins(text for text in auth.host_key if not PLACEHOLDER.search(text))
    except ValueError as error:
        yield ["auth", "host_key"], str(error)
    try:
        if not PLACEHOLDER.search(str(source.option("settleseconds"))):
            settle_seconds(source)
    except ValueError as error:
        yield ["options", next(key for key in source.options if key.lower() == "settleseconds")], str(error)


def _sign_in_errors(path: str, auth: Auth) -> Iterator[Finding]:
    try:
        user = Address.parse(PLACEHOLDER.sub("1", path)).username
    except ValueError as error:
        yield ["path"], str(error)
        return
    if not PLACEHOLDER.search(f"{path} {auth.username}"):
        if not (user or auth.username):
            yield ["auth", "username"], "an SFTP source needs this key, or a user in its path"
        elif user and auth.username not in (None, user):
            yield ["auth", "username"], "differs from the user in the path; keep one"
    if not (auth.password or auth.private_key):
        yield ["auth"], "an SFTP source needs auth.password or auth.private_key"
    if auth.passphrase and not auth.private_key:
        yield ["auth", "passphrase"], "is for a private_key; a user's own password is auth.password"
