"""Finding a table's current metadata, in a file or through a catalog. Nothing is created or changed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyiceberg import exceptions
from pyiceberg.catalog import AVAILABLE_CATALOGS, Catalog, CatalogType
from pyiceberg.io import PY_IO_IMPL
from pyiceberg.serializers import FromInputFile
from pyiceberg.table.metadata import TableMetadata

from contractforge.contracts.fields import as_text
from contractforge.contracts.sources import Auth, Limits
from contractforge.contracts.store_options import store_options
from contractforge.errors import ContractForgeError, DataError, SourceRefusedError, SourceUnavailableError, UsageError
from contractforge.sources.filled_keys import refuse_findings
from contractforge.sources.iceberg.config import IcebergConfig
from contractforge.sources.iceberg.files import ROOT, STORE_PREFIX, TableFiles, as_store_options, shown

_REFUSALS = (exceptions.UnauthorizedError, exceptions.ForbiddenError, exceptions.OAuthError)
_REFUSED_LOGIN = re.compile(
    r"authentication failed|Access ?denied|permission denied|no password|UnrecognizedClient", re.I
)
_NO_CATALOG = re.compile(r"no such table|iceberg_tables. does(n't| not) exist|not a database")
_OAUTH_KEYS = ("client_id", "client_secret")


@contextmanager
def reading_metadata() -> Iterator[None]:
    """Replaces PyIceberg's errors, whose messages may quote bounds and partition values."""
    try:
        yield
    except (ContractForgeError, OSError):
        raise
    except Exception as error:
        if "equality deletes" in str(error):
            raise DataError(
                "the Iceberg table has equality deletes, which can't be applied here; compact it first"
            ) from None
        raise DataError(
            "the Iceberg table's metadata is damaged, or uses a part of the format that PyIceberg lacks, "
            f"such as the type variant ({type(error).__name__})"
        ) from None


def open_table(source: IcebergConfig, root: Path) -> tuple[TableMetadata, TableFiles]:
    refuse_findings(source.property_errors())
    files = TableFiles(_file_properties(source, root))
    if source.table:
        return _in_catalog(source, files)
    with reading_metadata():
        return FromInputFile.table_metadata(files.new_input(_metadata_file(str(source.path), files))), files


def _file_properties(source: IcebergConfig, root: Path) -> dict[str, str]:
    options = as_store_options({key: as_text(value) for key, value in source.options.items()}) | store_options(source)
    if _signs_in_by_oauth(source):
        options = {name: value for name, value in options.items() if name not in _OAUTH_KEYS}
    return {ROOT: str(root)} | {f"{STORE_PREFIX}{name}": value for name, value in options.items()}


def _signs_in_by_oauth(source: IcebergConfig) -> bool:
    """With a tenant, the client's id and secret are for ADLS."""
    return bool(source.table and source.auth and source.auth.client_secret and not source.auth.tenant_id)


def _metadata_file(path: str, files: TableFiles) -> str:
    """The newest file in a folder may belong to a failed commit, so only a version hint is followed."""
    is_file, folder = path.endswith(".json"), f"{path.rstrip('/')}/metadata"
    try:
        named = files.new_input(path if is_file else f"{folder}/version-hint.text")
    except SourceUnavailableError as error:
        if "is missing" not in str(error):
            raise
        hint = "" if is_file else "; give a .metadata.json file, or a table's folder with metadata/version-hint.text"
        raise SourceUnavailableError.absent(
            f"source.path: there is no Iceberg metadata at {shown(path)}{hint}"
        ) from None
    if is_file:
        return path
    version = named.open().read().decode().strip().removesuffix(".metadata.json")
    return f"{folder}/{'v' * version.isdecimal()}{version}.metadata.json"


def _in_catalog(source: IcebergConfig, files: TableFiles) -> tuple[TableMetadata, TableFiles]:
    try:
        with closing(_catalog(source, files)) as catalog:
            table = catalog.load_table(str(source.table))
    except ContractForgeError:
        raise
    except Exception as error:
        raise _catalog_failure(source, error) from None
    assert isinstance(table.io, TableFiles)
    return table.metadata, table.io


