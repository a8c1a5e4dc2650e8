"""The host keys that a contract trusts."""

from __future__ import annotations

import base64
import hashlib
import hmac
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from contractforge.sources.sftp.address import Address

_FINGERPRINT = re.compile(r"(?<!\S)SHA256:([A-Za-z0-9+/]{43})=?(?!\S)")
_KEY = re.compile(r"(?:(@revoked)\s+)?(?:([^@\s]\S*)\s+)??((?:ssh|ecdsa|rsa|sk)-\S+)\s+(AAAA[A-Za-z0-9+/]+=*)(?:\s.*)?")
_FORMS = "expected a known_hosts line, a key such as 'ssh-ed25519 AAAA...', or a fingerprint such as 'SHA256:...'"


def fingerprint(key: bytes) -> str:
    return f"SHA256:{base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip('=')}"


@dataclass(frozen=True)
class Pin:
    fingerprint: str
    key_type: str | None = None
    """None if the pin is only a fingerprint."""
    hosts: str | None = None
    """The first field of a known_hosts line."""
    is_revoked: bool = False

    def is_for(self, address: Address) -> bool:
        """As in OpenSSH, a line without a port holds for any port."""
        if self.hosts is None:
            return True
        names, patterns = (address.host, f"[{address.host}]:{address.port}"), self.hosts.split(",")
        matching = [each for each in patterns if any(_matches(each.removeprefix("!"), name) for name in names)]
        return bool(matching) and not any(each.startswith("!") for each in matching)


def _matches(pattern: str, name: str) -> bool:
    if hashed := re.fullmatch(r"\|1\|([A-Za-z0-9+/]{27}=)\|([A-Za-z0-9+/]{27}=)", pattern):
        return hmac.digest(base64.b64decode(hashed[1]), name.encode(), "sha1") == base64.b64decode(hashed[2])
    return fnmatchcase(name, pattern.lower().replace("[", "[[]"))


def _pin(line: str) -> Pin:
    if line.startswith("@cert-authority"):
        raise ValueError("host certificates are not supported; give the server's own key")
    if key := _KEY.fullmatch(line):
        try:
            return Pin(fingerprint(base64.b64decode(key[4], validate=True)), key[3], key[2], bool(key[1]))
        except ValueError:
            raise ValueError("the key is cut short; copy the whole line") from None
    if found := _FINGERPRINT.search(line):
        return Pin(f"SHA256:{found[1]}")
    raise ValueError(_FORMS)


def parse_pins(texts: Iterable[str]) -> list[Pin]:
    """A text may have several lines, as ssh-keyscan prints them. Raises ValueError."""
    lines = (line.strip() for text in texts for line in text.splitlines())
    return [_pin(line) for line in lines if line and not line.startswith("#")]
