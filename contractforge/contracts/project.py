"""A project on disk: its `project.yaml`, its environment, and the bundle files in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from contractforge.contracts.connections import contained_path
from contractforge.contracts.documents import MAX_BYTES, SUFFIXES, Block, Locator, read_document, without
from contractforge.contracts.fields import Finding, Model, findings_of, repeats
from contractforge.contracts.project_file import Environment, ProjectFile
from contractforge.contracts.unread_keys import unread_in_environment_file, unread_in_project
from contractforge.errors import ContractError, Problem, UsageError, suggestion
from contractforge.settings import SPARK_CATALOG

SECTIONS = ("ingestion", "annotations", "operations", "access", "environment", "consumers")
_BUNDLE_FILE = re.compile(rf"([^.].*)\.({'|'.join(SECTIONS)})({'|'.join(map(re.escape, SUFFIXES))})", re.I)
_TESTS_FILE = re.compile(rf"([^.].*)\.tests({'|'.join(map(re.escape, SUFFIXES))})", re.I)
"""A tests file is not a section of its bundle: a load never reads it, and it doesn't affect the digest."""
PYTHON_FOLDER = "python"
"""Holds the functions of `type: python` sources."""
M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class BundleFiles:
    folder: Path
    stem: str
    sections: dict[str, list[Path]] = field(default_factory=dict, compare=False)

    @cached_property
    def path(self) -> Path:
        return self.folder / self.stem

    @property
    def main_file(self) -> Path:
        return next(self.sections[name][0] for name in SECTIONS if name in self.sections)


def bundle_files_in(folder: Path, names: list[str]) -> list[BundleFiles]:
    found: dict[str, BundleFiles] = {}
    for name in sorted(names):
        if match := _BUNDLE_FILE.fullmatch(name):
            files = found.setdefault(match[1], BundleFiles(folder, match[1]))
            files.sections.setdefault(match[2].lower(), []).append(folder / name)
    return list(found.values())


def stem_of(path: Path) -> str:
    return match[1] if (match := _BUNDLE_FILE.fullmatch(path.name) or _TESTS_FILE.fullmatch(path.name)) else path.name


def is_tests_file(path: Path) -> bool:
    return _TESTS_FILE.fullmatch(path.name) is not None


def bundle_at(path: Path) -> BundleFiles | None:
    """The bundle that a path names, by its stem or by one of its files."""
    stem, names = stem_of(path), os.listdir(path.parent) if path.parent.is_dir() else []  # noqa: PTH208
    beside = bundle_files_in(path.parent, [name for name in names if name.startswith(stem)])
    return next((files for files in beside if files.stem == stem), None)


def project_file_in(folder: Path) -> Path | None:
    return next((file for name in ("project.yaml", "project.yml") if (file := folder / name).is_file()), None)


def find_root(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if project_file_in(each)), None)


def _validated(model: type[M], document: Block, file: str) -> M:
    try:
        return model.model_validate(without(document, "_metadata"))
    except ValidationError as error:
        raise ContractError(Locator(document, file).problems(findings_of(error))) from None


def principals_at(root: Path) -> dict[str, tuple[str, ...] | None]:
    """Each principal of the project with its groups."""
    file = project_file_in(root)
    return _validated(ProjectFile, read_document(file, file.name), file.name).principals if file else {}


def _searchable(files: BundleFiles) -> bytes | None:
    """The main file's text and the stem, in lower case. None where an escape or UTF-16 could hide a name."""
    try:
        with files.main_file.open("rb") as file:
            text = file.read(MAX_BYTES).lower()
    except OSError:
        text = b""
    return None if re.search(rb"\0|\\[xu\r\n]", text) else text + os.fsencode(files.stem.lower())


def _hint_of_tests(name: str, beside: list[str]) -> str:
    """A hint for a misspelt tests file. It needs a bundle of that stem, since `data.test.json` may be a data file."""
    stem, _, section = Path(name).stem.rpartition(".")
    hint = suggestion(section, ["tests"])
    return hint if hint and any(other.startswith(f"{stem}.ingestion.") for other in beside) else ""


