"""DuckDB's errors as the product's own, without the values that they quote."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from contractforge.errors import DataError, SourceUnavailableError, TransientError, UnsupportedSqlError
from contractforge.redaction import without_values


@contextmanager
def duckdb_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.IOException as error:
        raise SourceUnavailableError(str(error).splitlines()[0]) from None
    except duckdb.OutOfMemoryException:
        raise TransientError("the embedded engine ran out of memory and of room to spill") from None
    except (duckdb.BinderException, duckdb.ParserException, duckdb.NotImplementedException) as error:
        reason = without_values(str(error))
        raise UnsupportedSqlError(f"the embedded engine can't run this ({reason}); use the spark engine") from None
    except duckdb.Error as error:
        raise DataError(without_values(re.sub(r"^[\w ]+ Error: ", "", str(error)))) from None
