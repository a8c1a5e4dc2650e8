"""Giving each row of a scan the labels of its file, by a join with a small table of the files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame, functions

from contractforge.engines.file_labels import FileLabels
from contractforge.storage.locations import Location

_PATH, _LISTED = "__cf_scanned_path", "__cf_listed_path"
_UNLISTED = "Spark names a source file otherwise than it was listed, so its path gives no columns"


def _path(file: Location) -> str:
    """The path part of the file's Hadoop URI. A platform may change the scheme and the authority."""
    return os.path.normpath(file.absolute() if isinstance(file, Path) else f"/{file.key}")


def labelled(scan: DataFrame, files: Sequence[Location], labels: FileLabels) -> DataFrame:
    if not labels:
        return scan
    texts = {_LISTED: list(map(_path, files))} | dict(zip(labels.schema.names, labels.by_column(files), strict=True))
    table = scan.sparkSession.createDataFrame(pa.table(texts, pa.schema(dict.fromkeys(texts, pa.string()))))
    table = table.select(_LISTED, *(table[c.name].cast(str(c.type)).alias(c.name) for c in labels.schema))
    uri = scan.metadataColumn("_metadata").getField("file_path")
    escaped = functions.regexp_replace(functions.regexp_replace(uri, "^[^:/]+:(//[^/]*)?", ""), r"\+", "%2B")
    rows = scan.withColumn(_PATH, functions.url_decode(escaped))
    joined = rows.join(functions.broadcast(table), functions.col(_PATH) == functions.col(_LISTED), "left")
    unlisted = functions.when(functions.col(_LISTED).isNull(), functions.raise_error(_UNLISTED))
    checked = {name: unlisted.otherwise(functions.col(name)) for name in labels.schema.names}
    return joined.withColumns(checked).drop(_PATH, _LISTED)
