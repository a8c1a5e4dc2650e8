"""A database source's URL, options and login, as Spark's JDBC reader takes them."""

from __future__ import annotations

import math
import re
from urllib.parse import unquote, urlsplit

from contractforge.contracts.fields import as_text
from contractforge.contracts.sources import Source
from contractforge.engines.base import Database
from contractforge.errors import UsageError
from contractforge.sources.databases.addresses import require_encoded_password
from contractforge.sources.databases.failures import database_error
from contractforge.sources.databases.native_sql import is_postgres

_NOT_PASSED_ON = ("url", "dbtable", "query", "truncatenanoseconds")


def jdbc_database(source: Source, timeout_seconds: float | None = None) -> Database:
    """The timeout is for PostgreSQL's sign-in and each statement, unless the source's options set their own."""
    url = source.address
    options = {key: str(as_text(value)) for key, value in source.options.items() if key.lower() not in _NOT_PASSED_ON}
    if source.read.fetchsize:
        options = {key: value for key, value in options.items() if key.lower() != "fetchsize"}
        options["fetchsize"] = str(source.read.fetchsize)
    if is_postgres(source) and re.match(r"postgres(ql)?://", url):  # libpq's own form
        require_encoded_password(url, "/?#[]")
        login = urlsplit(url)
        options |= {
            key: unquote(part) for key, part in (("user", login.username), ("password", login.password)) if part
        }
        url = re.sub(r"^\w+://([^/]*@)?", "jdbc:postgresql://", url)
    if not url.startswith("jdbc:postgresql:" if is_postgres(source) else "jdbc:"):
        raise UsageError("source.url: expected a JDBC URL, such as jdbc:postgresql://host:5432/database")
    if auth := source.auth:
        options |= {key: part for key, part in (("user", auth.username), ("password", auth.password)) if part}
    if timeout_seconds:
        options = dict.fromkeys(("connectTimeout", "queryTimeout"), str(math.ceil(timeout_seconds))) | options
    return Database(url, options, lambda message: database_error(url, None, message))
