"""From Spark's `kafka.*` options, which are Java's, to the settings of librdkafka."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from contractforge.contracts.fields import Finding, as_text
from contractforge.contracts.placeholders import PLACEHOLDER, Resolve, fill
from contractforge.contracts.sources import Source
from contractforge.sources.kafka import jaas

PREFIX = "kafka."
JAAS = "sasl.jaas.config"
SIGN_IN_PREFIXES = ("security.", "sasl.", "ssl.")
PRIVATE_KEYS = ("ssl.keystore.key", "ssl.key.pem")
_PROTOCOL, _MECHANISM, _HOST_CHECK = "security.protocol", "sasl.mechanism", "ssl.endpoint.identification.algorithm"
_CHOICES = {
    _PROTOCOL: ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"),
    _MECHANISM: ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"),
    _HOST_CHECK: ("https", "none"),
    "ssl.truststore.type": ("PEM",),
    "ssl.keystore.type": ("PEM", "PKCS12"),
    "isolation.level": ("read_committed",),
}
_AS_WRITTEN = (
    *(_PROTOCOL, _MECHANISM, _HOST_CHECK, "sasl.username", "sasl.password"),
    *("ssl.ca.location", "ssl.certificate.location", "ssl.key.location", "ssl.keystore.location"),
    *("ssl.ca.pem", "ssl.certificate.pem", "ssl.key.pem", "ssl.key.password", "ssl.keystore.password"),
    *("client.id", "client.rack", "fetch.max.bytes", "max.partition.fetch.bytes"),
)
_SETTINGS = {name: name for name in _AS_WRITTEN} | {
    "ssl.truststore.location": "ssl.ca.location",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
HONOURED = frozenset([*_SETTINGS, *_CHOICES, JAAS])
_TO_PEM = "Java's key stores can't be read; export it with keytool, and give a PEM file"


def client_options(source: Source) -> dict[str, str]:
    """The `kafka.*` options, without their prefix."""
    found = {
        key.lower().removeprefix(PREFIX): "" if value is None else str(as_text(value))
        for key, value in source.options.items()
        if key.lower().startswith(PREFIX)
    }
    return found | ({_HOST_CHECK: "none"} if found.get(_HOST_CHECK) == "" else {})


def path_of(source: Source, name: str) -> list[str]:
    return ["options", next((key for key in source.options if key.lower() == PREFIX + name), PREFIX + name)]


def option_errors(source: Source) -> Iterator[Finding]:
    options = client_options(source)
    for name, value in options.items():
        if message := _fault(name, value):
            yield path_of(source, name), message
    if not (source.conn_id and _PROTOCOL not in options):
        yield from ((path_of(source, name), message) for name, message in _sign_in_faults(source, options))


def _fault(name: str, value: str) -> str | None:
    if name.startswith(SIGN_IN_PREFIXES) and name not in HONOURED:
        return _TO_PEM if name == "ssl.truststore.password" else "this option of the sign-in is not supported"
    if name == JAAS and not jaas.is_one_placeholder(value):
        try:
            jaas.login(value)
        except ValueError as error:
            return str(error)
    if PLACEHOLDER.search(value):
        return None
    if name in _CHOICES and value.lower() not in map(str.lower, _CHOICES[name]):
        return _TO_PEM if name.endswith("store.type") else f"the choices are {', '.join(_CHOICES[name])}"
    is_java_store = value.lower().endswith((".jks", ".p12", ".pfx") if "trust" in name else ".jks")
    return _TO_PEM if name.endswith("store.location") and is_java_store else None


def _sign_in_faults(source: Source, options: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if PLACEHOLDER.search(protocol := options.get(_PROTOCOL, "")):
        return
    logins = [JAAS in options, "sasl.username" in options, bool(source.auth and source.auth.type != "none")]
    if sum(logins) > 1:
        yield JAAS if JAAS in options else "sasl.username", "the user is given twice; keep one"
    if "SASL" in protocol.upper():
        if not any(logins):
            yield JAAS, "SASL needs a user and a password, here or under auth"
        if _MECHANISM not in options:
            yield _MECHANISM, f"SASL needs this option: {', '.join(_CHOICES[_MECHANISM])}"
    elif any(logins):
        yield _PROTOCOL, "a user and a password need SASL_SSL or SASL_PLAINTEXT here"
    if "SSL" not in protocol.upper() and any(name.startswith("ssl.") for name in options):
        yield _PROTOCOL, "the kafka.ssl options need SSL or SASL_SSL here"


def option_warnings(source: Source) -> Iterator[Finding]:
    if client_options(source).get(_HOST_CHECK, "").lower() == "none":
        yield path_of(source, _HOST_CHECK), "the broker's name is not checked against its certificate"


def with_jaas_of(written: Source, filled: Source) -> Source:
    """The filled source, but a JAAS text keeps the placeholders inside it, since their values may hold quotes."""
    text = client_options(written).get(JAAS)
    if not text or jaas.is_one_placeholder(text):
        return filled
    return filled.model_copy(update={"options": filled.options | {path_of(filled, JAAS)[1]: text}})


def client_settings(source: Source, written: Source, resolve: Resolve, root: Path) -> dict[str, str]:
    """`source` is `written` with its placeholders filled."""
    options = client_options(source)
    settings = {_SETTINGS[name]: value for name, value in options.items() if name in _SETTINGS}
    settings |= {name: str(root / value) for name, value in settings.items() if name.endswith(".location")}
    settings |= {name: settings[name].upper() for name in (_PROTOCOL, _MECHANISM) if name in settings}
    is_pem = options.get("ssl.keystore.type", "").upper() == "PEM"
    if (store := settings.get("ssl.keystore.location")) and (is_pem or store.endswith(".pem")):
        settings |= dict.fromkeys(("ssl.key.location", "ssl.certificate.location"), store)
        del settings["ssl.keystore.location"]
    if JAAS in options:
        text = client_options(with_jaas_of(written, source))[JAAS]
        login = jaas.login(text) if text == options[JAAS] else fill(jaas.login(text), resolve)
        settings["sasl.username"], settings["sasl.password"] = login
    elif source.auth and source.auth.type != "none":
        settings["sasl.username"], settings["sasl.password"] = str(source.auth.username), str(source.auth.password)
    return settings
