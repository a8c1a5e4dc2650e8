"""Refusing stored data whose format version is newer than this release can read."""

from __future__ import annotations

from contractforge.errors import UsageError


def require_readable(what: str, found: object, supported: int) -> None:
    """`found` is the format version stored with `what`. None means that it has none."""
    if found is not None and not (str(found).isdecimal() and int(str(found)) <= supported):
        raise UsageError(
            f"{what} has format version {found}, and this release reads up to version {supported}; "
            "upgrade airflow-provider-contractforge"
        )
