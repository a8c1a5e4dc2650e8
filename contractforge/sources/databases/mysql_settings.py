"""PyMySQL's arguments from a MySQL or MariaDB URL and its properties, under JDBC's names or PyMySQL's."""

from __future__ import annotations

import re
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from contractforge.contracts.fields import as_text
from contractforge.contracts.sources import Source
from contractforge.errors import UsageError
from contractforge.sources.databases.addresses import require_encoded_password

_MODES = ("disabled", "preferred", "required", "verifyca", "verifyidentity")
_MARIADB_MODES = {"disable": "disabled", "false": "disabled", "trust": "required", "verifyfull": "verifyidentity"}
_TLS_VERSIONS = ("tlsversions", "enabledtlsprotocols", "enabledsslprotocolsuites")
_HANDLED = {
    *("user", "password", "unixsocket", "localsocket", "connecttimeout", "sockettimeout", "readtimeout"),
    *("sslmode", "ssl", "usessl", "requiressl", "verifyservercertificate", "trustservercertificate"),
    *("sslca", "serversslcert", "sslcert", "sslkey", "sslkeypassword", "ssldisabled", "sslverifycert"),
    *("sslverifyidentity", "sslcheckhostname", "disablesslhostnameverification", *_TLS_VERSIONS),
    *("zerodatetimebehavior", "tinyint1isbit", "yearisdatetype"),
    # These ask for the default behaviour, or can't change the values that arrive.
    *("url", "dbtable", "query", "driver", "fetchsize", "truncatenanoseconds", "usecursorfetch", "charset"),
    *("useunicode", "characterencoding", "allowpublickeyretrieval", "tcpkeepalive", "permitmysqlscheme"),
}
_ABOUT_SECURITY = re.compile(r"ssl|tls|store|cert|cipher|socketfactory|socks|rsa")
_FORM = "expected one server, as in mysql://host:3306/database or jdbc:mysql://host:3306/database"


@dataclass(frozen=True)
class MysqlSettings:
    arguments: dict[str, Any] = field(repr=False)
    unread: list[str]
    """The properties that have no effect."""
    zero_dates_are_null: bool
    tinyint_is_boolean: bool
    year_is_date: bool


def _word(text: str) -> str:
    return re.sub(r"[_-]", "", text.lower())


def _flag(given: dict[str, str], name: str) -> bool | None:
    if name not in given:
        return None
    if (word := given[name].lower()) not in ("", "true", "yes", "on", "1", "false", "no", "off", "0"):
        raise UsageError(f"source.url: the property {name} is true or false")
    return word in ("", "true", "yes", "on", "1")


def _properties(source: Source) -> list[tuple[str, str]]:
    """The URL's properties come last, since they override the options."""
    options = [(key, str(as_text(value))) for key, value in source.options.items()]
    return [*options, *parse_qsl(source.address.partition("?")[2], keep_blank_values=True)]


def jdbc_only_property(source: Source) -> str | None:
    """A property that secures the connection in a way that only Java has, such as a key store."""
    words = ((name, _word(name)) for name, _ in _properties(source))
    return next((name for name, word in words if word not in _HANDLED and _ABOUT_SECURITY.search(word)), None)


