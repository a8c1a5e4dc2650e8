"""The kind iceberg_table."""

from __future__ import annotations

import re
from pathlib import Path

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.extras import is_installed, require_extras
from contractforge.sources.base import UNKNOWN_UNTIL_READ, Shape, SourceKind, dataset_at
from contractforge.sources.iceberg.config import IcebergConfig
from contractforge.sources.reading import filled_source
from contractforge.sources.request import Probing, Reading, SourceRows, SourceVersion
from contractforge.storage.locations import is_url


class IcebergTable(IcebergConfig, SourceKind):
    """The current snapshot of the table that a metadata file or a catalog names."""

    def dataset(self, root: Path) -> tuple[str, str] | None:
        if self.path:  # each commit has a new metadata file, so the table is named by its folder
            folder = re.sub(r"/metadata/[^/]*$", "", self.path)
            return dataset_at(folder if is_url(folder) else str(root / folder.removeprefix("file://")))
        has_a_server = is_url(self.uri) and self.sqlite_file is None
        return dataset_at(self.uri)[0] if has_a_server else "iceberg", f"{self.catalog}.{self.table}"

    def shape_before_read(self, bundle: Bundle, context: RunContext) -> Shape:
        if not (self.path and is_installed("iceberg")):
            return UNKNOWN_UNTIL_READ
        source = filled_source(bundle, context)
        if not isinstance(source, IcebergConfig) or is_url(source.path or ""):
            return UNKNOWN_UNTIL_READ
        from contractforge.sources.iceberg.reading import columns_of

        return Shape.of(columns_of(source, bundle.root))

    def content_version(self, root: Path) -> SourceVersion | None:
        if not is_installed("iceberg"):
            return None
        from contractforge.sources.iceberg.reading import version_of

        return version_of(self, root)

    def probe(self, probing: Probing) -> str:
        require_extras("iceberg")
        from contractforge.sources.iceberg.reading import probe_table

        return probe_table(self, probing.bundle.root)

    def read_rows(self, reading: Reading) -> SourceRows:
        require_extras("iceberg")
        from contractforge.sources.iceberg.reading import read_table

        return read_table(self, reading)
