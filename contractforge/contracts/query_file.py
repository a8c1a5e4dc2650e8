"""`source.query_file`. Its text becomes `source.query`, so that digests, checks and jobs need not know of the file."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from contractforge.contracts.connections import contained_path
from contractforge.contracts.documents import MAX_BYTES, Block, Place, without
from contractforge.contracts.fields import as_word
from contractforge.contracts.project import Project
from contractforge.contracts.source_kinds import kind_class

KEY = "query_file"


def with_query_read(source: Mapping[str, Any], folder: Path, root: Path, project: Project) -> Block:
    """The source with the file's text as its `query`, whose errors then point to that file. Raises ValueError."""
    name = str(as_word(source.get("connector") if as_word(source.get("type")) == "connector" else source.get("type")))
    result = without(source, KEY)
    try:
        keys = kind_class(name).declared_keys()
    except ValueError:  # the kind's own error says more
        return result
    if KEY in keys:  # a plug-in's own key
        return without(source)
    if source[KEY] is None:
        return result
    if "query" not in keys:
        raise ValueError(f"a {name} source has no such key")
    if other := next((key for key in ("query", "table") if source.get(key) is not None), None):
        raise ValueError(f"give {other} or {KEY}, not both")
    if not isinstance(source[KEY], str):
        raise ValueError("expected the path of a file that holds the query")
    path = contained_path(source[KEY], folder, root)
    result["query"] = _text_of(path, source[KEY])
    result.places["query"] = Place(project.shown(path), None, "")
    return result


def _text_of(path: Path, written: str) -> str:
    """The file's text with normalised line ends, so that a checkout on Windows has the same digest."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"'{written}' is larger than the limit of {MAX_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ValueError(f"'{written}' can't be read: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise ValueError(f"'{written}' is not UTF-8 text; save the file as UTF-8")
    if not text.strip():
        raise ValueError(f"'{written}' is empty")
    return text