def mysql_settings(source: Source, timeout_seconds: float | None = None) -> MysqlSettings:
    is_jdbc = source.address.startswith("jdbc:")
    require_encoded_password(source.address, "/?#[]")
    try:
        url = urlsplit(source.address.removeprefix("jdbc:"))
        port = url.port or 3306
    except ValueError:
        raise UsageError(f"source.url: {_FORM}") from None
    if not re.fullmatch(r"(mysql|mariadb)(\+\w+)?", url.scheme) or re.search("[,(]", url.hostname or ""):
        raise UsageError(f"source.url: {_FORM}")
    pairs = _properties(source)
    given = {_word(name): value for name, value in pairs}
    unread = list(dict.fromkeys(name for name, _ in pairs if _word(name) not in _HANDLED))
    if guarding := jdbc_only_property(source):
        raise UsageError(
            f"source.url: only a JDBC driver on Spark can honour {guarding}; "
            "use sslMode, with ssl_ca, ssl_cert and ssl_key as PEM files"
        )

    def seconds(name: str, unit: int) -> float | None:
        if not re.fullmatch(r"\d{0,9}", text := given.get(name, "")):
            raise UsageError(f"source.url: the property {name} is a whole number")
        return int(text or 0) / unit or None

    auth = source.auth
    password = (auth and auth.password) or unquote(url.password or "") or given.get("password", "")
    arguments = {
        "host": url.hostname or "localhost",
        "port": port,
        "unix_socket": given.get("unixsocket") or given.get("localsocket"),
        "database": unquote(url.path.lstrip("/")) or None,
        "user": (auth and auth.username) or unquote(url.username or "") or given.get("user"),
        "password": password.encode(),  # PyMySQL would encode it as Latin-1
        "connect_timeout": timeout_seconds or seconds("connecttimeout", 1000 if is_jdbc else 1) or 30,
        "read_timeout": timeout_seconds or seconds("sockettimeout", 1000) or seconds("readtimeout", 1),
        **_tls(given, _tls_mode(given, is_jdbc and url.scheme == "mariadb")),
    }
    to_null = _word(given.get("zerodatetimebehavior", "exception"))
    if to_null not in ("exception", "converttonull"):
        raise UsageError("source.url: zeroDateTimeBehavior is EXCEPTION or CONVERT_TO_NULL")
    flags = (bool(_flag(given, name)) for name in ("tinyint1isbit", "yearisdatetype"))
    return MysqlSettings(arguments, unread, to_null == "converttonull", *flags)


def _tls_mode(given: dict[str, str], is_mariadb_jdbc: bool) -> str:
    """The strictest mode that any property asks for."""
    asked = []
    if "sslmode" in given:
        word = _word(given["sslmode"])
        if (mode := _MARIADB_MODES.get(word, word)) not in _MODES:
            raise UsageError("source.url: sslMode is DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
        asked.append(mode)
    elif "sslca" in given or "serversslcert" in given:
        asked.append("verifyca")
    for name in ("usessl", "ssl"):
        if _flag(given, name) is False:
            asked.append("disabled")
        elif name in given:
            # For MariaDB's JDBC driver, useSsl alone means that the certificate and the host's name are checked.
            checks = is_mariadb_jdbc and "sslmode" not in given and not _flag(given, "trustservercertificate")
            by_name = not _flag(given, "disablesslhostnameverification")
            asked.append(("verifyidentity" if by_name else "verifyca") if checks else "required")
    meanings = {
        "ssldisabled": "disabled",
        "requiressl": "required",
        "verifyservercertificate": "verifyca",
        "sslverifycert": "verifyca",
        "sslverifyidentity": "verifyidentity",
        "sslcheckhostname": "verifyidentity",
    }
    asked += [mode for name, mode in meanings.items() if _flag(given, name)]
    asked += ["required"] * any(name in given for name in ("sslcert", *_TLS_VERSIONS))
    return max(asked, key=_MODES.index, default="preferred")


def _tls(given: dict[str, str], mode: str) -> dict[str, Any]:
    if mode in ("disabled", "preferred"):  # PyMySQL prefers TLS by itself
        return {"ssl_disabled": mode == "disabled"}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verifyidentity"
    authority = given.get("sslca") or given.get("serversslcert")
    try:
        if mode == "required":
            context.verify_mode = ssl.CERT_NONE
        elif not authority:
            context.load_default_certs()
        elif authority.lstrip().startswith("-----BEGIN"):
            context.load_verify_locations(cadata=authority)
        else:
            context.load_verify_locations(authority)
        if "sslcert" in given:
            context.load_cert_chain(given["sslcert"], given.get("sslkey"), given.get("sslkeypassword", ""))
    except OSError as error:
        raise UsageError(f"source.url: ssl_ca, ssl_cert or ssl_key can't be read as PEM: {error.strerror}") from None
    if any(given.get(name, "").strip() == "TLSv1.3" for name in _TLS_VERSIONS):
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    return {"ssl": context}
