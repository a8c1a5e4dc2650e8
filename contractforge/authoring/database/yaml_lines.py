"""Values and comments as YAML text, for files whose layout and comments a YAML library can't produce."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Mapping

from contractforge.authoring.database.tables import printable

WIDTH = 120
_PLAIN = re.compile(r"(?i)(?!(null|true|false|yes|no|on|off|y|n)$)[^\W\d][\w./()<>-]*( [\w./()<>-]+)*")
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def scalar(text: str) -> str:
    """The text as a YAML scalar, quoted if needed. It is safe as a key or a value, also in flow style."""
    if _PLAIN.fullmatch(text):
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return '"' + "".join(_ESCAPES.get(c) or (c if c.isprintable() else f"\\U{ord(c):08x}") for c in text) + '"'


def flow(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{scalar(key)}: {flow(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(flow, value))}]" if isinstance(value, tuple | list) else scalar(str(value))


def comment_lines(text: str, indent: str = "") -> list[str]:
    return [f"{indent}# {line}" for line in textwrap.wrap(printable(text), WIDTH - len(indent) - 2)]


def comma_lines(items: Iterable[str], indent: str) -> list[str]:
    """The items with commas between them, on as few lines as they fit."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 3 <= WIDTH:
            lines[-1] += f", {item}"
        else:
            lines[-1:] = [*(f"{line}," for line in lines[-1:]), indent + item]
    return lines
