"""The source files inside the project, which a Databricks job can't read unless the worker uploads them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from contractforge.context import RunContext
from contractforge.contracts.bundle import Bundle
from contractforge.contracts.placeholders import PLACEHOLDER, fill
from contractforge.errors import LimitError, SourceUnavailableError, UsageError
from contractforge.sources.files.listing import list_files, location_of
from contractforge.sources.reading import filled_source
from contractforge.sources.window_parameters import in_some_window, window_names_in
from contractforge.storage.locations import Location, is_url

MOST_STAGED_BYTES, MOST_STAGED_FILES = 1024**3, 1000


class ProjectFiles(NamedTuple):
    files: list[Path]
    folders: list[str]
    """The folders that must exist in the job even if they are empty, relative to the project's root."""


def project_files(bundle: Bundle, context: RunContext, warnings: list[str]) -> ProjectFiles:
    """Empty unless the source has a relative path. The listing's warnings are added to `warnings`."""
    root, written = bundle.root, bundle.ingestion.source
    if not (written.path and written.file_format) or _holds_a_secret(written.path):
        return ProjectFiles([], [])
    # Only the job knows which windows it will load, so it gets the files of them all.
    wildcards = dict.fromkeys(window_names_in(written.path) if bundle.ingestion.window_columns else (), "*")
    given = replace(context, parameters={**context.parameters, **wildcards})
    path = fill(written.path, given.placeholder)
    path = re.sub(r"\*+", "*", path) if wildcards and "**" not in written.path else path
    if is_url(path) or Path(path.removeprefix("file://")).is_absolute():
        return ProjectFiles([], [])
    options = {key: value for key, value in written.options.items() if not _holds_a_secret(value)}
    plain = written.model_copy(update={"options": options} | ({"path": path} if wildcards else {}))
    listed = replace(bundle, ingestion=bundle.ingestion.model_copy(update={"source": plain}))
    source = filled_source(listed, in_some_window(bundle, context))
    place = Path(os.path.normpath(str(location_of(source, root))))
    if not place.is_relative_to(root):
        raise UsageError(f"source.path: {path} is outside the project; move it in, or into a Volume")
    found: Sequence[Location] = []
    if source.file_format == "delta":
        tables = root.glob(place.relative_to(root).as_posix()) if wildcards else [place]
        found = [each for table in tables for each in table.rglob("*") if each.is_file()]
    elif wildcards:
        with suppress(SourceUnavailableError):  # each window then says that it has no file
            found = list_files(source, root, [])
    else:
        found = list_files(source, root, warnings)
    files = [Path(os.path.normpath(str(each))) for each in found]
    if len(files) > MOST_STAGED_FILES or sum(file.stat().st_size for file in files) > MOST_STAGED_BYTES:
        raise LimitError(
            f"source.path: at most {MOST_STAGED_FILES:,} files and 1 GiB are copied from the project to "
            "Databricks for a load; put them in a Volume, and give its /Volumes/... path"
        )
    inbox = next(each for each in (place, *place.parents) if each.is_dir())
    return ProjectFiles(files, [inbox.relative_to(root).as_posix()])


def _holds_a_secret(value: object) -> bool:
    """Only the cluster can resolve a secret."""
    return any(kind == "secret" for kind, _ in PLACEHOLDER.findall(str(value)))
