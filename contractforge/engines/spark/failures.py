"""Spark's errors as the product's own, without the values that they quote."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException

from contractforge.engines.base import Database, KeysTakenError, NoJdbcDriverError
from contractforge.errors import (
    ConflictError,
    ContractForgeError,
    DataError,
    PrivilegeError,
    SchemaError,
    SourceUnavailableError,
    SqlError,
    StorageError,
    TerminalError,
    UsageError,
)
from contractforge.redaction import without_partition_values, without_values
from contractforge.sql.privileges import missing_privilege

KEYS_TAKEN = "contractforge: the keys are taken"
_CONDITION = re.compile(r"\[([A-Z][A-Z0-9_]{5,}(?:\.[A-Z0-9_]+)?)\]")
_CONFLICT = re.compile(r"DELTA_(CONCURRENT|(METADATA|PROTOCOL)_CHANGED|SCHEMA_CHANGE_SINCE|MAX_COMMIT_RETRIES)")
_AFTER_THE_COMMIT = re.compile(r"DELTA_(POST_COMMIT_HOOK|UNIVERSAL_FORMAT_CONVERSION)_FAILED")
_TABLE_PROTOCOL_ERROR = re.compile(
    r"DELTA_(UNSUPPORTED_FEATURES_FOR|FEATURES_(REQUIRE_MANUAL|PROTOCOL)|INVALID_(PROTOCOL|ISOLATION)|ICEBERG_COMPAT)"
)
# PySpark asks Spark for the text of some of Delta's analysis errors, and Spark fails for not having it.
_DELTA_ERROR_WITHOUT_TEXT = re.compile(r"Cannot find main error class '(DELTA_\w+)")
# Errors that a retry would meet again, by SQLSTATE. 42K03 and 42K04, a missing or existing file, are transient.
_PERMANENT: dict[str, type[TerminalError]] = {
    "42501": PrivilegeError,
    "2[123]|44": DataError,
    "0A|42(?!K0[34])|54|KD003": SqlError,
    "55|56038|KD00[4G]": SchemaError,
    "F0": UsageError,
}
_CONSTRAINT = re.compile(r"CHECK constraint (\w+) |NOT NULL constraint violated for column: (.+?)\.?$", re.M)
_MISSING = re.compile(r"PATH_NOT_FOUND|FILE_NOT_EXIST|DELTA_(MISSING_DELTA_TABLE|PATH_DOES_NOT_EXIST|TABLE_NOT_FOUND)")
_NO_DELTA = re.compile(r"DATA_SOURCE_NOT_FOUND|DELTA_CONFIGURE_SPARK_SESSION")
_BAD_DATA = re.compile(r"SQLSTATE: (22|23|P0001)|MALFORMED_|CANNOT_READ_FILE_FOOTER|TextParsingException")
_BROKEN_CONSTRAINT = re.compile(r"DELTA_(VIOLATE_CONSTRAINT|NOT_NULL_CONSTRAINT|EXCEED_CHAR_VARCHAR_LIMIT)")
_UNDECODABLE = re.compile(r"ParquetDecodingException|PageHeader|FAILED_TO_UNCOMPRESS|[Cc]orrupt|Unsupported encoding")


def _java_stack(error: Exception) -> str:
    """Classic Spark and Spark Connect name the attribute differently."""
    return str(getattr(error, "_stackTrace", None) or getattr(error, "_stacktrace", ""))


def _sql_state(error: Exception) -> str:
    """Delta's messages omit the SQLSTATE, but PySpark passes on most of Delta's errors as Java exceptions."""
    with suppress(AttributeError, Py4JError):
        if state := getattr(error, "java_exception", error).getSqlState():  # type: ignore[union-attr]
            return str(state)
    found = re.search(r"SQLSTATE: (\w{5})", str(error))
    return found[1] if found else ""


def _cause(text: str) -> str:
    """The message without py4j's first line, which says only which call failed."""
    return text.split("\n: ", 1)[-1]


def _condition_line(text: str) -> str:
    """The line that starts with Spark's name for the error."""
    found = _CONDITION.search(text)
    return re.sub(r" ?SQLSTATE: .*", "", without_partition_values(text[found.start() :] if found else _cause(text)))


