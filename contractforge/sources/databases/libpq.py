"""A JDBC URL and its properties as libpq takes them, so that one connection file serves both engines."""

from __future__ import annotations

import re
from urllib.parse import parse_qsl, quote, urlencode

from contractforge.engines.base import Database
from contractforge.errors import UsageError

_SAME = ("user", "password", "sslmode", "sslcert", "sslkey", "sslpassword", "sslrootcert", "options", "sslnegotiation")
_KEYWORDS = {name: name for name in _SAME} | {
    "applicationname": "application_name",
    "connecttimeout": "connect_timeout",
    "logintimeout": "connect_timeout",
    "channelbinding": "channel_binding",
    "gssencmode": "gssencmode",
    "kerberosservername": "krbsrvname",
    "targetservertype": "target_session_attrs",
}
_SERVERS = {"master": "primary", "slave": "standby", "secondary": "standby", "prefersecondary": "prefer-standby"}
_FACTORIES = ("NonValidatingFactory", "DefaultJavaSSLFactory", "LibPQFactory")
_HANDLED = ("ssl", "sslfactory", "currentschema", "querytimeout", "driver", "fetchsize", "tcpkeepalive", "readonly")


def _properties(database: Database) -> dict[str, str]:
    """Properties in the URL override the options, as in the JDBC driver."""
    pairs = [*database.options.items(), *parse_qsl(database.url.partition("?")[2], keep_blank_values=True)]
    return {name.lower(): value for name, value in pairs}


def unread_properties(database: Database) -> list[str]:
    return [name for name in _properties(database) if name not in (*_KEYWORDS, *_HANDLED)]


def connection_string(database: Database, more_options: str = "") -> tuple[str, dict[str, str]]:
    """libpq's URI, and the settings to make once connected."""
    given = _properties(database)
    keywords = {"connect_timeout": "30", "application_name": "contractforge", "client_encoding": "UTF8"}
    keywords |= _ssl(given) | {_KEYWORDS[name]: value for name, value in given.items() if name in _KEYWORDS}
    if more_options:
        keywords["options"] = f"{keywords.get('options', '')} {more_options}".lstrip()
    if server := keywords.get("target_session_attrs"):
        keywords["target_session_attrs"] = _SERVERS.get(server.lower(), server.lower())
    if keywords.get("sslrootcert") == "system" and keywords["sslmode"] == "verify-ca":
        keywords["sslmode"] = "verify-full"  # libpq trusts the system's CAs only if it also checks the host name

    place = re.sub(r"^jdbc:postgresql:", "", database.url.partition("?")[0])
    place = place if place.startswith("//") else f"//localhost/{place.lstrip('/')}"
    settings = {"DateStyle": "ISO", "standard_conforming_strings": "on"}
    settings |= {"search_path": given["currentschema"]} if "currentschema" in given else {}
    settings |= {"statement_timeout": f"{given['querytimeout']}s"} if "querytimeout" in given else {}
    return f"postgresql:{place}?{urlencode(keywords, quote_via=quote)}", settings


def _ssl(given: dict[str, str]) -> dict[str, str]:
    """For JDBC, `ssl=true` alone means that the certificate and the host's name are checked."""
    factory = given.get("sslfactory", _FACTORIES[2]).rpartition(".")[2]
    if factory not in _FACTORIES or "sslhostnameverifier" in given:
        raise UsageError("a Java class that checks certificates needs the spark engine; use sslmode and sslrootcert")
    found = {"sslrootcert": "system"} if factory == "DefaultJavaSSLFactory" else {}
    if given.get("ssl", "false").lower() in ("true", "") or found:
        found["sslmode"] = "require" if factory == "NonValidatingFactory" else "verify-full"
    return found
