"""Numbers of bytes, for people."""

from __future__ import annotations

_UNITS = ("bytes", "KiB", "MiB", "GiB", "TiB")


def unit_of(size: float) -> tuple[int, str]:
    """The largest unit that doesn't exceed the size, as its number of bytes and its name."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return 1024**power, _UNITS[power]


def spoken_size(size: float) -> str:
    unit, name = unit_of(size)
    return f"{size / unit:,.{1 if size < 10 * unit else 0}f}".removesuffix(".0") + f" {name}"
