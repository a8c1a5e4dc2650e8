"""Which reader a database source goes to. Its URL decides, or its kind while the URL is a placeholder."""

from __future__ import annotations

import re
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path

from contractforge.contracts.sources import Source
from contractforge.extras import install_line, is_installed
from contractforge.sources.databases.jdbc_urls import DRIVERS
from contractforge.sources.databases.mysql_settings import jdbc_only_property
from contractforge.sources.databases.native_sql import is_postgres, scheme_of


class Family(StrEnum):
    POSTGRES = "postgres"
    MYSQL = "mysql"
    SQLITE = "sqlite"
    SQLALCHEMY = "sqlalchemy"
    JDBC_ONLY = "jdbc"
    UNKNOWN = "unknown"


def family_of(source: Source) -> Family:
    scheme = scheme_of(source)
    if is_postgres(source):
        return Family.POSTGRES
    if scheme in ("mysql", "mariadb"):
        return Family.MYSQL
    if scheme == "sqlite":
        return Family.SQLITE
    if scheme == "jdbc":
        return Family.UNKNOWN
    is_jdbc = source.kind == "jdbc" or source.address.startswith("jdbc:")
    return Family.JDBC_ONLY if is_jdbc and scheme not in DRIVERS else Family.SQLALCHEMY


def may_use_jdbc(source: Source) -> bool:
    """Whether Spark reads the source through JDBC, if the user has given it a driver."""
    return not is_postgres(source) and source.kind != "sqlalchemy" and source.address.startswith(("jdbc:", "{{"))


def extra_for(source: Source) -> str | None:
    return {Family.MYSQL: "mysql", Family.SQLALCHEMY: "sqlalchemy"}.get(family_of(source))


def only_jdbc_reads(source: Source) -> bool:
    """Whether nothing that is installed here can read the source without Java."""
    family = family_of(source)
    if family is Family.JDBC_ONLY or not may_use_jdbc(source):
        return family is Family.JDBC_ONLY
    if family is Family.MYSQL:
        return not is_installed("mysql") or jdbc_only_property(source) is not None
    if family is Family.SQLALCHEMY:
        is_open = not source.address.startswith("jdbc:")  # a placeholder, which may be a SQLAlchemy URL
        return not (is_installed("sqlalchemy") and (is_open or all(map(find_spec, DRIVERS[scheme_of(source)]))))
    return False


def without_java(source: Source) -> str:
    """For a source that `only_jdbc_reads`: the end of an error message, saying how to read it without Java."""
    if (extra := extra_for(source)) is None:
        return "; or use type: sqlalchemy, with a SQLAlchemy URL"
    if extra == "mysql" and (name := jdbc_only_property(source)):
        return f"; or replace {name} by sslMode, with ssl_ca, ssl_cert and ssl_key as PEM files"
    return f"; or {' '.join([install_line(extra), *DRIVERS.get(scheme_of(source), {}).values()])}"


def sqlite_file(source: Source, root: Path) -> Path:
    return root / (source.path or re.sub(r"^(jdbc:sqlite:|sqlite(\+\w+)?:///)", "", source.address))
