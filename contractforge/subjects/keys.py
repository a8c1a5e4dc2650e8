"""The erasure key, under which identifiers are hashed. It is never in the warehouse or in a query's text."""

from __future__ import annotations

import base64
import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from contractforge.errors import UsageError
from contractforge.redaction import Secrets, variable_for

SECRET = "erasure/key"
KEY_FILE = Path(".contractforge/erasure.key")
"""Relative to the project, beside its default warehouse. Used only if the secret is not set."""
HOW_TO_SET = (
    f"set {variable_for(*SECRET.split('/'))}, in Airflow the extra `key` of the connection "
    f"contractforge_secret_erasure, or on Databricks the secret {SECRET}"
)
DIGITS = 32
"""How many of a hash's 64 hexadecimal digits are kept."""
_MIN_KEY_LENGTH = 16


class Form(StrEnum):
    """A spelling of an identifier. Each has a column of hashes in `ctrl_ingestion_erased`."""

    TEXT = "text_hash"
    NUMBER = "number_hash"
    SIMILAR = "similar_hash"
    """Without letter case, spaces, hyphens and leading zeros."""
    TEXT_KEY = "text_key_hash"
    NUMBER_KEY = "number_key_hash"
    """`TEXT_KEY` and `NUMBER_KEY` hash the fingerprint that a load stores for a deleted key."""
    BINARY = "binary_hash"


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)

    def digest(self, text: str) -> bytes:
        return hmac.digest(self.secret.encode(), text.encode(), "sha256")

    @property
    def check(self) -> str:
        """A fingerprint that tells keys apart, and reveals nothing else about the key."""
        return self.digest("check").hex()[:16]

    def salt(self, kind: str, form: Form) -> str:
        """128 bits, so that the salt and a typical identifier fit in one block of SHA-256."""
        return base64.urlsafe_b64encode(self.digest(f"{kind}\x1f{form}")[:16]).decode().rstrip("=")


def keyed_hash(salt: str, text: str) -> str:
    """Neither engine has HMAC. A secret prefix is as safe when the digest is truncated."""
    return hashlib.sha256(f"{salt}{text}".encode(errors="surrogatepass")).hexdigest()[:DIGITS]


def find_key(given: Secrets, project_root: Path) -> Key | None:
    try:
        text = given.resolve(SECRET).strip()
    except UsageError:
        try:
            text = given.hide((project_root / KEY_FILE).read_text("ascii").strip())
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise UsageError(f"the erasure key in {KEY_FILE} can't be read ({type(error).__name__})") from None
    if len(text) < _MIN_KEY_LENGTH:
        raise UsageError(
            f"the erasure key needs {_MIN_KEY_LENGTH} characters or more; `openssl rand -hex 32` makes one"
        )
    return Key(text)


def random_key() -> Key:
    return Key(secrets.token_hex(32))


def create_key_file(project_root: Path) -> None:
    """Create the file atomically, readable only by this user. A key that another process wrote first is kept."""
    path = project_root / KEY_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
        print(random_key().secret, file=draft, flush=True)
        os.fsync(draft.fileno())
        os.link(draft.name, path)
