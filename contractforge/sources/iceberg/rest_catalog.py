"""PyIceberg's REST catalog, with a timeout, and without the classes that a server's answers may name."""

from __future__ import annotations

from functools import partial
from typing import Any

from pyiceberg.catalog.rest import RestCatalog, TableResponse
from pyiceberg.table import Table
from requests import Session

from contractforge.sources.iceberg.files import TableFiles, as_store_options


class ReadingRestCatalog(RestCatalog):
    def __init__(self, name: str, properties: dict[str, Any], files: TableFiles, timeout: float) -> None:
        self._files, self._timeout, self._own_auth = files, timeout, properties.get("auth")
        super().__init__(name, **properties)

    def _create_session(self) -> Session:
        self.properties = {**self.properties, "auth": self._own_auth}
        return super()._create_session()

    def _config_headers(self, session: Session) -> None:
        """PyIceberg calls this first on each new session, before it asks for a token."""
        session.request = partial(session.request, timeout=self._timeout)  # type: ignore[method-assign]
        super()._config_headers(session)

    def _load_file_io(self, *arguments: Any, **named: Any) -> TableFiles:
        return self._files

    def _response_to_table(self, identifier_tuple: tuple[str, ...], table_response: TableResponse) -> Table:
        """The catalog may vend credentials for the store. The table's own properties can't change them."""
        table = super()._response_to_table(identifier_tuple, table_response)
        handed = self._resolve_storage_credentials(table_response.storage_credentials, table_response.metadata_location)
        offered = {**self.properties, **table_response.config, **handed}
        for_the_store = {key: value for key, value in offered.items() if as_store_options({key: value})}
        table.io = TableFiles(for_the_store | self._files.properties)
        return table

    def close(self) -> None:
        self._session.close()
