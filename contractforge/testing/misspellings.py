"""A mistyped column in given rows would leave the real one null, and a test could then pass for the wrong reason."""

from __future__ import annotations

import re
from collections.abc import Iterable


def meant(written: str, left_out: Iterable[str]) -> str | None:
    """The omitted column that `written` is one typo away from. `name:a` counts as `name: a` without its space."""
    return next((name for name in left_out if _is_a_typo(_letters(written.partition(":")[0]), _letters(name))), None)


def _letters(name: str) -> str:
    return name.lower().replace("_", "")


def _is_a_typo(written: str, name: str) -> bool:
    """Whether one letter was added, dropped or transposed. `line1` and `line2`, or `lat` and `lot`, are distinct."""
    if written == name:
        return True
    if min(len(written), len(name)) < 3 or re.findall(r"\d", written) != re.findall(r"\d", name):
        return False
    shorter, longer = sorted((written, name), key=len)
    dropped = (longer[:at] + longer[at + 1 :] for at in range(len(longer)))
    swapped = (longer[:at] + longer[at + 1] + longer[at] + longer[at + 2 :] for at in range(len(longer) - 1))
    return shorter in (*dropped, *swapped)
