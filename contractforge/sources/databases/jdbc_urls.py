"""The JDBC URLs of SQL Server, Oracle, Redshift and Db2 as SQLAlchemy's."""

from __future__ import annotations

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode

from contractforge.errors import UsageError

DRIVERS = {
    "sqlserver": {"pyodbc": "pyodbc"},
    "oracle": {"oracledb": "oracledb"},
    "redshift": {"sqlalchemy_redshift": "sqlalchemy-redshift", "redshift_connector": "redshift-connector"},
    "db2": {"ibm_db_sa": "ibm-db-sa"},
}
"""For each JDBC subprotocol, the modules that read its URLs without Java, and their distributions."""
_SERVER = r"(?P<server>[\w.-]+(?::\d+)?)"
_FORMS = {
    "mssql+pyodbc": rf"sqlserver://{_SERVER}(?:;(?P<properties>[^{{}}]*))?",
    "oracle+oracledb": rf"oracle:thin:@(?://)?{_SERVER}(?:/(?P<service>[\w.$#-]+)|:(?P<database>\w+))",
    "redshift+redshift_connector": rf"redshift://{_SERVER}/(?P<database>[^?;]+)(?:[?;](?P<properties>.*))?",
    "db2+ibm_db": rf"db2://{_SERVER}/(?P<database>\w+)(?::(?P<properties>.*))?",
}
_YES_OR_NO = {"true": "yes", "false": "no"}
_PROPERTIES = {
    "mssql+pyodbc": {
        "encrypt": "Encrypt",
        "trustservercertificate": "TrustServerCertificate",
        "hostnameincertificate": "HostNameInCertificate",
        "applicationintent": "ApplicationIntent",
    },
    "redshift+redshift_connector": {"sslmode": "sslmode"},
}
_DEFAULTS = {"mssql+pyodbc": {"driver": "ODBC Driver 18 for SQL Server", "Encrypt": "yes"}}


def sqlalchemy_url(url: str, options: Mapping[str, str]) -> str:
    """An unknown property is refused, since it may be what secures the connection."""
    matches = ((driver, re.fullmatch(f"jdbc:{form}", url)) for driver, form in _FORMS.items())
    driver, parts = next(((driver, match.groupdict()) for driver, match in matches if match), ("", {}))
    if not driver:
        raise UsageError("source.url: this JDBC URL needs the spark engine; or write it as a SQLAlchemy URL")
    pairs = [*options.items(), *parse_qsl((parts.get("properties") or "").replace(";", "&"))]
    given = {name.strip().lower(): value for name, value in pairs if name.lower() != "driver"}
    database = given.pop("databasename", None) or given.pop("database", None) or parts.get("database") or ""
    query = _DEFAULTS.get(driver, {}) | ({"service_name": parts["service"]} if parts.get("service") else {})
    for name, value in given.items():
        if name not in _PROPERTIES.get(driver, {}):
            raise UsageError(
                f"source.url: the JDBC property {name} needs the spark engine; or write a SQLAlchemy URL, {driver}://..."
            )
        query[_PROPERTIES[driver][name]] = _YES_OR_NO.get(value.lower(), value)
    return f"{driver}://{parts['server']}/{quote(database)}?{urlencode(query)}".removesuffix("?")
