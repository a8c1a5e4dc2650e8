"""The connection file that `init` is given, and the project around it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from contractforge.context import RunContext
from contractforge.contracts.connections import connection_block
from contractforge.contracts.documents import Locator
from contractforge.contracts.fields import as_word, findings_of
from contractforge.contracts.loading import bundle_from_values, project_folder
from contractforge.contracts.project import Project, find_root
from contractforge.contracts.source_kinds import kind_class
from contractforge.contracts.sources import Source
from contractforge.errors import ContractError, UsageError
from contractforge.sources.base import SourceKind
from contractforge.sources.databases.kinds import DatabaseSource
from contractforge.sources.reading import filled

_DATABASES = "postgres, mysql, mariadb, sqlite, or a database with a SQLAlchemy dialect"
_POSTGRES = ("postgres", "postgres_cdc")


@dataclass(frozen=True)
class ConnectionFile:
    path: Path
    reference: str
    """The `connection_path` by which a bundle refers to this file."""
    project: Project
    source: Source
    """The source with its placeholders still unresolved."""
    warnings: tuple[str, ...]

    def filled(self, context: RunContext) -> SourceKind:
        defaults = self.project.environment.default_parameters if self.project.environment else {}
        try:
            return filled(self.source, context.with_defaults(defaults))
        except ValidationError as error:
            at = Locator(connection_block(self.project.read(self.path))[0], self.project.shown(self.path))
            findings = ((path, "its placeholder's value is not valid here") for path, _ in findings_of(error))
            raise ContractError(at.problems(findings)) from None


def default_folder(file: Path) -> Path:
    """The current folder or its contracts/ project. Outside any project, the connection file's project."""
    here = project_folder(Path.cwd())
    return here if find_root(here) else find_root(file.absolute().parent) or here


def load_connection(file: Path, folder: Path, env: str | None) -> ConnectionFile:
    """The file is validated like a bundle's source, so a plain-text password is refused before any sign-in."""
    project = Project(folder.resolve(), env)
    if any(part.startswith(".") for part in folder.resolve().relative_to(project.root).parts):
        raise UsageError(f"--folder {folder}: a project ignores the folders whose names start with a dot")
    return _load(file, project, _is_database, f"init --connection reads {_DATABASES}")


def load_postgres_connection(file: Path, project: Project) -> ConnectionFile:
    return _load(file, project, lambda kind: kind in _POSTGRES, "only PostgreSQL has slots; expected postgres")


def _load(file: Path, project: Project, takes: Callable[[str], bool], otherwise: str) -> ConnectionFile:
    path = file.parent.resolve() / file.name
    if not path.resolve().is_relative_to(project.root) or not path.is_relative_to(project.root):
        remedy = "move it there" if project.file else "move it there, or put a project.yaml in a folder above both"
        raise UsageError(f"{file} is outside {project.root}, where the bundles couldn't read it; {remedy}")
    reference = f"{'project://' if project.file else ''}{path.relative_to(project.root).as_posix()}"
    block, errors, too_specific = connection_block(project.read(path))
    at = Locator(block, project.shown(path))
    if isinstance(read := block.get("read"), dict) and "schema" in read:
        too_specific.append(at.problem(["read", "schema"], "describes one table; move it to that table's contract"))
    if errors or too_specific:
        raise ContractError([*errors, *too_specific])
    if not takes(kind := str(as_word(block.get("connector") or block.get("type")))):
        raise ContractError([at.problem(["type"], otherwise)])
    source = {"type": "connection", "connection_path": reference, "table": "any"}
    mode = "append" if kind == "postgres_cdc" else "overwrite"
    values = {"source": source, "target": {"schema": "any", "table": "any"}, "mode": mode}
    bundle = bundle_from_values("init", values, project)
    return ConnectionFile(path, reference, project, bundle.ingestion.source, tuple(map(str, bundle.warnings)))


def _is_database(kind: str) -> bool:
    try:
        return issubclass(kind_class(kind), DatabaseSource)
    except ValueError:
        return False
