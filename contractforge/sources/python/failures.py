"""Reporting an exception from a project's code: its place, a message that is safe to log, and whether to retry."""

from __future__ import annotations

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import walk_tb

from contractforge.errors import (
    ContractForgeError,
    SourceRefusedError,
    SourceUnavailableError,
    TerminalError,
    TransientError,
)
from contractforge.redaction import Secrets
from contractforge.sources.python.finding import FOLDER, Reference, shown

_TRANSIENT_CLASSES = {
    *("ConnectionError", "TimeoutError", "gaierror", "SSLEOFError", "IncompleteRead"),  # the standard library
    *("Timeout", "ChunkedEncodingError", "ProtocolError", "MaxRetryError"),  # requests and urllib3
    *("TimeoutException", "NetworkError", "RemoteProtocolError"),  # httpx
    *("ClientConnectionError", "ClientPayloadError", "DisconnectionError"),  # aiohttp and SQLAlchemy
}
"""By name, since these libraries may not be installed."""
# A database driver raises the same class for a lost connection as for a wrong password.
_DATABASE_CLASSES = {"OperationalError", "InterfaceError"}
_LOST_DATABASE = re.compile(
    r"connection (refused|reset)|lost connection|closed the connection|terminating connection|can't connect"
    r"|gone away|timed out|timeout|is locked|deadlock|too many (connections|clients)|starting up|shutting down",
    re.I,
)
_CODE_ERRORS = (ImportError, NameError, AttributeError, TypeError)
_URL = re.compile(r"(\w+://)(?:[^/\s]*@)?([^\s?#'\"]*)[^\s'\"]*")
_VALUE = re.compile(
    r"""(?<!\w)b?(?P<quote>['"])(?P<text>.*?)(?:(?P=quote)(?!\w)|$)|[\w.+-]+@[\w.-]+|(?<![\w:./])\d[\d.:+ -]{2,}\d"""
)
_MAX_MESSAGE_LENGTH = 400


class FunctionError(TerminalError):
    """The project's function raised an exception."""


@contextmanager
def blaming_the_function(root: Path, reference: Reference, secrets: Secrets) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, ContractForgeError) and not _places(error, root):
            raise
        raise _reported(error, root, reference, secrets) from None


def _chain(error: BaseException) -> list[BaseException]:
    """The exception and its causes."""
    chain = [error]
    while cause := chain[-1].__cause__ or (None if chain[-1].__suppress_context__ else chain[-1].__context__):
        if cause in chain:
            break
        chain.append(cause)
    return chain


def _places(error: BaseException, root: Path) -> list[tuple[Path, int]]:
    """The calls in the project's own files, the innermost last."""
    places = [(Path(frame.f_code.co_filename), line) for frame, line in walk_tb(error.__traceback__)]
    places += [(Path(error.filename or ""), error.lineno or 1)] if isinstance(error, SyntaxError) else []
    return [(file, line) for file, line in places if file.is_relative_to(root / FOLDER)]


def _reported(raised: BaseException, root: Path, reference: Reference, secrets: Secrets) -> ContractForgeError:
    chain = _chain(raised)
    while len(chain) > 1 and type(chain[0]).__name__ == "ResourceExtractionError":  # dlt's wrapper
        chain.pop(0)
    error = chain[0]
    places = next(filter(None, (_places(each, root) for each in (*chain, raised))), [])
    where = f"{shown(places[-1][0], root)}:{places[-1][1]}: " if places else ""
    text = _message(error, "\n".join(_text_of(file) for file, _ in places), secrets)
    return _kind(chain)(f"{where}{reference} raised {type(error).__name__}{': ' * bool(text)}{text}")


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(encoding="utf-8", errors="replace")
    return ""


def _message(error: BaseException, code: str, secrets: Secrets) -> str:
    """The message's first line, without possible data values: quoted text, addresses and long numbers.

    Text that appears in the function's own `code` is not data, and is kept.
    """

    def shown_or_withheld(match: re.Match[str]) -> str:
        text = match["text"] if match["quote"] else match[0]
        is_a_name = isinstance(error, _CODE_ERRORS) and re.fullmatch(r"[A-Za-z_][\w.]*", text)
        is_in_the_code = re.search(rf"(?<!\w){re.escape(text)}(?!\w)", code)
        return match[0] if is_a_name or is_in_the_code else "<value withheld>"

    whole = secrets.redact(str(error.msg if isinstance(error, SyntaxError) else error))
    line = re.sub(r"_contractforge_python_\w+\.", "", next(iter(whole.strip().splitlines()), ""))[
        : 4 * _MAX_MESSAGE_LENGTH
    ]
    return _VALUE.sub(shown_or_withheld, _URL.sub(r"\1\2", line))[:_MAX_MESSAGE_LENGTH]


def _kind(chain: list[BaseException]) -> type[ContractForgeError]:
    """The error class to raise. The outermost exception that shows whether to retry decides."""
    if any(isinstance(error, ssl.SSLCertVerificationError) for error in chain):
        return SourceRefusedError
    for error in chain:
        classes = {each.__name__ for each in type(error).__mro__}
        if isinstance(error, TerminalError):
            return FunctionError
        if status := _http_status(error):
            return SourceUnavailableError if status in (408, 429) or status >= 500 else SourceRefusedError
        is_lost = classes & _DATABASE_CLASSES and _LOST_DATABASE.search(str(error).partition("\n")[0])
        if isinstance(error, TransientError) or classes & _TRANSIENT_CLASSES or is_lost:
            return SourceUnavailableError
    return FunctionError


def _http_status(error: BaseException) -> int | None:
    """The error status of an exception from requests, httpx, urllib or aiohttp."""
    status = getattr(getattr(error, "response", None), "status_code", None) or getattr(error, "status", None)
    return status if isinstance(status, int) and 400 <= status < 600 else None
