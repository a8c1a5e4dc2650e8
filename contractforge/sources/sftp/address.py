"""The parts of an `sftp://` path."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

HOME = "~"
"""As a path's first part, the user's home folder on the server."""
_PORT = 22
_SERVER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?", re.I)


def is_sftp(path: str | None) -> bool:
    return (path or "").lower().startswith("sftp:")


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    username: str | None
    key: str
    """The path, without a slash at either end."""

    @classmethod
    def parse(cls, written: str) -> Address:
        """Raises a ValueError that doesn't quote the path, which may hold a password."""
        authority, _, path = written[len("sftp://") :].partition("/")
        user, _, server = authority.rpartition("@")
        if ":" in user:
            raise ValueError("an sftp:// path takes no password; give it as auth.password")
        found = _SERVER.fullmatch(server)
        if not (written.lower().startswith("sftp://") and found and 0 < int(found["port"] or _PORT) < 1 << 16):
            raise ValueError("write it as sftp://user@host:port/path, where the user and the port may be left out")
        key = "/".join(name for name in path.split("/") if name not in ("", "."))
        return cls((found["ipv6"] or found["name"]).lower(), int(found["port"] or _PORT), unquote(user) or None, key)

    @property
    def server(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        """The server's URL in a canonical spelling, since the list of loaded files identifies a file by its URL."""
        return f"sftp://{self.server.removesuffix(f':{_PORT}')}"


def on_the_server(key: str) -> str:
    """The path as the server takes it."""
    return f".{key.removeprefix(HOME)}" if key.split("/", maxsplit=1)[0] == HOME else f"/{key}"
