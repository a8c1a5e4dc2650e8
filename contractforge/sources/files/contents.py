"""A digest of the content of the files at a source's path. Sizes and times could miss a rewritten file."""

from __future__ import annotations

import hashlib
from pathlib import Path

from xxhash import xxh3_128

from contractforge.contracts.bundle import digest_of
from contractforge.contracts.sources import Source
from contractforge.errors import ContractForgeError
from contractforge.sources.files.listing import list_files
from contractforge.sources.files.versions import local_version
from contractforge.sources.request import SourceVersion
from contractforge.storage.locations import Location, size_of

# Hashing runs in one process, so above this size it is slower than a cluster's read of the rows.
_MOST_BYTES_HASHED = 4 << 30


def _content(file: Location) -> str | None:
    if not isinstance(file, Path):
        return file.etag
    with file.open("rb") as content:
        return hashlib.file_digest(content, xxh3_128).hexdigest()


def _file_versions(files: list[Location]) -> dict[str, object]:
    return {str(file): local_version(file) if isinstance(file, Path) else file.etag for file in files}


def version_of_files(source: Source, root: Path) -> SourceVersion | None:
    """None if the version is unknown. A file that can't be listed or opened is left for the read to report."""
    warnings: list[str] = []
    try:
        files = list_files(source, root, warnings)
        if sum(size_of(file) for file in files if isinstance(file, Path)) > _MOST_BYTES_HASHED:
            return None
        states, contents = _file_versions(files), [(str(file), size_of(file), _content(file)) for file in files]
    except (ContractForgeError, OSError):
        return None

    def is_current() -> bool:
        try:
            return _file_versions(list_files(source, root, [])) == states
        except (ContractForgeError, OSError):
            return False

    options = source.model_dump(mode="json", exclude={"auth"})
    is_known = all(content for *_, content in contents)
    return SourceVersion(digest_of([options, contents, warnings]), is_current) if is_known else None