def _permanent(error: Exception, conditions: list[str]) -> TerminalError | None:
    state = _sql_state(error)
    if (kind := next((kind for start, kind in _PERMANENT.items() if re.match(start, state)), None)) is None:
        return None
    if kind is DataError:
        return DataError(f"Spark refused a value ({conditions[-1] if conditions else f'SQLSTATE {state}'})")
    # Delta's messages of these kinds describe the table. Spark's messages may quote a value.
    line = _condition_line(str(error))
    return kind(line if line.startswith("[DELTA_") else without_values(line))


def _translated(error: Exception) -> ContractForgeError:
    text = str(error)
    conditions = list(dict.fromkeys(_CONDITION.findall(text)))
    named = " ".join(conditions)
    if f"[USER_RAISED_EXCEPTION] {KEYS_TAKEN}" in text:
        return KeysTakenError("another writer added some of these keys to the table first")
    if landed := _AFTER_THE_COMMIT.search(named):  # whatever the cause, the write must not be reported as undone
        return StorageError(f"Spark made the commit, and then failed ({landed[0]})")
    if _CONFLICT.search(named):
        return ConflictError(f"another writer changed the table first ({conditions[0]})")
    if refusal := missing_privilege(text):
        return refusal
    if lacking := re.search(
        r"data source: (avro)|Class org.apache.hadoop.fs.(\w+)|FileSystem for scheme \"(\w+)", text
    ):
        return UsageError(
            f"this Spark session lacks the jars for {lacking[lacking.lastindex or 0]}: start it with them"
        )
    if _NO_DELTA.search(named):
        return UsageError("this Spark session has no Delta: start it with Delta's jars, extension and catalog")
    if _MISSING.search(named):
        is_given = "PATH_NOT_FOUND" in conditions  # the contract's path is missing, not a table's data file
        return SourceUnavailableError(text.splitlines()[0] if is_given else without_partition_values(text))
    if _BROKEN_CONSTRAINT.search(named):
        which = f" ({found[1] or found[2]})" if (found := _CONSTRAINT.search(text)) else ""
        return DataError(f"some rows break a NOT NULL or CHECK constraint of the table{which}")
    if "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE" in conditions:
        return DataError("several of the rows match one row of the table, so Delta refused the MERGE")
    if unworded := _DELTA_ERROR_WITHOUT_TEXT.search(text):
        return SqlError(f"Delta refused the statement ({unworded[1]})")
    if _TABLE_PROTOCOL_ERROR.search(named):
        return SchemaError(_condition_line(text))
    if "DELTA_CANNOT_MODIFY_APPEND_ONLY" in conditions:
        return SchemaError("the table has delta.appendOnly set, so its rows can't be changed")
    if isinstance(error, AnalysisException):
        return SqlError(re.sub(r" ?SQLSTATE: .*", "", without_partition_values(text)))
    if _BAD_DATA.search(text):
        return DataError(f"Spark refused a value ({conditions[-1] if conditions else type(error).__name__})")
    if "FAILED_READ_FILE" in named and _UNDECODABLE.search(f"{text}\n{_java_stack(error)}"):
        return DataError(f"Spark can't decode a file ({conditions[0]})")
    return _permanent(error, conditions) or StorageError(f"Spark failed: {without_values(_cause(text))}")


def _from_database(database: Database, error: Exception) -> ContractForgeError:
    text = str(error)
    if re.search(r"ClassNotFoundException|No suitable driver", text):
        return NoJdbcDriverError(
            "Spark lacks this database's JDBC driver: add it to spark.jars.packages, or to spark_jars"
        )
    # Spark drops the driver's SQLSTATE, and keeps the driver's message only in the Java stack.
    messages = re.findall(r"SQL\w*Exception: (.*)", f"{text}\n{_java_stack(error)}")
    return database.explain(messages[0]) if messages else _translated(error)


@contextmanager
def spark_errors(database: Database | None = None) -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError) as error:
        raise (_from_database(database, error) if database else _translated(error)) from None
