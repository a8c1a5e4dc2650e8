"""DuckDB's errors as the product's own, without the values that they quote."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from contractforge.errors import DataError, SourceUnavailableError, StorageError, TransientError, UnsupportedSqlError
from contractforge.redaction import without_values
from contractforge.storage.store_failures import store_failure

_FILE_ERROR = re.compile(r"(?i)CSV reader|parquet|encoding|codec|compression")
# DuckDB passes on what a Python file system raises as the text of a traceback.
_STORE_ERROR = re.compile(r"\ATraceback.*\bStorageError: ([^\n]*)", re.S)


@contextmanager
def duckdb_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.IOException as error:
        if "Could not read enough bytes" in str(error):
            raise DataError("a part of the file is said to lie past its end") from None
        raise SourceUnavailableError(str(error).splitlines()[0]) from None
    except duckdb.OutOfMemoryException:
        raise TransientError(
            "the embedded engine ran out of memory or room to spill; raise memory_limit, or free the temporary folder"
        ) from None
    except (duckdb.BinderException, duckdb.ParserException, duckdb.NotImplementedException) as error:
        reason = without_values(str(error))
        if isinstance(error, duckdb.NotImplementedException) and _FILE_ERROR.search(str(error).splitlines()[0]):
            raise DataError(reason) from None
        raise UnsupportedSqlError(f"the embedded engine can't run this ({reason}); use the spark engine") from None
    except duckdb.Error as error:
        if failed_read := _STORE_ERROR.search(str(error)):
            raise StorageError(failed_read[1]) from None
        if failure := store_failure(str(error)):  # from the rows that delta-rs streams
            raise StorageError(f"a table's store {failure.text}") from None
        raise DataError(without_values(re.sub(r"^[\w ]+ Error: ", "", str(error)))) from None


@contextmanager
def errors_of_a_stream() -> Iterator[None]:
    """Arrow passes on a failure after the first batch as an `OSError` with DuckDB's text. This restores its class."""
    try:
        yield
    except OSError as error:
        classes = {"IO Error": duckdb.IOException, "Out of Memory Error": duckdb.OutOfMemoryException}
        raise classes.get(str(error).partition(":")[0], duckdb.Error)(str(error)) from None
