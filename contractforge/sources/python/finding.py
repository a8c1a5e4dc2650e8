"""Finding a function's file, and checking its source without running it."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from contractforge.contracts.fields import Finding
from contractforge.contracts.project import PYTHON_FOLDER
from contractforge.errors import UsageError, suggestion

FOLDER = PYTHON_FOLDER
STATE = "state"
NOT_OWN = f"is not defined in {FOLDER}/, and is no dlt source or resource; write a function there that calls it"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


@dataclass(frozen=True)
class Reference:
    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"


def file_of(folder: Path, module: str) -> Path | None:
    path = folder.joinpath(*module.split("."))
    return next((file for file in (path / "__init__.py", path.with_name(f"{path.name}.py")) if file.is_file()), None)


def shown(file: Path, root: Path) -> str:
    return file.relative_to(root).as_posix()


def require_file(root: Path, reference: Reference) -> Path:
    folder = root / FOLDER
    if (file := file_of(folder, reference.module)) is None:
        modules = (".".join(each.relative_to(folder).with_suffix("").parts) for each in folder.rglob("*.py"))
        path = reference.module.replace(".", "/")
        raise UsageError(f"the project has no {FOLDER}/{path}.py.{suggestion(reference.module, modules)}")
    if not file.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{shown(file, root)} is a link to a file outside {FOLDER}/")
    return file


def bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """Each name that a module binds, with the statement that binds it. `*` stands for names that can't be known."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield from ((each.asname or each.name.partition(".")[0], child) for each in child.names)
        elif isinstance(child, ast.Name) and (isinstance(child.ctx, ast.Store) or child.id == "globals"):
            yield "*" if child.id == "globals" else child.id, child
        elif not isinstance(child, _SCOPES):
            yield from bindings(child)
        elif not isinstance(child, ast.Lambda):
            yield child.name, child


def problems_before_import(root: Path, reference: Reference, arguments: Collection[str]) -> Iterator[Finding]:
    try:
        file = require_file(root, reference)
        bound = dict(bindings(ast.parse(file.read_bytes())))
    except UsageError as error:
        yield ["function"], str(error)
    except SyntaxError as error:
        yield ["function"], f"{shown(file, root)}:{error.lineno or 1}: {error.msg}"
    except (OSError, ValueError) as error:
        yield ["function"], f"{shown(file, root)} can't be read as Python: {type(error).__name__}"
    else:
        node = bound.get(reference.name)
        if node is None and not bound.keys() & {"*", "__getattr__"}:
            yield ["function"], f"{shown(file, root)} has no {reference.name}.{suggestion(reference.name, bound)}"
        elif isinstance(node, ast.Import) or _is_from_the_standard_library(node, root):
            yield ["function"], f"{reference.name} {NOT_OWN}"
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and not node.decorator_list:
            yield from _argument_problems(node, arguments)


def line_that_rebinds_state(root: Path, reference: Reference) -> str | None:
    """The line where the function rebinds `state`, as `state = state or {}` does when the state is empty."""
    file = require_file(root, reference)
    function = dict(bindings(ast.parse(file.read_bytes()))).get(reference.name)
    if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    in_place = {node.target for node in ast.walk(function) if isinstance(node, ast.AugAssign)}
    found = (node for name, node in bindings(function) if name == STATE and node not in in_place)
    return next((f"{shown(file, root)}:{node.lineno}" for node in found if isinstance(node, ast.Name)), None)


def _is_from_the_standard_library(node: ast.AST | None, root: Path) -> bool:
    top = str(node.module).partition(".")[0] if isinstance(node, ast.ImportFrom) and not node.level else ""
    return top in sys.stdlib_module_names and not file_of(root / FOLDER, top)


def _argument_problems(function: ast.FunctionDef | ast.AsyncFunctionDef, given: Collection[str]) -> Iterator[Finding]:
    takes = function.args
    positional = [*takes.posonlyargs, *takes.args]
    required = positional[: len(positional) - len(takes.defaults)]
    required += [each for each, default in zip(takes.kwonlyargs, takes.kw_defaults, strict=True) if default is None]
    names = [each.arg for each in (*takes.args, *takes.kwonlyargs)]
    for name in () if takes.kwarg else given:
        if name not in names:
            yield ["arguments", name], f"{function.name} takes no such argument.{suggestion(name, names)}"
    if lacking := [each.arg for each in required if each.arg not in (*given, STATE)]:
        yield ["arguments" if given else "function"], f"{function.name} needs {', '.join(lacking)} under arguments"
