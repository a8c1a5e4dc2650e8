"""An open database beside the project's bundles: what both `init` and `init --check` start from."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from contractforge.authoring.database.catalogs.base import Catalog
from contractforge.authoring.database.catalogs.inspected import InspectedCatalog
from contractforge.authoring.database.catalogs.mysql import MysqlCatalog
from contractforge.authoring.database.catalogs.postgres import PostgresCatalog
from contractforge.authoring.database.catalogs.sqlite import SqliteCatalog
from contractforge.authoring.database.connection_file import ConnectionFile
from contractforge.authoring.database.existing import existing_bundles, project_entries
from contractforge.authoring.database.tables import printable
from contractforge.context import RunContext
from contractforge.errors import DataError, SourceRefusedError, UsageError
from contractforge.extras import require_extras
from contractforge.sources.databases.inspection import open_database
from contractforge.sources.databases.native_sql import is_postgres
from contractforge.steps.recording import reportable

TABLE_ERRORS = (SourceRefusedError, DataError, UsageError)
"""Errors that skip one table and let the others go on. A lost connection stops the command."""
_CATALOGS: dict[str, type[Catalog]] = {"mysql": MysqlCatalog, "mariadb": MysqlCatalog, "sqlite": SqliteCatalog}


class Survey:
    def __init__(self, connection: ConnectionFile, context: RunContext, opened: ExitStack) -> None:
        self.connection, self._context, self._opened = connection, context, opened
        self._source = connection.filled(context)
        require_extras(*self._source.extras)
        self.catalog = self._connect()
        self.listing = self.catalog.listing()
        self.entries = project_entries(connection)
        """All of the project's bundles."""
        self.existing = existing_bundles(self.entries, connection, self.listing)
        """The bundles that read this database."""

    def _connect(self) -> Catalog:
        database = self._opened.enter_context(open_database(self._source, self.connection.project.root))
        kind = PostgresCatalog if is_postgres(self._source) else _CATALOGS.get(database.dialect, InspectedCatalog)
        return kind(database, self._source)

    def recover_from(self, error: Exception) -> str:
        """Reconnect, since the error may have aborted the transaction. Returns the error's text without secrets."""
        self._opened.close()
        self.catalog = self._connect()
        return printable(str(reportable(error, self._context)))


@contextmanager
def surveying(connection: ConnectionFile, context: RunContext) -> Iterator[Survey]:
    try:
        with ExitStack() as opened:
            yield Survey(connection, context, opened)
    except Exception as error:
        raise reportable(error, context) from None
