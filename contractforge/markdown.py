"""Putting users' text into Markdown so that it stays text."""

from __future__ import annotations

import re


def escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|#!&])|((?<![^\W_])_|_(?![^\W_]))", r"\\\g<0>", " ".join(text.split()))


def code_block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
