"""The Airflow provider. Names are exported lazily, because Airflow imports this package to discover it."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from contractforge.version import __version__

if TYPE_CHECKING:
    from contractforge_provider.factory.dags import build_dags
    from contractforge_provider.factory.task_group import ContractTaskGroup
    from contractforge_provider.hooks.contractforge import ContractForgeHook
    from contractforge_provider.operators.lifecycle import (
        AccessValidateOperator,
        AnnotationsOperator,
        ContractIngestOperator,
        ContractValidateOperator,
    )

_LAZY = {
    "AccessValidateOperator": "operators.lifecycle",
    "AnnotationsOperator": "operators.lifecycle",
    "ContractForgeHook": "hooks.contractforge",
    "ContractIngestOperator": "operators.lifecycle",
    "ContractTaskGroup": "factory.task_group",
    "ContractValidateOperator": "operators.lifecycle",
    "build_dags": "factory.dags",
}
__all__ = [
    "AccessValidateOperator",
    "AnnotationsOperator",
    "ContractForgeHook",
    "ContractIngestOperator",
    "ContractTaskGroup",
    "ContractValidateOperator",
    "__version__",
    "build_dags",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
