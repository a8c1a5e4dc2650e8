"""Imported bundles as files, and writing files without losing the user's own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from contractforge.contracts.bundle import SIBLINGS
from contractforge.contracts.ingestion import Ingestion
from contractforge.contracts.project import bundle_at
from contractforge.errors import UsageError
from contractforge.odcs.remainder import Values
from contractforge.odcs.yaml_text import dumped

_FIRST = ("description", "source", "target", "layer", "mode", "merge_keys", "grain")
_LAST = ("columns", "transform", "quality_rules")


def bundle_texts(path: str, values: Values, example_source: Values | None = None) -> dict[str, str]:
    """File path to text, for each of the bundle's files. `example_source` is written as a comment."""
    siblings = {name: values[name] for name in SIBLINGS if values.get(name)}
    middle = [key for key in (*Ingestion.model_fields, *values) if key not in _LAST]
    main = {key: values[key] for key in (*_FIRST, *middle, *_LAST) if key in values and key not in siblings}
    lines = ["Say where the rows come from. For example:", *dumped({"source": example_source}).splitlines()]
    comment = "".join(f"# {line}\n" for line in lines) if example_source else ""
    texts = {f"{path}.{name}.yaml": dumped(section) for name, section in siblings.items()}
    return {f"{path}.ingestion.yaml": comment + dumped(main)} | texts


def parts_in_the_way(folder: Path, bundles: list[str], texts: Mapping[str, str]) -> list[Path]:
    """Existing files that the import doesn't write, but that would become parts of the imported bundles."""
    found = filter(None, (bundle_at(folder / path) for path in bundles))
    written = {folder / name for name in texts}
    return [path for files in found for paths in files.sections.values() for path in paths if path not in written]


def holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode()


def write_files(folder: Path, texts: Mapping[str, str], *, force: bool, others: list[Path]) -> list[Path]:
    """Write the files. Without `force`, write none if one exists with other content, or if there are `others`."""
    files = {folder / name: text for name, text in texts.items()}
    try:
        if links := [path for path in files if not path.resolve().is_relative_to(folder.resolve())]:
            raise UsageError(f"{links[0]} leads outside {folder} through a link; nothing was written")
        taken = [*(path for path, text in files.items() if path.exists() and not holds(path, text)), *others]
        if taken and not force:
            listed = "".join(f"\n  {path}" for path in taken)
            raise UsageError(
                f"nothing was written, since these files are in the way; use another folder, or --force:{listed}"
            )
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            if not holds(path, text):
                path.write_text(text, encoding="utf-8", newline="\n")
    except OSError as error:
        raise UsageError(f"{error.filename or folder} can't be written to: {error.strerror}") from None
    return list(files)


def write_exports(folder: Path, texts: Mapping[str, str], *, force: bool) -> list[Path]:
    """An earlier export is replaced, and any other file only with `force`."""
    return write_files(folder, texts, force=force or all(_is_export(folder / name) for name in texts), others=[])


def _is_export(path: Path) -> bool:
    """Whether the file is an earlier export, empty or missing, and so is safe to overwrite."""
    try:
        text = path.read_bytes() if path.exists() else b""
    except OSError:
        return False
    return not text.strip() or bool(re.search(rb'property"?: "?contractforge\b', text))
