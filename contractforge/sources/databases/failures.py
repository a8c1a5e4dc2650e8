"""A database's errors as the product's own, without the query's text or the rows' values."""

from __future__ import annotations

import re

from contractforge.errors import ContractForgeError, DataError, SourceRefusedError, SourceUnavailableError
from contractforge.redaction import without_values
from contractforge.sources.databases.addresses import server_of

OWN_MESSAGE = "contractforge: "
"""The prefix of an error message that ContractForge's own checks make the database raise."""
_LOGIN = re.compile(
    r"authentication failed|no password|Access denied|Login failed|ORA-01017|pg_hba|certificate|PKIX|SSL was"
    r"|support SSL|(database|role) \S+ does not exist|invalid \w+ value|invalid URI",
    re.I,
)
_QUERY = re.compile(r"does not exist|permission denied|syntax error|read-only transaction|is ambiguous", re.I)
_VALUE = re.compile(r"invalid input|out of range|division by zero|overflow|cannot cast", re.I)


def database_error(url: str, state: str | None, message: str) -> ContractForgeError:
    if own := re.search(rf'integer: "{OWN_MESSAGE}(.*)"', message):
        return DataError(own[1])
    line = re.split(r"(?:ERROR|FATAL): +", next(iter(message.strip().splitlines()), ""))[-1][:300]
    server = server_of(url)
    if (state or "").startswith("22") or _VALUE.search(line):
        return DataError(f"{server} refused a value: {without_values(line)}")
    if _LOGIN.search(line):
        return SourceRefusedError(f"{server} refused the connection: {line}")
    if (state or "").startswith(("42", "25", "0A")) or _QUERY.search(line):
        return SourceRefusedError(f"{server} refused the query: {line}")
    is_about_the_connection = not state or state.startswith(("08", "5"))
    return SourceUnavailableError(f"{server}: {line if is_about_the_connection else without_values(line)}")
