"""The keys of an iceberg_table source, and their validation."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from contractforge.contracts.fields import Finding, Name
from contractforge.contracts.placeholders import PLACEHOLDER
from contractforge.contracts.sources import Source
from contractforge.contracts.store_options import AUTH_KEYS, OPTIONS
from contractforge.storage.locations import is_url

CATALOG_TYPES = ("rest", "sql", "glue", "hive")
"""PyIceberg's other catalogs create something when they are opened."""
_TYPE_BY_URI = {"http": "rest", "thrift": "hive", "sqlite": "sql", "postgresql": "sql", "mysql": "sql"}
_LOADS_CODE = "names code to load, which a contract can't do"
_REFUSED_OPTIONS = {
    r".*impl": _LOADS_CODE,
    r"auth(\..*)?": "give the sign-in under source.auth",
    r"init_catalog_tables|schema_version": "could change the catalog, which a source only reads",
    r"echo": "would log the catalog's statements",
}
_SECRET_OPTION = re.compile(r"credential|.*connection-string|.*sas-token.*", re.I)
_CATALOG_AUTH = ("username", "password", "token", "token_url", "scope")


class IcebergConfig(Source):
    path: Name | None = None
    table: Name | None = None
    catalog: Name = "default"

    @property
    def uri(self) -> str:
        return str(self.option("uri") or "")

    @property
    def catalog_type(self) -> str | None:
        inferred = next((kind for start, kind in _TYPE_BY_URI.items() if self.uri.startswith(start)), None)
        return str(self.option("type") or "").lower() or inferred

    @property
    def sqlite_file(self) -> str | None:
        return found[1] if (found := re.match(r"sqlite[+\w]*:///?([^?]*)", self.uri)) else None

    @property
    def extras(self) -> tuple[str, ...]:
        return ("iceberg",)

    @property
    def job_refusal(self) -> str | None:
        local = (self.path or self.sqlite_file or "/").removeprefix("file://")
        if is_url(local) or local.startswith("{{") or PurePosixPath(local).is_absolute():
            return None
        return "an Iceberg table in the project can't be sent to a Databricks job; keep it in a Volume or a store"

    def honoured_keys(self) -> dict[str, set[str]]:
        if not self.table:
            of_a_store = {key for key in self.options if key.startswith(("s3.", "client.", "adls."))}
            return {"auth": set(AUTH_KEYS), "options": {*OPTIONS, *of_a_store}}
        return {"auth": {*AUTH_KEYS, *_CATALOG_AUTH}, "options": set(self.options), "limits": {"timeout_seconds"}}

    def errors(self) -> Iterator[Finding]:
        yield from self.property_errors()
        for key, value in self.options.items():
            if _SECRET_OPTION.fullmatch(key) and "secret" not in dict(PLACEHOLDER.findall(str(value))):
                yield ["options", key], 'holds a credential in the clear; write "{{ secret:scope/key }}" in its place'

    def property_errors(self) -> Iterator[Finding]:
        """These are checked again once the placeholders have their values."""
        yield from self.at_most_one("path", "table")
        if not (self.path or self.table):
            yield ["path"], "an iceberg_table source needs a metadata file's path, or a catalog's table"
        for key in self.options:
            refusals = (text for pattern, text in _REFUSED_OPTIONS.items() if re.fullmatch(pattern, key, re.I))
            yield from ((["options", key], text) for text in refusals)
        if self.table and "." not in self.table and not PLACEHOLDER.search(self.table):
            yield ["table"], "write it as namespace.table"
        if self.table and not PLACEHOLDER.match(str(self.option("type") or self.uri)):
            yield from self._catalog_errors()

    def _catalog_errors(self) -> Iterator[Finding]:
        if self.catalog_type not in CATALOG_TYPES:
            yield ["options", "type"], f"a table needs its catalog: a uri, and a type of {', '.join(CATALOG_TYPES)}"
        elif self.catalog_type != "glue" and not self.uri:
            yield ["options", "uri"], f"a {self.catalog_type} catalog needs this option"
        elif self.catalog_type == "sql" and not re.match(r"\{\{|(sqlite|postgresql|mysql)(\+\w+)?://", self.uri):
            yield ["options", "uri"], "a sql catalog's uri starts with sqlite://, postgresql:// or mysql://"
