"""The job's entry point. The wheel holds this file as its package's `__init__.py`, beside the library."""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

# The libraries that installing the wheel can upgrade. Spark, Arrow and NumPy are never upgraded.
_UPGRADED = (
    *("annotated_types", "anyio", "croniter", "fsspec", "h11", "httpcore", "httpx", "jsonpath", "msgspec", "obstore"),
    *("pydantic", "pydantic_core", "sqlglot", "tenacity", "typing_extensions", "typing_inspection"),
)


def _forget_outdated_modules() -> None:
    """Unload the runtime's copies of libraries that the wheel has upgraded.

    The runtime may have imported its copy before the newer one was put on the path. A newer pydantic then fails on the
    older typing_extensions. Code that already holds the older module keeps it.
    """
    PathFinder.invalidate_caches()
    for name in _UPGRADED:
        found, imported = PathFinder.find_spec(name), getattr(sys.modules.get(name), "__file__", None)
        if imported and found and found.origin and Path(found.origin).resolve() != Path(imported).resolve():
            for module in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[module]


def run() -> None:
    sys.path.insert(0, str(Path(__file__).parent))
    _forget_outdated_modules()
    import_module("contractforge.steps.on_cluster").main(sys.argv[1])