class Project:
    """A project's settings and files. Each file is read once and then cached."""

    def __init__(self, folder: Path, env: str | None = None) -> None:
        self.root = find_root(folder) or folder
        self.file = project_file_in(self.root)
        self._documents: dict[Path, Block] = {}
        self.document = self.read(self.file) if self.file else Block()
        self.locator = Locator(self.document, self.file.name if self.file else "")
        self.settings = _validated(ProjectFile, self.document, self.locator.file)
        if errors := self.locator.problems(self._errors()):
            raise ContractError(errors)
        self.chosen_env = env
        self.unread_keys = self.locator.problems(unread_in_project(self.document))
        """Warnings about `project.yaml` and the environment's file."""
        self.env_key, self.environment = self._choose_environment(env)
        self._misspelt: list[Problem] = []
        self._tests_files: list[Path] = []

    @property
    def name(self) -> str:
        return self.settings.name or self.root.name

    @property
    def effective_environment(self) -> Environment:
        """The chosen environment, or the default settings if none is chosen."""
        return self.environment or Environment()

    @property
    def default_warehouse(self) -> str | None:
        """The environment's `warehouse`. A relative folder starts at the project's root."""
        written = self.environment.warehouse if self.environment else None
        if written is None or "://" in written or written == SPARK_CATALOG:
            return written
        return os.path.normpath(self.root / Path(written).expanduser())

    def shown(self, path: Path) -> str:
        return path.as_posix().removeprefix(f"{self.root.as_posix().rstrip('/')}/")

    def read(self, path: Path) -> Block:
        if path not in self._documents:
            self._documents[path] = read_document(path, self.shown(path))
        return self._documents[path]

    def _errors(self) -> Iterator[Finding]:
        settings = self.settings
        for name, reference in settings.connections.items():
            try:
                contained_path(reference, self.root, self.root)
            except ValueError as error:
                yield ["connections", name], str(error)
        if settings.default_environment not in (None, *settings.environments):
            yield ["default_environment"], f"not one of the environments: {', '.join(settings.environments) or 'none'}"
        names = [step.name for step in settings.execution_order]
        for index in repeats(names):
            yield ["execution_order", index, "name"], f"another step is named '{names[index]}'"

    @property
    def warnings(self) -> list[Problem]:
        _ = self.bundle_files
        return self.unread_keys + self._misspelt

    @property
    def tests_files(self) -> list[Path]:
        _ = self.bundle_files
        return self._tests_files

    def _choose_environment(self, env: str | None) -> tuple[str | None, Environment | None]:
        known = self.settings.environments
        key = env or self.settings.default_environment or (next(iter(known)) if len(known) == 1 else None)
        if key is None:
            return None, None
        if key in known:
            try:
                return key, self._environment_in(contained_path(known[key], self.root, self.root))
            except ValueError as error:
                raise ContractError([self.locator.problem(["environments", key], str(error))]) from None
        for path in (Path(key).absolute(), self.root / key):
            if path.is_file():
                listed = (name for name, file in known.items() if (self.root / file).resolve() == path.resolve())
                return next(listed, None), self._environment_in(path)
        if any(key in step.contracts for step in self.settings.execution_order):
            return key, Environment(name=key)
        choices = f"; the project has {', '.join(known)}" if known else ""
        raise UsageError(f"'{key}' is neither an environment nor a file{choices}.{suggestion(key, known)}")

    def _environment_in(self, path: Path) -> Environment:
        document = self.read(path)
        wrapped = document.get("environment")
        environment = _validated(Environment, wrapped if isinstance(wrapped, Block) else document, self.shown(path))
        self.unread_keys += Locator(document, self.shown(path)).problems(unread_in_environment_file(document))
        return environment

    def step_bundle(self, reference: str) -> Path:
        """The folder and stem of the bundle that an `execution_order` step lists."""
        path = Path(os.path.normpath(self.root / reference.removeprefix("project://")))
        return path.parent / stem_of(path)

    @cached_property
    def bundle_files(self) -> list[BundleFiles]:
        """Every bundle of the project, except the ones that `execution_order` lists only for other environments."""
        listed = [item for step in self.settings.execution_order for item in step.contracts.items()]
        mine = {self.step_bundle(path) for key, path in listed if key == self.env_key}
        others = {self.step_bundle(path) for _, path in listed} - mine if mine else set()
        return [files for files in self._scan() if files.path not in others]

    def mentioning(self, name: str) -> list[BundleFiles]:
        """The bundles whose text may contain the name. Searching their text is far quicker than loading them all."""
        if not name.isascii():
            return self.bundle_files
        word = name.lower().encode()
        return [files for files, text in self._texts if text is None or word in text]

    @cached_property
    def _texts(self) -> list[tuple[BundleFiles, bytes | None]]:
        return [(files, _searchable(files)) for files in self.bundle_files]

    def _scan(self) -> Iterator[BundleFiles]:
        for current, folders, names in os.walk(self.root):
            folder = Path(current)
            folders[:] = sorted(name for name in folders if name[0] != "." and not project_file_in(folder / name))
            if folder.is_relative_to(self.root / PYTHON_FOLDER) and not any(".ingestion." in n.lower() for n in names):
                continue  # the functions' own files
            for name in sorted(names):
                section = Path(Path(name).stem).suffix[1:].lower()
                is_unknown = name.endswith(SUFFIXES) and section and section not in (*SECTIONS, "tests")
                if _TESTS_FILE.fullmatch(name):
                    self._tests_files.append(folder / name)
                elif is_unknown and (hint := suggestion(section, SECTIONS) or _hint_of_tests(name, names)):
                    message = f"is not read: '{section}' is no part of a bundle.{hint}"
                    self._misspelt.append(Problem(message, self.shown(folder / name)))
            for files in bundle_files_in(folder, names):
                # `prod.environment.yaml` on its own is an environment of the project, not part of a bundle.
                if set(files.sections) != {"environment"}:
                    yield files
