"""A page's title, and the anchors that GitHub gives its headings."""

from __future__ import annotations

import re
from pathlib import Path


def title_of(page: Path) -> str:
    found = re.search(r"^# (.+)", page.read_text(encoding="utf-8"), re.M)
    return found[1].replace("`", "") if found else page.stem


def anchor_of(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
