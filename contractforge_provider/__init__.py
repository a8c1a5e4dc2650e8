"""The Airflow provider. Names are exported lazily, because Airflow imports this package to discover it."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from contractforge.version import __version__

if TYPE_CHECKING:
    from contractforge_provider.approval import ApprovalPolicy
    from contractforge_provider.assets import table_asset
    from contractforge_provider.factory.dags import build_dags
    from contractforge_provider.factory.task_group import ContractTaskGroup
    from contractforge_provider.hooks.contractforge import ContractForgeHook
    from contractforge_provider.operators.access import AccessApplyOperator
    from contractforge_provider.operators.freshness import FreshnessOperator
    from contractforge_provider.operators.ingest import ContractIngestOperator
    from contractforge_provider.operators.lifecycle import (
        AccessValidateOperator,
        AnnotationsOperator,
        ContractValidateOperator,
    )
    from contractforge_provider.operators.reconcile import ReconcileOperator

_LAZY = {
    "AccessApplyOperator": "operators.access",
    "ApprovalPolicy": "approval",
    "table_asset": "assets",
    "AccessValidateOperator": "operators.lifecycle",
    "AnnotationsOperator": "operators.lifecycle",
    "ContractForgeHook": "hooks.contractforge",
    "ContractIngestOperator": "operators.ingest",
    "ContractTaskGroup": "factory.task_group",
    "ContractValidateOperator": "operators.lifecycle",
    "FreshnessOperator": "operators.freshness",
    "ReconcileOperator": "operators.reconcile",
    "build_dags": "factory.dags",
}
__all__ = [
    "AccessApplyOperator",
    "AccessValidateOperator",
    "AnnotationsOperator",
    "ApprovalPolicy",
    "ContractForgeHook",
    "ContractIngestOperator",
    "ContractTaskGroup",
    "ContractValidateOperator",
    "FreshnessOperator",
    "ReconcileOperator",
    "__version__",
    "build_dags",
    "table_asset",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
