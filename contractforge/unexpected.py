"""Classifies an unexpected exception: a bug, which a retry would repeat, or an external fault, which may pass."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from contractforge.errors import ContractForgeError, InternalError, TransientError
from contractforge.redaction import without_values

BUG = "internal error in ContractForge"
"""How the message of every `InternalError` starts."""

_OWN_PACKAGES = ("contractforge", "contractforge_provider")
_EXTERNAL_FAULTS = (OSError, MemoryError, EOFError)
_PROGRAMMING_ERRORS = (
    *(ArithmeticError, AssertionError, AttributeError, BufferError, ImportError, LookupError, NameError),
    *(RuntimeError, StopIteration, SyntaxError, SystemError, TypeError, ValueError),
)
_PACKAGES_WITHOUT_IO = (*_OWN_PACKAGES, "re", "sqlglot", "yaml", "msgspec", "jinja2")
"""Packages whose exceptions can't come from an external fault."""
_PACKAGES_WITH_PLAIN_ERRORS = ("databricks", "threading")
"""Packages that report a failed sign-in or a lack of threads as a plain `ValueError` or `RuntimeError`."""


class PanicError(RuntimeError):
    """A panic in a library's Rust code."""


@contextmanager
def panics_as_errors() -> Iterator[None]:
    """pyo3 raises a panic as a `BaseException`, which would bypass every handler that records a failure."""
    try:
        yield
    except BaseException as error:
        if type(error).__module__ != "pyo3_runtime":  # each library has a class of its own, and none can be imported
            raise
        raise PanicError().with_traceback(error.__traceback__) from None


def _package(module: str) -> str:
    return module.partition(".")[0]


def _frames(error: BaseException) -> list[tuple[str, str]]:
    """The module and the source location of each stack frame, the innermost last."""
    return [
        (
            module := frame.f_globals.get("__name__", ""),
            f"{module.replace('.', '/')}.py:{line}, in {frame.f_code.co_name}",
        )
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]


def is_a_bug(error: Exception) -> bool:
    if isinstance(error, (ContractForgeError, *_EXTERNAL_FAULTS)) or isinstance(error.__cause__, _EXTERNAL_FAULTS):
        return False
    if type(error) in (ValueError, RuntimeError) and any(
        _package(module) in _PACKAGES_WITH_PLAIN_ERRORS for module, _ in _frames(error)[-1:]
    ):
        return False
    return isinstance(error, _PROGRAMMING_ERRORS) or _package(type(error).__module__) in _PACKAGES_WITHOUT_IO


def _internal_error(error: Exception) -> InternalError:
    """The message leaves out the exception's own text, which may quote the data."""
    places = [place for module, place in _frames(error) if _package(module) in _OWN_PACKAGES]
    where = f" at {places[-1]}" if places else ""
    return InternalError(
        f"{BUG}: {type(error).__name__}{where}. This is a bug, so trying again won't help; please report it"
    )


def translated(error: Exception, redact: Callable[[str], str] = str) -> ContractForgeError:
    if is_a_bug(error):
        return _internal_error(error).with_traceback(error.__traceback__)
    text = redact(str(error))
    text = text if isinstance(error, OSError) else without_values(text)
    return TransientError(f"{type(error).__name__}: {text}").with_traceback(error.__traceback__)


@contextmanager
def bugs_as_internal_errors(but: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """For code that runs outside a step. An exception that is not a bug is raised unchanged."""
    try:
        with panics_as_errors():
            yield
    except Exception as error:
        if isinstance(error, but) or not is_a_bug(error):
            raise
        raise translated(error) from None
