"""A regular expression for a whole value, in the part of the syntax that means the same on every engine."""

from __future__ import annotations

import re

from contractforge.errors import SqlError

_FLAGS = re.compile(r"(?:\(\?[is]+\))?")
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\$", re.DOTALL)


def whole_value_pattern(pattern: str) -> str:
    """The pattern, anchored at both ends. Raises ValueError."""
    from contractforge.spark_sql.java_regex import translate_pattern  # slow to import, and few contracts need it

    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    # Java's `$` also matches before a final line break, and `\z` matches at the end alone on every engine.
    body = _PIECE.sub(lambda piece: r"\z" if piece[0] in ("$", r"\Z") else piece[0], pattern[len(flags) :])
    if re.search(r"\[:\^?[a-z]+:\]", pattern):
        raise ValueError(r"a class such as [:alpha:] differs between the engines; write \p{Alpha} or [A-Za-z]")
    try:
        translate_pattern(pattern)
    except SqlError as error:
        what = re.search(r"a regular expression with .*(?=; use the)", str(error))
        raise ValueError(f"{what[0]} would not mean the same on every engine" if what else str(error)) from None
    return rf"{flags}\A(?:{body})\z"
