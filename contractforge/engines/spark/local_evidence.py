"""A Spark catalog whose control tables are read and appended to without Spark, where they are on this machine's disk.

Spark takes several jobs to read or append one row, and delta-rs a few milliseconds. The catalog still creates and
names the tables, and everything else goes through Spark.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from contractforge.contracts.names import TableName
from contractforge.delta.store import open_at
from contractforge.delta.table import FolderTable
from contractforge.engines.spark.catalog_store import CatalogStore
from contractforge.engines.spark.failures import spark_errors
from contractforge.errors import ContractForgeError
from contractforge.sql import build
from contractforge.sql.dialect import spark_sql
from contractforge.sql.types import Schema
from contractforge.storage import features
from contractforge.storage.base import Table
from contractforge.storage.compaction import is_control_table

_PREFIX = "ctrl_ingestion_"
_LOCAL_FOLDER = re.compile(r"^Location: file:(?://)?(/[^/].*)$", re.MULTILINE)
# Any other feature may need the catalog to approve a commit, or a writer other than delta-rs.
_PLAIN_FEATURES = {"appendonly", "invariants"}


class LocalEvidenceStore(CatalogStore):
    def open(self, name: TableName) -> Table | None:
        return self._plain_control_table(name) or super().open(name)

    def create(
        self, name: TableName, schema: Schema, properties: Mapping[str, str], partition_columns: Sequence[str] = ()
    ) -> Table:
        table = super().create(name, schema, properties, partition_columns)
        return self.open(name) or table

    def _plain_control_table(self, name: TableName) -> FolderTable | None:
        table = self.open_by_path(name) if name.table.startswith(_PREFIX) else None
        return table if table and is_control_table(table.info) and table.features <= _PLAIN_FEATURES else None

    def open_by_path(self, name: TableName) -> FolderTable | None:
        if not self._spark.has_local_driver:  # a `file:` location would be on another machine
            return None
        with suppress(ContractForgeError):
            table = open_at(folder, name) if (folder := self._folder_of(name)) else None
            if table and not features.beyond(features.IN_DELTA_RS, table.features):
                return table
        return None

    def _folder_of(self, name: TableName) -> Path | None:
        """The table's local folder. Avoids `DESCRIBE` and `tableExists`, which also read the table's log."""
        schema, pattern = self._spark.catalog_name(name).quoted_schema, spark_sql(build.literal(name.table))
        with spark_errors():
            listed = self._spark.sql(f"SHOW TABLE EXTENDED IN {schema} LIKE {pattern}").collect()
        found = _LOCAL_FOLDER.findall(listed[0]["information"]) if len(listed) == 1 else []
        return Path(found[0]) if len(found) == 1 else None
