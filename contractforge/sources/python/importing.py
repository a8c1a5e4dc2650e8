"""Importing a project's `python/` folder for one read.

Its modules go in a package of their own, with a new name each time, and `sys.path` is unchanged. So projects don't
share modules, an edit takes effect at once, and a file such as `python/email.py` shadows no library.
"""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from contractforge.context import new_id
from contractforge.errors import UsageError, suggestion
from contractforge.sources.python.finding import FOLDER, NOT_OWN, Reference, bindings, file_of, require_file, shown


class ProjectModules(MetaPathFinder, Loader):
    def __init__(self, root: Path, after_import: Callable[[], None]) -> None:
        """`after_import` is called after each import statement of the project's modules."""
        self._root, self._folder, self._after_import = root, root / FOLDER, after_import
        self.package = f"_contractforge_python_{new_id()}"

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        top, _, module = fullname.partition(".")
        if top != self.package:
            return None
        file, folder = file_of(self._folder, module) if module else None, self._folder.joinpath(*module.split("."))
        if not (file or folder.is_dir()):
            return None
        spec = ModuleSpec(fullname, self, origin=str(file) if file else None)
        spec.has_location = file is not None
        spec.submodule_search_locations = [str(folder)] if not file or file.parent == folder else None
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Compiles the source each time: cached bytecode misses an edit that keeps the file's size and second."""
        if file := vars(module).get("__file__"):
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not self._is_a_sibling(top, importer=(globals or {}).get("__name__")):
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
        else:
            module = builtins.__import__(f"{self.package}.{name}", globals, locals, fromlist or ())
            module = module if fromlist else sys.modules[f"{self.package}.{top}"]
        self._after_import()
        return module

    def _is_a_sibling(self, top: str, importer: str | None) -> bool:
        """Whether an import means a module of the project. In `python/stripe.py`, `import stripe` means the library.

        An installed library also wins over a project folder that has no `__init__.py`.
        """
        if file := file_of(self._folder, top):
            return file.name == "__init__.py" or importer != f"{self.package}.{top}"
        return (self._folder / top).is_dir() and top not in sys.modules and find_spec(top) is None

    def function(self, reference: Reference) -> Any:
        """Runs the module's own code, and so may raise anything."""
        file = require_file(self._root, reference)
        names = vars(import_module(f"{self.package}.{reference.module}"))
        if reference.name not in names:
            raise UsageError(f"{shown(file, self._root)} has no {reference.name}.{suggestion(reference.name, names)}")
        found = names[reference.name]
        statement = dict(bindings(ast.parse(file.read_bytes()))).get(reference.name)
        is_written_here = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)  # whatever decorates it
        if not (is_written_here or self._is_own(found) or _is_of_dlt(found)):
            raise UsageError(f"{reference} {NOT_OWN}")
        return found

    def _is_own(self, found: Any) -> bool:
        found = inspect.unwrap(found.func if isinstance(found, partial) else found)
        if not callable(found):
            return False
        code = getattr(found, "__code__", None) or getattr(type(found).__call__, "__code__", None)
        return code is not None and Path(code.co_filename).is_relative_to(self._folder)


def _is_of_dlt(found: Any) -> bool:
    if "dlt" not in sys.modules:
        return False
    from contractforge.sources.python.dlt_resources import is_a_source_or_resource

    return is_a_source_or_resource(found)


@contextmanager
def project_modules(root: Path, after_import: Callable[[], None] = lambda: None) -> Iterator[ProjectModules]:
    modules = ProjectModules(root, after_import)
    sys.meta_path.insert(0, modules)
    try:
        yield modules
    finally:
        sys.meta_path.remove(modules)
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == modules.package]:
            del sys.modules[name]