def _catalog(source: IcebergConfig, files: TableFiles) -> Catalog:
    """Uses only the contract's properties, and none from a .pyiceberg.yaml or the environment."""
    properties: dict[str, Any] = {key: str(as_text(value)) for key, value in source.options.items()}
    properties |= {**files.properties, PY_IO_IMPL: f"{TableFiles.__module__}.{TableFiles.__name__}"}
    properties |= {"uri": source.uri} if source.uri else {}
    auth, timeout = source.auth or Auth(), (source.limits or Limits()).timeout_seconds
    if source.catalog_type == "rest":
        from contractforge.sources.iceberg.rest_catalog import ReadingRestCatalog

        return ReadingRestCatalog(source.catalog, properties | _rest_sign_in(source, auth), files, timeout)
    if source.catalog_type == "sql":
        properties |= {"uri": _database(source, auth, files, timeout), "init_catalog_tables": "false"}
    catalog = AVAILABLE_CATALOGS[CatalogType(source.catalog_type)](source.catalog, properties)
    # A table's own properties could name a class to load, or another endpoint to send the credentials to.
    catalog._load_file_io = partial(_always, files)  # type: ignore[method-assign]
    return catalog


def _always(files: TableFiles, *arguments: object, **named: object) -> TableFiles:
    return files


def _rest_sign_in(source: IcebergConfig, auth: Auth) -> dict[str, Any]:
    found: dict[str, Any] = {"token": auth.token, "scope": auth.scope, "oauth2-server-uri": auth.token_url}
    if _signs_in_by_oauth(source):
        found["credential"] = f"{auth.client_id}:{auth.client_secret}"
    if auth.username:
        found["auth"] = {"type": "basic", "basic": {"username": auth.username, "password": auth.password or ""}}
    return {key: value for key, value in found.items() if value}


def _database(source: IcebergConfig, auth: Auth, files: TableFiles, timeout: float) -> Any:
    from sqlalchemy import URL, make_url
    from sqlalchemy.exc import ArgumentError

    if source.sqlite_file is not None:
        if not (file := Path(files.properties[ROOT], source.sqlite_file)).is_file():
            raise SourceUnavailableError(f"source.options.uri: there is no SQLite catalog at {source.sqlite_file}")
        return URL.create("sqlite", database=f"file:{quote(str(file))}", query={"mode": "ro", "uri": "true"})
    with suppress(ArgumentError, ValueError):
        url = make_url(source.uri).set(username=auth.username, password=auth.password)
        if "plugin" in url.query:
            raise UsageError("source.options.uri: its plugin names code to load, which a contract can't do")
        return url.update_query_dict({"connect_timeout": str(max(1, round(timeout)))} | dict(url.query))
    raise UsageError("source.options.uri is not a database's URL")


def _catalog_failure(source: IcebergConfig, error: Exception) -> ContractForgeError:
    """The error's own text is left out, since it may quote a token or the catalog's whole answer."""
    place, cause = f"the {source.catalog_type} catalog '{source.catalog}'", type(error).__name__
    if isinstance(error, exceptions.NoSuchTableError | exceptions.NoSuchNamespaceError):
        hint = "; source.catalog must be the name that its writer uses" * (source.catalog_type == "sql")
        return SourceUnavailableError(f"{place} has no Iceberg table {source.table}{hint}")
    if isinstance(error, exceptions.NotInstalledError):
        return UsageError(f"{place} needs a library: {error}")
    if isinstance(error, ModuleNotFoundError):
        return UsageError(f"{place} needs the module {error.name}; install it, or name another driver in the uri")
    if isinstance(error, _REFUSALS) or _REFUSED_LOGIN.search(str(error)):
        return SourceRefusedError(f"{place} refused the sign-in, or the right to read {source.table} ({cause})")
    if _NO_CATALOG.search(str(error)):
        return SourceRefusedError("source.options.uri: that database holds no Iceberg catalog")
    if isinstance(error, ValueError | exceptions.BadRequestError | exceptions.ValidationError):
        return SourceRefusedError(f"{place} rejects the options, or gives metadata that PyIceberg can't read ({cause})")
    return SourceUnavailableError(f"{place} can't be reached ({cause})")
