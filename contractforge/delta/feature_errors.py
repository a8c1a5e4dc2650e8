"""The table features that a delta-rs error names, in the spelling of Delta's protocol."""

from __future__ import annotations

import re

from contractforge.storage import features

_REQUIRED = re.compile(r"Unsupported table features required: \[([^\]]*)\]")
_BY_THE_KERNEL = re.compile(r"Feature '([^']+)' is not supported")
_CATALOG_MANAGED = re.compile(r"(?i)catalog-managed table")
_BY_RUST_NAME = {name.replace("-", "").lower(): name for name in features.IN_SPARK} | {"clusteredtable": "clustering"}


def features_in(message: str) -> list[str]:
    if required := _REQUIRED.search(message):
        names = re.findall(r'Unknown\("([^"]*)"\)|(\w+)', required[1])
        return sorted(unknown or _BY_RUST_NAME.get(known.lower(), known) for unknown, known in names)
    return ["catalogManaged"] if _CATALOG_MANAGED.search(message) else _BY_THE_KERNEL.findall(message)
